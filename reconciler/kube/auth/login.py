"""The login process: a `LoginRequest` on stdin, and a `Grant` or an error's message on stdout.

It is a process of its own so that the dispatcher never holds a YAML reader in memory, and so that
a hung exec plugin can be killed.
"""

import base64
import os
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.auth import kubeconfig
from reconciler.kube.auth.exec_plugin import with_plugin_credential
from reconciler.kube.auth.grant import CredentialSource, Grant, LoginRequest
from reconciler.kube.auth.kubeconfig import KubeCluster, KubeUser, Selection
from reconciler.kube.auth.no_proxy import is_exempt
from reconciler.kube.endpoint import Address, basic_authorization


def log_in(request: LoginRequest) -> Grant:
    if paths := kubeconfig.find_kubeconfigs(request.kubeconfig):
        return _from_kubeconfig(kubeconfig.select_context(paths, request.context))
    if request.context:
        raise SetupError(
            f"There is no kubeconfig to find context {request.context!r} in. "
            "Pass --kubeconfig, or set KUBECONFIG."
        )
    if os.getenv("KUBERNETES_SERVICE_HOST"):
        return _from_service_account(Path(request.service_account))
    raise SetupError(
        "No cluster is configured: there is no ~/.kube/config, and this is not a pod. "
        "Pass --kubeconfig, set KUBECONFIG, or try --local for a throwaway cluster."
    )


def _from_service_account(folder: Path) -> Grant:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.getenv("KUBERNETES_SERVICE_PORT")
    if not port:
        raise SetupError(
            "KUBERNETES_SERVICE_HOST is set, and KUBERNETES_SERVICE_PORT is not. "
            "Set both as a pod has them, or pass --kubeconfig."
        )
    address = f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"
    server = _url(address, "KUBERNETES_SERVICE_HOST with its port", "https")
    token = CredentialSource("service account token", path=str(folder / "token"))
    authority = CredentialSource("service account CA", path=str(folder / "ca.crt"))
    namespace = folder / "namespace"
    try:
        token.read()
        authority.read()
        own_namespace = namespace.read_text().strip() if namespace.exists() else ""
    except (SetupError, OSError) as error:
        cause = str(error).partition(". ")[0]
        raise SetupError(
            f"The pod's service account in {folder} is unusable ({cause}). "
            "Set automountServiceAccountToken: true, or pass --kubeconfig."
        ) from None
    proxy = _environment_proxy(server)
    access = Access(server=server, namespace=own_namespace or "default", proxy=proxy)
    return Grant(access=access, token=token, authority=authority)


def _from_kubeconfig(selection: Selection) -> Grant:
    cluster, user = selection.cluster, selection.user
    _refuse_unsupported(user, selection.context.user)
    what = f"The server of cluster {selection.context.cluster!r}"
    address = Address(_url(cluster.server, what, _default_scheme(cluster, user)))
    server = address.origin + address.prefix  # Without a password or a query.
    if cluster.proxy_url:
        proxy: str | None = _url(cluster.proxy_url, "The kubeconfig's proxy-url", "http")
    else:
        proxy = _environment_proxy(server)
    authority = None
    if not cluster.insecure_skip_tls_verify:
        encoded, path = cluster.certificate_authority_data, cluster.certificate_authority
        authority = _pem("certificate-authority", encoded, path)
    certificate = _pem("client-certificate", user.client_certificate_data, user.client_certificate)
    authorization = _fixed_authorization(user) or (None if user.plugin else address.authorization)
    grant = Grant(
        access=Access(
            server=server,
            namespace=selection.context.namespace or "default",
            authorization=authorization,
            verify_tls=not cluster.insecure_skip_tls_verify,
            tls_server_name=cluster.tls_server_name or None,
            proxy=proxy,
        ),
        context=selection.name,
        token=_token_file(user),
        authority=authority,
        certificate=certificate,
        key=_pem("client-key", user.client_key_data, user.client_key) if certificate else None,
    )
    # As in kubectl, any other credential makes the plugin unnecessary.
    if user.plugin and not (grant.access.authorization or grant.token or grant.certificate):
        return with_plugin_credential(grant, user.plugin, cluster)
    return grant


