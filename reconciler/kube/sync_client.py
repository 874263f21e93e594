"""The blocking client that workers write through. Any number of threads may share it.

urllib3 opens its connections, with TLS and proxies, but the requests are written here and the
responses are parsed by httptools. For a small PATCH, urllib3's own pool takes 2.5 times the CPU
when the request comes alone and 2.8 times when requests come back to back. It would save a worker
only half a MiB. `python -m harness.http_clients` measures all three.
"""

import http.client
import math
import re
import socket
import ssl
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from httptools import HttpParserError, HttpParserUpgrade
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.exceptions import HTTPError

from reconciler.kube.access import Access
from reconciler.kube.endpoint import CONNECT_TIMEOUT, MAX_IDLE_SECONDS, SOCKET_OPTIONS, Endpoint
from reconciler.kube.http import NoAnswer, ProxyRefusal, Request, Response, Retries
from reconciler.kube.response_reader import ResponseReader

MAX_IDLE_CONNECTIONS = 64
_READ_SIZE = 1 << 16
_TIMEOUT_SLACK = 0.05  # Setting a socket's timeout is a system call, and gives up the GIL.
_TRANSPORT_ERRORS = (
    *(OSError, http.client.HTTPException, HTTPError, HttpParserError, HttpParserUpgrade),
    *(zlib.error, EOFError),
)
_UNESCAPED = re.compile(r"[^!-~]")


