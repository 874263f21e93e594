"""Where the listener's certificate comes from: the operator's Secret, or a folder of files."""

import base64
import contextlib
import ssl
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from reconciler.dispatcher.logs import log
from reconciler.dispatcher.webhooks import authority
from reconciler.dispatcher.webhooks.authority import AUTHORITY_KEY, BUNDLE, CERTIFICATE, KEY, Files
from reconciler.dispatcher.webhooks.objects import Objects
from reconciler.errors import Conflict, SetupError
from reconciler.kube.leases import OPERATOR_LABEL, operator_label
from reconciler.registration.names import SECRETS, secret_name

ATTEMPTS = 5


class OwnSecret:
    def __init__(self, objects: Objects, operator: str, namespace: str, host: str) -> None:
        self._objects = objects
        self._name = secret_name(operator)
        self._path = SECRETS.path(namespace, self._name)
        self._labels = {OPERATOR_LABEL: operator_label(operator)}
        self._host = host
        self._last: Files = {}

    async def files(self, trusted: bytes) -> Files:
        """Renewed if that is due. Of replicas that race, one wins and the rest read its files."""
        for _ in range(ATTEMPTS - 1):
            with contextlib.suppress(Conflict):
                return await self._read_and_renew(trusted)
        return await self._read_and_renew(trusted)

    async def _read_and_renew(self, trusted: bytes) -> Files:
        secret = await self._objects.get(self._path)
        if secret is None:
            # Unlike a create, an apply can be granted for one name. Being empty, it undoes nothing.
            metadata = {"name": self._name, "labels": self._labels}
            empty = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
            secret = await self._objects.apply(self._path, empty)
        stored = msgspec.convert(secret.get("data") or {}, Files)
        # If someone deleted it, the API server still trusts what we serve.
        known = stored or {name: it for name, it in self._last.items() if name != AUTHORITY_KEY}
        files = authority.renewed(known, self._host, trusted, datetime.now(UTC))
        if files != stored:
            data = {name: base64.b64encode(content).decode() for name, content in files.items()}
            await self._objects.patch(self._path, secret, {"data": data})
            if files[AUTHORITY_KEY] != stored.get(AUTHORITY_KEY):
                log.info("Made a certificate authority for the webhooks, in Secret %s.", self._name)
        self._last = files
        return files


def files_in(folder: Path) -> Files:
    try:
        names = [CERTIFICATE, KEY] + [BUNDLE] * (folder / BUNDLE).exists()
        return {name: (folder / name).read_bytes() for name in names}
    except OSError as error:
        raise SetupError(
            f"{error.filename} cannot be read: {error.strerror}. --webhook-cert-dir takes a folder "
            f"with {CERTIFICATE} and {KEY}."
        ) from None


def tls_context(files: Files, private_folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # Python reads keys only from a file. Only we can open this one, and it goes at once.
        with tempfile.NamedTemporaryFile(dir=private_folder) as file:
            file.write(files[CERTIFICATE] + b"\n" + files[KEY])
            file.flush()
            context.load_cert_chain(file.name, password="")
    except ssl.SSLError:
        raise SetupError(
            f"{CERTIFICATE} and {KEY} are not a certificate and its key, in PEM and without a "
            "password. Replace them."
        ) from None
    except OSError as error:
        raise SetupError(f"The certificate cannot be loaded: {error}. Check TMPDIR.") from None
    return context
