"""The kubeconfig in a member cluster's Secret. No message quotes it.

Whoever may write that Secret must gain nothing else by it. So it can run no program, read no file
and redirect no request.
"""

import base64
import contextlib
import re
from typing import Any, TypeVar

import msgspec
import yaml

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.auth.kubeconfig import NOT_TEXT, KubeCluster, KubeContext, KubeUser
from reconciler.kube.documents.reader import Malformed, read_documents
from reconciler.kube.endpoint import Endpoint
from reconciler.kube.patches import without_nulls
from reconciler.objects.values import Object

T = TypeVar("T")

KEYS = ("kubeconfig", "value")  # The second is Cluster API's.
MAX_BYTES = 64 * 1024
MAX_DEPTH = 20

_HOST = r"(?:[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*\.?|\[[0-9a-f:.]+\])"
_SERVER = re.compile(rf"https://{_HOST}(?::\d{{1,5}})?(?:/[\w./~%:-]*)?", re.IGNORECASE | re.ASCII)
_INLINE = "Make the Secret with `reconciler cluster-secret`, which puts everything inline"
_TOKEN = "Use a ServiceAccount's token, or a client certificate"


def access_in_secret(secret: Object) -> Access:
    """Raises SetupError with the cause and the cure."""
    data = secret.get("data") or {}
    if not (found := next((data[key] for key in KEYS if data.get(key)), None)):
        raise SetupError("It has no key `kubeconfig` or `value`. Put the kubeconfig under one.")
    return access_in(base64.b64decode(found))


def access_in(content: bytes) -> Access:
    config = _document(content)
    contexts = config.get("contexts")
    only = contexts[0] if isinstance(contexts, list) and len(contexts) == 1 else None
    chosen = config.get("current-context") or (isinstance(only, dict) and only.get("name"))
    context = _named(config, "context", chosen, KubeContext)
    cluster = _named(config, "cluster", context.cluster, KubeCluster)
    user = _named(config, "user", context.user, KubeUser)
    check_is_self_contained(cluster, user)
    if (
        cluster.certificate_authority
        or user.token_file
        or user.client_certificate
        or user.client_key
    ):
        raise SetupError(f"Its kubeconfig names a file. {_INLINE}.")
    if not (user.token or (user.client_certificate_data and user.client_key_data)):
        raise SetupError(f"Its kubeconfig has no credentials that can be used. {_TOKEN}.")
    access = Access(
        server=cluster.server.rstrip("/"),
        authorization=f"Bearer {user.token.strip()}" if user.token else None,
        ca_data=_pem(cluster.certificate_authority_data),
        cert_data=_pem(user.client_certificate_data),
        key_data=_pem(user.client_key_data),
        tls_server_name=cluster.tls_server_name or None,
    )
    try:
        Endpoint(access).headers(access)  # It loads the certificates, and checks the token.
    except ValueError:
        raise SetupError("The server's address is not valid. Check its port.") from None
    return access


def check_is_self_contained(cluster: KubeCluster, user: KubeUser) -> None:
    name = cluster.tls_server_name
    flaws = [
        (user.plugin, "an exec plugin", _TOKEN),
        (user.auth_provider, "an auth provider", _TOKEN),
        (user.as_user or user.as_groups or user.as_uid, "impersonation", _TOKEN),
        (cluster.proxy_url, "a proxy", "Give the server's own address"),
        (cluster.insecure_skip_tls_verify, "insecure-skip-tls-verify", "Give the server's CA"),
        (not _SERVER.fullmatch(cluster.server), "no https:// address", "Give the server's"),
        (
            name and not re.fullmatch(_HOST, name, re.IGNORECASE),
            "an odd tls-server-name",
            "Give a host's",
        ),
    ]
    for is_there, what, cure in flaws:
        if is_there:
            raise SetupError(f"The kubeconfig has {what}, which is refused for a member. {cure}.")


def _document(content: bytes) -> Object:
    if len(content) > MAX_BYTES:
        raise SetupError(f"Its kubeconfig has more than 64 KiB. {_INLINE}, for one cluster.")
    _check_is_plain(content)
    try:
        document = next(read_documents(content, typed_keys=NOT_TEXT), None)
    except Malformed as error:
        raise SetupError(f"Its kubeconfig {error}. {_INLINE}.") from None
    if not isinstance(document, dict):
        raise SetupError(f"It holds no kubeconfig, or one that is in base64 twice. {_INLINE}.")
    config: Object = without_nulls(document, ("extension",))
    return config


def _check_is_plain(content: bytes) -> None:
    depth = 0
    # The reader has better words for these.
    with contextlib.suppress(yaml.YAMLError, ValueError, OverflowError):
        for event in yaml.parse(content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                raise SetupError(
                    f"Its kubeconfig has YAML aliases, or is nested deeply. {_INLINE}."
                )


def _named(config: Object, what: str, name: object, shape: type[T]) -> T:
    items: Any = config.get(f"{what}s")
    for item in items if isinstance(items, list) else ():
        if name and isinstance(item, dict) and item.get("name") == name:
            try:
                return msgspec.convert(item.get(what), shape)
            except msgspec.ValidationError:
                raise SetupError(f"The {what} in its kubeconfig is malformed. {_INLINE}.") from None
    raise SetupError(f"Its kubeconfig lacks the {what} that current-context leads to. {_INLINE}.")


def _pem(data: str) -> str | None:
    try:
        return base64.b64decode(data).decode("ascii") or None
    except ValueError:
        raise SetupError(f"A certificate or key is not PEM in base64. {_INLINE}.") from None
