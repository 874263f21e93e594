"""The blocking client that workers write through. Any number of threads may share it.

Requests are written and parsed here, and not by urllib3. For a small PATCH, its pool takes 2.5
times the CPU when the request comes alone and 2.8 times when requests come back to back, and
importing it costs every worker time and memory.
"""

import math
import select
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, cast

from reconciler.kube.access import Access
from reconciler.kube.endpoint import CONNECT_TIMEOUT, MAX_IDLE_SECONDS, SOCKET_OPTIONS, Endpoint
from reconciler.kube.http import NoAnswer, ProxyRefusal, Request, Response, Retries
from reconciler.kube.request_writer import RequestWriter, tunnel_request
from reconciler.kube.response_reader import TRANSPORT_ERRORS, ResponseReader

MAX_IDLE_CONNECTIONS = 64
_READ_SIZE = 1 << 16
_TIMEOUT_SLACK = 0.05  # Setting a socket's timeout is a system call, and gives up the GIL.


class _ConnectionPool:
    """Idle connections to one endpoint, the most recently used last.

    A connection is either here or with one thread. It comes back only after a whole response.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: deque[tuple[socket.socket, float]] = deque()
        self._lock = threading.Lock()
        self._closed = False

    def take(self, deadline: float) -> socket.socket:
        while True:
            with self._lock:
                if not self._idle:
                    break
                connection, idle_since = self._idle.pop()
            # Look first: once a write is on a dead connection, nobody can say if it was applied.
            if time.monotonic() - idle_since < MAX_IDLE_SECONDS and _is_quiet(connection):
                return connection
            connection.close()
        return _connect(self.endpoint, min(CONNECT_TIMEOUT, _time_left(deadline)))

    def give_back(self, connection: socket.socket) -> None:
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
    writer: RequestWriter


class SyncClient:
    """Sends a request from the calling thread, with retries and fresh credentials."""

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
    return _Binding(access, pool, RequestWriter(pool.endpoint, access))


def _is_quiet(connection: socket.socket) -> bool:
    """An idle connection has something to read only if the server has hung up."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return not poll.poll(0)


def _connect(endpoint: Endpoint, timeout: float) -> socket.socket:
    server, proxy, tls = endpoint.server, endpoint.proxy, endpoint.tls
    peer, server_name = proxy or server, endpoint.name_in_certificate
    sock = socket.create_connection((peer.host, peer.port), timeout)
    try:
        for option in SOCKET_OPTIONS:
            sock.setsockopt(*option)
        if tls and proxy and proxy.secure:
            sock = tls.wrap_socket(sock, server_hostname=proxy.name_in_certificate)
        if not (tls and server.secure):
            return sock
        if proxy:
            _open_tunnel(sock, endpoint)
        if proxy and proxy.secure:
            from urllib3.util.ssltransport import SSLTransport  # `ssl` cannot nest TLS in TLS.

            return cast(socket.socket, SSLTransport(sock, tls, server_name))
        return tls.wrap_socket(sock, server_hostname=server_name)
    except BaseException:
        sock.close()
        raise


def _open_tunnel(sock: socket.socket, endpoint: Endpoint) -> None:
    sock.sendall(tunnel_request(endpoint))
    reader = ResponseReader()
    while not reader.status:
        reader.feed(sock.recv(_READ_SIZE))
    if reader.status != 200:
        raise ProxyRefusal(reader.status)


def _attempt(binding: _Binding, request: Request, deadline: float) -> Response | NoAnswer:
    message = binding.writer.encode(request)
    pool = binding.pool
    try:
        connection = pool.take(deadline)
    except TRANSPORT_ERRORS as error:
        return pool.endpoint.no_answer(error, sent=False)
    reusable = False
    try:
        response, reusable = _exchange(connection, message, deadline)
    except TRANSPORT_ERRORS as error:
        return pool.endpoint.no_answer(error, sent=True)
    finally:
        if reusable:
            pool.give_back(connection)
        else:
            connection.close()
    return response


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