class _ConnectionPool:
    """Idle connections to one endpoint, the most recently used last.

    A connection is either here or with one thread. It comes back only after a whole response.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: deque[tuple[HTTPConnection, float]] = deque()
        self._lock = threading.Lock()
        self._closed = False

    def take(self, deadline: float) -> HTTPConnection:
        while True:
            with self._lock:
                if not self._idle:
                    break
                connection, idle_since = self._idle.pop()
            # Look first: once a write is on a dead connection, nobody can say if it was applied.
            if time.monotonic() - idle_since < MAX_IDLE_SECONDS and connection.is_connected:
                return connection
            connection.close()
        return _connect(self.endpoint, min(CONNECT_TIMEOUT, _time_left(deadline)))

    def give_back(self, connection: HTTPConnection) -> None:
        with self._lock:
            if not self._closed and len(self._idle) < MAX_IDLE_CONNECTIONS:
                self._idle.append((connection, time.monotonic()))
                return
        connection.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop()[0].close()


class _Binding(NamedTuple):
    """Credentials, bound to the connections that they may be sent on.

    It is swapped whole, so that no thread pairs one server's token with another's connection.
    """

    access: Access
    pool: _ConnectionPool
    target_prefix: str
    header_lines: str


class SyncClient:
    def __init__(
        self,
        access: Access,
        refresh: Callable[[Access], Access] | None = None,
        observe: Callable[[str, int], None] | None = None,
    ) -> None:
        self._refresh = refresh
        self._observe = observe
        self._swap_lock = threading.Lock()
        self._binding = _bind(access, _ConnectionPool(Endpoint(access)))

    @property
    def access(self) -> Access:
        return self._binding.access

    def use(self, access: Access) -> None:
        """Swap credentials. Requests in flight finish on the old ones."""
        with self._swap_lock:
            pool = self._binding.pool
            if pool.endpoint.serves(access):
                self._binding = _bind(access, pool)
            else:
                self._binding = _bind(access, _ConnectionPool(Endpoint(access)))
                pool.close()

    def send(self, request: Request, retry: bool = True) -> Response:
        """Return the last answer, whatever its status, or raise `NoAnswer`."""
        retries = Retries(request, now=time.monotonic(), enabled=retry)
        while True:
            binding = self._binding
            outcome = _attempt(binding, request, retries.deadline)
            if self._observe:
                self._observe(request.method, outcome.status)
            if self._refresh and retries.wants_credentials(outcome):
                fresh = self._refresh(binding.access)
                if fresh != binding.access:  # Or this could undo another thread's `use`.
                    self.use(fresh)
            renewed = self._binding.access != binding.access
            delay = retries.delay_after(outcome, now=time.monotonic(), renewed=renewed)
            if delay is None:
                return retries.conclude(outcome)
            time.sleep(delay)

    def close(self) -> None:
        self._binding.pool.close()


def _bind(access: Access, pool: _ConnectionPool) -> _Binding:
    server = pool.endpoint.server
    headers = {"Host": server.authority, **pool.endpoint.headers(access)}
    forwarded = pool.endpoint.proxy and not server.secure
    return _Binding(
        access,
        pool,
        target_prefix=server.origin + server.prefix if forwarded else server.prefix,
        header_lines="".join(f"{name}: {value}\r\n" for name, value in headers.items()),
    )


def _connect(endpoint: Endpoint, timeout: float) -> HTTPConnection:
    server, proxy = endpoint.server, endpoint.proxy
    peer = proxy or server
    connection: HTTPConnection
    if endpoint.tls is None:
        connection = HTTPConnection(peer.host, peer.port)
    else:
        connection = HTTPSConnection(
            peer.host,
            peer.port,
            ssl_context=endpoint.tls,
            server_hostname=endpoint.tls_server_name,
            proxy_config=ProxyConfig(endpoint.tls, False, None, None),
        )
    connection.timeout = timeout
    connection.socket_options = [*SOCKET_OPTIONS]
    if proxy and server.secure:
        connection.set_tunnel(server.host, server.port, endpoint.proxy_headers, proxy.scheme)
    try:
        connection.connect()
    except BaseException as error:
        connection.close()
        if refusal := re.match(r"Tunnel connection failed: (\d+)", str(error)):
            raise ProxyRefusal(refusal[1]) from error
        raise
    return connection


def _attempt(binding: _Binding, request: Request, deadline: float) -> Response | NoAnswer:
    message = _encode(binding, request)
    pool = binding.pool
    try:
        connection = pool.take(deadline)
    except _TRANSPORT_ERRORS as error:
        return pool.endpoint.no_answer(error, sent=False)
    reusable = False
    try:
        response, reusable = _exchange(connection.sock, message, deadline)
    except _TRANSPORT_ERRORS as error:
        return pool.endpoint.no_answer(error, sent=True)
    finally:
        if reusable:
            pool.give_back(connection)
        else:
            connection.close()
    return response


def _encode(binding: _Binding, request: Request) -> bytes:
    """Head and body in one piece: each write costs a TLS record and a wait for the GIL."""
    if _UNESCAPED.search(request.path):
        raise ValueError(f"The path {request.path!r} is not escaped. Use ResourceType.path.")
    head = (
        f"{request.method} {binding.target_prefix}{request.target} HTTP/1.1\r\n"
        f"{binding.header_lines}Accept: {request.accept}\r\n"
    )
    if request.body is None:
        return f"{head}\r\n".encode()
    head += f"Content-Type: {request.content_type}\r\nContent-Length: {len(request.body)}\r\n\r\n"
    return head.encode() + request.body


def _exchange(sock: socket.socket, message: bytes, deadline: float) -> tuple[Response, bool]:
    """The answer, and whether the connection can take another request."""
    _limit(sock, deadline)
    try:
        sock.sendall(message)
        written = True
    except (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
        written = False  # The server may refuse a large body before its end. The answer says why.
    reader = ResponseReader()
    while not reader.complete:
        _limit(sock, deadline)  # Anew, so that a trickle cannot outlast it.
        reader.feed(sock.recv(_READ_SIZE))
    return reader.response(), written and reader.keeps_alive


def _limit(sock: socket.socket, deadline: float) -> None:
    left = _time_left(deadline)
    if abs((sock.gettimeout() or math.inf) - left) > _TIMEOUT_SLACK:
        sock.settimeout(left)


def _time_left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left
