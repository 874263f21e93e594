"""How an `Access` becomes a connection: addresses, TLS, headers, and names for what goes wrong."""

import base64
import contextlib
import os
import socket
import ssl
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.kube.http import NoAnswer, ProxyRefusal
from reconciler.version import VERSION

USER_AGENT = f"sharded-reconciler/{VERSION}"
CONNECT_TIMEOUT = 10.0
MAX_IDLE_SECONDS = 25.0  # We hang up before the API server (90 s) or a load balancer (from 30 s).

# A peer that vanished without a word is noticed within a minute.
SOCKET_OPTIONS = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
SOCKET_OPTIONS += [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
SOCKET_OPTIONS += [
    (socket.IPPROTO_TCP, getattr(socket, option), value)
    for option, value in [
        ("TCP_KEEPIDLE", 30),
        ("TCP_KEEPALIVE", 30),  # The same, on macOS.
        ("TCP_KEEPINTVL", 5),
        ("TCP_KEEPCNT", 4),
    ]
    if hasattr(socket, option)
]


class Address:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self.scheme = parts.scheme
        self.secure = parts.scheme == "https"
        self.host = parts.hostname or ""
        self.name_in_certificate = self.host.rstrip(".")
        self.port = parts.port or (443 if self.secure else 80)
        self.authority = parts.netloc.rpartition("@")[2]
        self.origin = f"{parts.scheme}://{self.authority}"  # Fit to show: it holds no password.
        self.prefix = parts.path.rstrip("/")
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self.authorization = basic_authorization(user, password) if user else None


class Endpoint:
    """All of an `Access` but its token. Connections to one endpoint are interchangeable."""

    def __init__(self, access: Access) -> None:
        self._identity = msgspec.structs.replace(access, authorization=None, namespace="")
        self.server = Address(access.server)
        self.proxy = Address(access.proxy) if access.proxy else None
        self.tls_server_name = access.tls_server_name if self.server.secure else None
        self.name_in_certificate = (self.tls_server_name or self.server.host).rstrip(".")
        needs_tls = self.server.secure or (self.proxy and self.proxy.secure)
        self.tls = tls_context(access) if needs_tls else None
        self.proxy_headers: dict[str, str] = {}
        if self.proxy and self.proxy.authorization:
            self.proxy_headers["Proxy-Authorization"] = self.proxy.authorization

    def serves(self, access: Access) -> bool:
        return self._identity == msgspec.structs.replace(access, authorization=None, namespace="")

    def headers(self, access: Access) -> dict[str, str]:
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "gzip"}
        if access.authorization:
            if not (access.authorization.isascii() and access.authorization.isprintable()):
                raise SetupError("The token has a line break or an odd character. Copy it again.")
            headers["Authorization"] = access.authorization
        if not self.server.secure:
            headers |= self.proxy_headers  # Without a tunnel, the proxy reads every request.
        return headers

    def no_answer(self, error: BaseException, *, sent: bool) -> NoAnswer:
        through = f" through the proxy {self.proxy.origin}" if self.proxy else ""
        return NoAnswer(f"No answer from {self.server.origin}{through}: {_explain(error)}", sent)


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def tls_context(access: Access) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it is stricter than many clusters' CAs.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, an intermediate may be root.
    try:
        if not access.verify_tls:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif access.ca_file or access.ca_data:
            context.load_verify_locations(access.ca_file, cadata=access.ca_data)
        else:
            context.load_default_certs()
    except OSError as error:
        raise SetupError(
            f"The certificate authority cannot be loaded ({_brief(error)}). "
            "Check that certificate-authority holds PEM certificates."
        ) from error
    try:
        if access.cert_file:
            # With no password at all, OpenSSL would prompt on the terminal for an encrypted key.
            context.load_cert_chain(access.cert_file, access.key_file, password="")
        elif access.cert_data and access.key_data:
            with _as_path(access.cert_data) as cert, _as_path(access.key_data) as key:
                context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise SetupError(
            f"The client certificate cannot be loaded ({_brief(error)}). Check that "
            "client-certificate and client-key are a matching, unencrypted PEM pair."
        ) from error
    return context


@contextlib.contextmanager
def _as_path(text: str) -> Iterator[str]:
    """Python loads a certificate only from a path. That of a pipe touches no disk."""
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)  # What does not fit is cut off, and so is refused.
            pipe.write(text.encode())
        yield f"/dev/fd/{reading}"


def _explain(error: BaseException) -> str:
    """The error that says what happened may be wrapped, so look down the chain."""
    cause: BaseException | None = error
    while cause is not None:
        match cause:
            case ssl.SSLCertVerificationError() if hasattr(cause, "verify_message"):
                return (
                    f"its TLS certificate is not trusted ({cause.verify_message.rstrip('.')}). "
                    "Check certificate-authority and tls-server-name in the kubeconfig."
                )
            case ssl.SSLEOFError() | ConnectionResetError() | BrokenPipeError():
                return "the connection was cut. Check the network and the server's health."
            case ssl.SSLError() if getattr(cause, "reason", None):
                return f"TLS failed ({_brief(cause)}). Check the address and client certificate."
            case ConnectionRefusedError():
                return "connection refused. Check that it is running, and its address."
            case socket.gaierror():
                return "the host name does not resolve. Check the address, and your DNS or VPN."
            case TimeoutError():
                return "timed out. Check the network and the server's load."
            case ProxyRefusal():
                return f"the proxy refused ({cause}). Check its URL and password, or set NO_PROXY."
        cause = cause.__cause__
    return f"the connection failed ({_brief(error)}). Check the network and the server's health."


def _brief(error: BaseException) -> str:
    if isinstance(error, ssl.SSLError):
        return (getattr(error, "reason", None) or "unreadable").lower().replace("_", " ")
    # Never a parser's own text: it quotes the bytes that it was reading.
    return (error.strerror if isinstance(error, OSError) else None) or type(error).__name__