def _default_scheme(cluster: KubeCluster, user: KubeUser) -> str:
    """kubectl takes a bare host:port for plain HTTP. We do so only where that can leak nothing."""
    has_credentials = user != KubeUser() or "@" in cluster.server
    authority = cluster.certificate_authority or cluster.certificate_authority_data
    return "https" if has_credentials or authority or cluster.insecure_skip_tls_verify else "http"


def _refuse_unsupported(user: KubeUser, name: str) -> None:
    if user.as_user or user.as_uid or user.as_groups or user.as_user_extra:
        raise SetupError(
            f"The kubeconfig's user {name!r} impersonates another, which is not supported. "
            "Remove its 'as' fields, or use that identity's own token (kubectl create token)."
        )
    if user.auth_provider and not user.auth_provider.config.get("id-token"):
        raise SetupError(
            f"The kubeconfig's user {name!r} needs the retired auth-provider "
            f"{user.auth_provider.name!r}. Switch to your provider's exec plugin."
        )


def _fixed_authorization(user: KubeUser) -> str | None:
    # An OIDC token is used as it stands. Renewing it would spend the refresh token, and the new
    # one could be kept only by writing to the user's kubeconfig.
    oidc_token = user.auth_provider.config["id-token"] if user.auth_provider else ""
    if token := user.token.strip() or oidc_token.strip():
        return f"Bearer {token}"
    return basic_authorization(user.username, user.password) if user.username else None


def _token_file(user: KubeUser) -> CredentialSource | None:
    """It goes before `token`, which stands in while the file is missing or empty."""
    source = CredentialSource("tokenFile", path=user.token_file) if user.token_file else None
    if source and user.token:
        try:
            source.read()
        except SetupError:
            return None
    return source


def _pem(field: str, encoded: str, path: str) -> CredentialSource | None:
    encoded = "".join(encoded.split())
    if not encoded:
        return CredentialSource(field, path=path) if path else None
    try:
        return CredentialSource(field, data=base64.b64decode(encoded, validate=True))
    except ValueError:
        raise SetupError(
            f"The kubeconfig's {field}-data is not base64. Encode the PEM file, or copy it again."
        ) from None


def _url(text: str, what: str, default_scheme: str) -> str:
    """The message never quotes the text, which may hold a password."""
    text = text.strip()
    url = text if "://" in text else f"{default_scheme}://{text}"
    try:
        parts = urlsplit(url)
        if parts.scheme.startswith("socks"):
            raise SetupError(f"{what} is a SOCKS address, which is not supported. Use HTTP(S).")
        plain = url.isascii() and url.isprintable() and " " not in url
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")  # Raises for an empty or overlong label.
            return url.rstrip("/")
    except ValueError:
        pass
    raise SetupError(f"{what} is not a valid URL. Write it as {default_scheme}://host:port.")


def _environment_proxy(server: str) -> str | None:
    """Go's rules, so that the operator takes the same way as kubectl."""
    variable = f"{urlsplit(server).scheme.upper()}_PROXY"
    proxy = os.getenv(variable) or os.getenv(variable.lower())
    if not proxy or is_exempt(Address(server), os.getenv("NO_PROXY") or os.getenv("no_proxy", "")):
        return None
    return _url(proxy, variable, "http")


def main() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.read(), type=LoginRequest)
    # The parent kills this group at its deadline. This is for a parent that was killed first.
    signal.signal(signal.SIGALRM, lambda *_: os.killpg(os.getpid(), signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, request.timeout + 1)
    result: Grant | str
    try:
        result = log_in(request)
    except SetupError as error:
        result = str(error)
    except Exception as error:  # Only its type: the text might quote a credential.
        result = f"The login failed with {type(error).__name__}. Check that kubectl can log in."
    # On a line of its own, in case a site hook or a library has printed something.
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(result))
    sys.stdout.buffer.flush()
    os._exit(0)  # The dispatcher is waiting, and need not wait for a teardown too.


if __name__ == "__main__":
    main()
