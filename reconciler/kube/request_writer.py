"""Requests as the bytes of HTTP/1.1, for both clients."""

import re

from reconciler.kube.access import Access
from reconciler.kube.endpoint import Endpoint
from reconciler.kube.http import Request

_UNESCAPED = re.compile(r"[^!-~]")


class RequestWriter:
    """Credentials, bound to the endpoint that they may be sent to."""

    def __init__(self, endpoint: Endpoint, access: Access) -> None:
        server = endpoint.server
        is_forwarded = endpoint.proxy and not server.secure
        self._target_prefix = server.origin + server.prefix if is_forwarded else server.prefix
        self._header_lines = _lines({"Host": server.authority, **endpoint.headers(access)})

    def encode(self, request: Request) -> bytes:
        """Head and body in one piece: each write costs a TLS record and a system call."""
        if _UNESCAPED.search(request.path):
            raise ValueError(f"The path {request.path!r} is not escaped. Use ResourceType.path.")
        head = (
            f"{request.method} {self._target_prefix}{request.target} HTTP/1.1\r\n"
            f"{self._header_lines}Accept: {request.accept}\r\n"
        )
        if request.body is None:
            return f"{head}\r\n".encode()
        head += f"Content-Type: {request.content_type}\r\nContent-Length: {len(request.body)}\r\n"
        return f"{head}\r\n".encode() + request.body


def tunnel_request(endpoint: Endpoint) -> bytes:
    host, port = endpoint.server.host, endpoint.server.port
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    headers = _lines({"Host": target, **endpoint.proxy_headers})
    return f"CONNECT {target} HTTP/1.1\r\n{headers}\r\n".encode()


def _lines(headers: dict[str, str]) -> str:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())
