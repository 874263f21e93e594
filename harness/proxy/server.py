"""A loopback proxy in front of a local API server, which records requests and injects faults."""

import contextlib
import http.client
import secrets
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Unpack
from urllib.parse import parse_qsl, urlsplit

from harness.proxy.rules import Criteria, FaultRule, Line, SeenRequest
from harness.proxy.watch_relay import WatchRelay, chunk, encode_line
from reconciler.local.control_plane import LocalControlPlane
from reconciler.local.credentials import write_kubeconfig
from reconciler.testing import eventually

_HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding"}


class FaultProxy:
    """It has the API server's own certificate, and passes each client's token through."""

    def __init__(self, control_plane: LocalControlPlane, directory: Path) -> None:
        self.ca_file = control_plane.ca_file
        self._upstream_port = urlsplit(control_plane.server).port
        self._upstream_tls = ssl.create_default_context(cafile=self.ca_file)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.ca_file, self.ca_file.with_suffix(".key"))
        self._lock = threading.Lock()
        self._rules: list[FaultRule] = []
        self._requests: list[SeenRequest] = []
        self._watches: list[WatchRelay] = []
        self._connections: set[socket.socket] = set()
        self._callback_errors: list[Exception] = []
        self._listener = _ProxyListener(self)
        self.server = f"https://127.0.0.1:{self._listener.server_port}"
        self._directory = directory
        self.kubeconfig = self.kubeconfig_for({"token": control_plane.token})
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()

    def kubeconfig_for(self, user: dict[str, Any]) -> Path:
        """A new kubeconfig that leads through the proxy, with this `user` entry."""
        path = self._directory / f"proxy-{secrets.token_hex(4)}.kubeconfig"
        return write_kubeconfig(path, server=self.server, ca_file=self.ca_file, user=user)

    def on(
        self,
        verb: str | None = None,
        path: str = "",
        *,
        times: int | None = None,
        **criteria: Unpack[Criteria],
    ) -> FaultRule:
        """A rule for the next `times` matching requests, or all. Rules apply oldest first."""
        rule = FaultRule(lambda request: request.matches(verb, path, **criteria), times)
        self._rules.append(rule)
        return rule

    def requests(
        self, verb: str | None = None, path: str = "", **criteria: Unpack[Criteria]
    ) -> list[SeenRequest]:
        return [seen for seen in self._requests if seen.matches(verb, path, **criteria)]

    def watches(self, path: str = "", **criteria: Unpack[Criteria]) -> list[WatchRelay]:
        """The matching watches that are open now."""
        return [
            watch
            for watch in self._watches
            if not watch.closed and watch.request.matches("watch", path, **criteria)
        ]

    def watch(
        self, path: str = "", *, timeout: float = 30, **criteria: Unpack[Criteria]
    ) -> WatchRelay:
        """The newest matching open watch, once there is one."""
        return eventually(lambda: self.watches(path, **criteria), timeout=timeout)[-1]

    def close(self) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        for connection in list(self._connections):
            _shut_down(connection)
        self._connections.clear()
        for rule in self._rules:
            rule.release()
        if self._callback_errors:
            raise self._callback_errors[0]


class _ProxyListener(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, proxy: FaultProxy) -> None:
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.proxy = proxy

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Either side hanging up is the ordinary end of a connection here.
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            self.proxy._tls.wrap_socket(request, server_side=True) as connection,
        ):
            self.proxy._connections.add(connection)
            try:
                super().finish_request(connection, client_address)
            finally:
                self.proxy._connections.discard(connection)


class _ProxyHandler(BaseHTTPRequestHandler):
    """Serves one connection. For the rules, it is the Exchange of the current request."""

    protocol_version = "HTTP/1.1"
    server: _ProxyListener

    def handle(self) -> None:
        self._proxy = self.server.proxy
        self._upstream = http.client.HTTPSConnection(
            "127.0.0.1", self._proxy._upstream_port, context=self._proxy._upstream_tls
        )
        with contextlib.closing(self._upstream):
            super().handle()

    def serve(self) -> None:
        url = urlsplit(self.path)
        self.seen = SeenRequest(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        self.delays: list[Callable[[], float]] = []
        self._settled = False
        self._proxy._requests.append(self.seen)
        self._apply_rules()
        if not self._settled and self.connection in self._proxy._connections:
            self.forward()

    def forward(self, then: Callable[[], object] = lambda: None) -> None:
        response = self._forward()
        then()
        if self.seen.verb == "watch" and response.status == 200:
            self._relay(response)
        else:
            self.answer(response.status, dict(response.getheaders()), response.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def answer(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        self._send_head(status, headers, ("Content-Length", str(len(body))))
        self.wfile.write(body)

    def answer_with_lines(self, lines: Iterable[Line]) -> None:
        self._send_stream_head()
        self.wfile.write(b"".join(chunk(encode_line(line)) for line in lines) + chunk(b""))

    def hang_up(self) -> None:
        self._settled = self.close_connection = True

    def forward_and_hang_up(self) -> None:
        self.seen.status = self._forward().status
        self.hang_up()

    def log_message(self, format: str, *arguments: Any) -> None:
        """`FaultProxy.requests` is the log."""

    def _apply_rules(self) -> None:
        for rule in list(self._proxy._rules):
            with self._proxy._lock:
                fault = rule.claim(self.seen)
            if fault is not None:
                try:
                    fault(self)
                except (OSError, http.client.HTTPException):
                    raise
                except Exception as error:  # A test's callback failed, so the test must.
                    self._proxy._callback_errors.append(error)
            if self._settled:
                return

    def _forward(self) -> http.client.HTTPResponse:
        headers = {k: v for k, v in self.seen.headers.items() if k not in _HOP_HEADERS}
        self._upstream.request(self.command, self.path, self.seen.body or None, headers)
        return self._upstream.getresponse()

    def _relay(self, response: http.client.HTTPResponse) -> None:
        relay = WatchRelay(self.seen, self.delays)
        self._proxy._watches.append(relay)
        try:
            self._send_stream_head()
            self.close_connection = not relay.run(response, self.connection)
        finally:
            relay.closed = True
            _shut_down(self._upstream.sock)  # Wakes the reader, which must finish before a close.
            relay.wait_for_reader()
            self._upstream.close()

    def _send_stream_head(self) -> None:
        self._send_head(200, {"Content-Type": "application/json"}, ("Transfer-Encoding", "chunked"))

    def _send_head(self, status: int, headers: Mapping[str, str], framing: tuple[str, str]) -> None:
        self._settled = True
        self.seen.status = status
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        self.send_header(*framing)
        self.end_headers()


def _shut_down(connection: socket.socket) -> None:
    # Beneath TLS, whose state belongs to the thread that is reading.
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
