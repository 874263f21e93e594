"""What a login yields, and how it becomes an `Access` as the files behind it change."""

import base64
import contextlib
import hashlib
import json
import os
import re
import tempfile
from collections import deque
from pathlib import Path

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.endpoint import Endpoint

_GENERATIONS_KEPT = 4  # A worker may open its files a little after they were replaced.
_CERTIFICATE = re.compile(
    rb"^-----BEGIN CERTIFICATE-----\s+([A-Za-z0-9+/=\s]+)-----END", re.MULTILINE
)
_TRUSTED_FOR_SERVERS = bytes.fromhex("300c300a06082b06010505070301")  # DER: [[serverAuth]].


class LoginRequest(msgspec.Struct, frozen=True):
    kubeconfig: str | None
    context: str | None
    service_account: str
    timeout: float


class CredentialSource(msgspec.Struct, frozen=True):
    """A token or a PEM document: given outright, or in a file that may rotate."""

    label: str
    data: bytes = b""
    path: str = ""

    def read(self) -> bytes:
        try:
            content = self.data or Path(self.path).read_bytes()
            text = content.decode(json.detect_encoding(content), errors="replace").strip()
        except OSError as error:
            raise SetupError(
                f"The {self.label} {self.path} cannot be read ({error.strerror}). "
                "Restore the file, or correct its path."
            ) from None
        if not text:
            place = f"{self.label} {self.path}".strip()
            raise SetupError(f"The {place} is empty. Restore its contents.")
        return text.encode()

    def __repr__(self) -> str:
        return f"CredentialSource({self.label!r})"


class Grant(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    access: Access  # Still without what the sources supply.
    context: str | None = None
    token: CredentialSource | None = None
    authority: CredentialSource | None = None
    certificate: CredentialSource | None = None
    key: CredentialSource | None = None
    expires_at: float | None = None  # Seconds since the epoch.


class Keyring:
    """Private copies of certificates, named by content, so a path never changes its meaning."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._endpoint: Endpoint | None = None
        self._generations: deque[set[str | None]] = deque(maxlen=_GENERATIONS_KEPT)
        self._written: set[str] = set()

    def access_for(self, grant: Grant) -> Access:
        """Read the grant's files as they are now. Raises if they are unusable, as in mid-swap."""
        try:
            access = msgspec.structs.replace(
                grant.access,
                ca_file=self._keep(_as_roots(grant.authority.read())) if grant.authority else None,
                cert_file=self._keep(grant.certificate.read()) if grant.certificate else None,
                key_file=self._keep(grant.key.read()) if grant.key else None,
            )
            if grant.token:
                bearer = f"Bearer {grant.token.read().decode()}"
                access = msgspec.structs.replace(access, authorization=bearer)
            self._check(access)
            return access
        except OSError as error:
            raise SetupError(
                f"Certificates cannot be kept in {self._directory} ({error.strerror}). "
                "Make room there, or make it writable."
            ) from None
        finally:
            for path in self._written.difference(*self._generations):
                self._written.remove(path)
                Path(path).unlink(missing_ok=True)

    def _check(self, access: Access) -> None:
        """Build what a client would, so that no client is handed something it cannot load."""
        if not (self._endpoint and self._endpoint.serves(access)):
            self._endpoint = Endpoint(access)
            self._generations.append({access.ca_file, access.cert_file, access.key_file})
        self._endpoint.headers(access)

    def _keep(self, pem: bytes) -> str:
        content = pem + b"\n"
        path = str(self._directory / f"{hashlib.sha256(content).hexdigest()[:32]}.pem")
        if not os.path.exists(path):
            descriptor, draft = tempfile.mkstemp(dir=self._directory)  # Mode 0600.
            self._written |= {draft, path}
            with open(descriptor, "wb") as file:
                file.write(content)
            os.replace(draft, path)
        return path


def _as_roots(pem: bytes) -> bytes:
    """Lets an intermediate authority be the root, as in Go, for a client that takes only a path.

    `kubernetes.stream` is one. Each certificate comes first in OpenSSL's form for explicit trust,
    and then as it was, for programs that do not know that form.
    """
    blocks = []
    for encoded in _CERTIFICATE.findall(pem):
        with contextlib.suppress(ValueError):  # Loading the original reports the damage.
            body = base64.encodebytes(base64.b64decode(encoded) + _TRUSTED_FOR_SERVERS)
            blocks.append(
                b"-----BEGIN TRUSTED CERTIFICATE-----\n%b-----END TRUSTED CERTIFICATE-----\n" % body
            )
    return b"".join(blocks) + pem
