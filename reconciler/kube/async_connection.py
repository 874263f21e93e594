"""Connections of the async client: opening one, an exchange on it, and keeping it for the next."""

import asyncio
import socket
from typing import cast

import aiohappyeyeballs

from reconciler.kube.endpoint import CONNECT_TIMEOUT, MAX_IDLE_SECONDS, SOCKET_OPTIONS, Endpoint
from reconciler.kube.http import ProxyRefusal
from reconciler.kube.request_writer import tunnel_request
from reconciler.kube.response_reader import TRANSPORT_ERRORS, ResponseReader

READ_BUFFER = 2**21  # Of a stream. The server drops a watcher that falls behind.
NEXT_ADDRESS_SECONDS = 0.25


class AsyncConnection(asyncio.Protocol):
    """One exchange at a time: `begin`, then `more` until the reader has what is wanted."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._reader: ResponseReader | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._is_paused = False
        # Only a stream is held back. uvloop drops what TLS has buffered if a paused peer closes.
        self.is_stream = False

    def begin(self, message: bytes) -> ResponseReader:
        self._reader, self.is_stream = ResponseReader(), False
        if not self.transport.is_closing():  # Else `more` raises the reason.
            self.transport.write(message)
        return self._reader

    def more(self) -> asyncio.Future[None]:
        """Done when something has happened. Raises once nothing more can come."""
        if self.failure:
            raise self.failure
        self._read_on()
        self._waiter = self._loop.create_future()
        return self._waiter

    def end_exchange(self) -> bool:
        """Whether it can take another. If not, it is closed."""
        reader, self._reader = self._reader, None
        if reader and reader.keeps_alive and not self.failure:
            self._read_on()
            if not self.transport.get_write_buffer_size():  # Else the answer came early.
                return True
        self.abort(ConnectionResetError())
        return False

    def abort(self, reason: BaseException) -> None:
        self.failure = self.failure or reason
        self.transport.abort()
        self._wake()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        reader = self._reader
        try:
            if reader is None:
                raise ConnectionResetError("The server spoke unasked")
            reader.feed(data)
        except TRANSPORT_ERRORS as error:
            self.abort(error)
            return
        if (
            not self._wake()
            and self.is_stream
            and reader.size > READ_BUFFER
            and not self._is_paused
        ):
            self._is_paused = True
            self.transport.pause_reading()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not (error or self.failure) and self._reader and not self._reader.complete:
            try:
                self._reader.feed(b"")
            except OSError as cut:
                error = cut
        self.failure = self.failure or error or ConnectionResetError()
        self._wake()

    def _wake(self) -> bool:
        waiter, self._waiter = self._waiter, None
        if waiter is None or waiter.done():
            return False
        waiter.set_result(None)
        return True

    def _read_on(self) -> None:
        if self._is_paused:
            self._is_paused = False
            self.transport.resume_reading()


class AsyncConnections:
    """A connection is either idle here, or with one caller until that gives it back."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: dict[AsyncConnection, asyncio.TimerHandle] = {}
        self._is_closed = False

    async def take(self) -> AsyncConnection:
        while self._idle:
            connection, expiry = self._idle.popitem()
            expiry.cancel()
            if not connection.failure:
                return connection
        async with asyncio.timeout(CONNECT_TIMEOUT):
            return await _connect(self.endpoint)

    def give_back(self, connection: AsyncConnection) -> None:
        if connection.end_exchange():
            loop = asyncio.get_running_loop()
            self._idle[connection] = loop.call_later(MAX_IDLE_SECONDS, self._drop, connection)
            if self._is_closed:
                self._drop(connection)

    def close(self) -> None:
        """Those in use finish their exchange first."""
        self._is_closed = True
        for connection in list(self._idle):
            self._drop(connection)

    def _drop(self, connection: AsyncConnection) -> None:
        self._idle.pop(connection).cancel()
        connection.abort(ConnectionResetError())


async def _connect(endpoint: Endpoint) -> AsyncConnection:
    loop, server, proxy = asyncio.get_running_loop(), endpoint.server, endpoint.proxy
    peer, server_name = proxy or server, endpoint.name_in_certificate
    try:  # A Pod has a number, and must not wait for the threads that handlers may have filled.
        numeric = socket.AI_NUMERICHOST
        addresses = socket.getaddrinfo(peer.host, peer.port, type=socket.SOCK_STREAM, flags=numeric)
    except socket.gaierror:
        addresses = await loop.getaddrinfo(peer.host, peer.port, type=socket.SOCK_STREAM)
    sock = await aiohappyeyeballs.start_connection(
        addresses, happy_eyeballs_delay=NEXT_ADDRESS_SECONDS, socket_factory=_keepalive_socket
    )
    _, connection = await loop.create_connection(
        AsyncConnection,
        sock=sock,
        ssl=endpoint.tls if peer.secure else None,
        server_hostname=(proxy.name_in_certificate if proxy else server_name)
        if peer.secure
        else None,
    )
    if not (proxy and endpoint.tls and server.secure):
        return connection
    try:
        reader = connection.begin(tunnel_request(endpoint))
        while not reader.status:
            await connection.more()
        if reader.status != 200:
            raise ProxyRefusal(reader.status)
        inner = AsyncConnection()
        transport = await loop.start_tls(
            connection.transport, inner, endpoint.tls, server_hostname=server_name
        )
        if transport is None:
            raise ConnectionResetError
    except BaseException:
        connection.transport.abort()
        raise
    inner.connection_made(transport)
    return inner


def _keepalive_socket(address: aiohappyeyeballs.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    for option in SOCKET_OPTIONS:
        sock.setsockopt(*option)
    return sock
