"""The Secret that makes a cluster a member, from a context of a kubeconfig."""

import base64
from pathlib import Path

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.auth.kubeconfig import find_kubeconfigs, select_context
from reconciler.kube.auth.member_kubeconfig import access_in, check_is_self_contained
from reconciler.objects.selectors import parse_labels
from reconciler.objects.values import Object


def member_secret(
    name: str, labels: dict[str, str], kubeconfig: str | None, context: str | None
) -> Object:
    if not (paths := find_kubeconfigs(kubeconfig)):
        raise SetupError("There is no kubeconfig. Name the member's with --kubeconfig.")
    chosen = select_context(paths, context)
    cluster, user = chosen.cluster, chosen.user
    check_is_self_contained(cluster, user)
    server = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "certificate-authority-data": cluster.certificate_authority_data
        or _encoded(_read(cluster.certificate_authority)),
    }
    login = {
        "token": _read(user.token_file).decode(errors="replace").strip() or user.token,
        "client-certificate-data": user.client_certificate_data
        or _encoded(_read(user.client_certificate)),
        "client-key-data": user.client_key_data or _encoded(_read(user.client_key)),
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {key: it for key, it in server.items() if it}}],
        "users": [{"name": name, "user": {key: it for key, it in login.items() if it}}],
    }
    access_in(content := msgspec.json.encode(config))
    metadata = {"name": name, "labels": labels}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "data": {"kubeconfig": _encoded(content)},
    }


def labels_in(text: str) -> dict[str, str]:
    """Raises ValueError unless it is like `fleet=true,region=east`."""
    wanted = parse_labels(text)
    if not wanted or any(one.operator != "in" or len(one.values) != 1 for one in wanted):
        raise ValueError(f"{text!r} are not labels. Write them like fleet=true,region=east.")
    return dict(sorted((one.label, min(one.values)) for one in wanted))


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise SetupError(
            f"The kubeconfig names {path}, which cannot be read: {error.strerror}."
        ) from None


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
