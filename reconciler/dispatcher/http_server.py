"""The HTTP/1.1 server under the probes, the metrics and the webhooks.

Anyone on the cluster's network can reach it, so no client may tie it up, however slow or strange.
It is built on the parser that our clients use, since a framework would take 11 MiB more.
"""

import asyncio
import contextlib
import os
import socket
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple, cast
from urllib.parse import parse_qsl, unquote

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, parse_url

from reconciler.dispatcher.logs import log
from reconciler.dispatcher.settings import Address
from reconciler.errors import SetupError

MAX_FIELD_BYTES = 8190  # For the URL, and for each header.
MAX_HEADERS = 128
MAX_UNPARSED_BYTES = 2**16  # The parser keeps an unfinished header to itself.
MAX_UNSENT_BYTES = 2**16  # A client that has left more than this unread gets no further answer.
CHECKED_BYTES = 2**14  # The server may refuse a body each time that it has grown by this much.
BODY_SECONDS = 10
IDLE_SECONDS = 3630  # Longer than clients keep a connection, so that they are the ones to close it.
LINGER_SECONDS = 1  # A client that is still sending would otherwise miss its refusal.


@dataclass(eq=False)
class HttpRequest:
    method: str
    path: str
    query: dict[str, str]
    announced_bytes: int
    body: bytearray = field(default_factory=bytearray)


class HttpReply(NamedTuple):
    status: int
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[str, ...] = ()


class HttpServer(ABC):
    """A subclass says what is served. `new_connection` is the protocol factory for the loop."""

    def __init__(self, max_connections: int) -> None:
        self.connections: dict[HttpConnection, None] = {}  # Oldest first.
        self._max_connections = max_connections

    @abstractmethod
    def refusal(self, request: HttpRequest) -> HttpReply | None:
        """It must bound the body. It is asked after the headers, as that grows, and at its end."""

    @abstractmethod
    async def answer(self, request: HttpRequest) -> HttpReply:
        """It is cancelled if the client hangs up."""

    def keeps_open_after(self, request: HttpRequest, reply: HttpReply) -> bool:
        return False

    def least_needed(self) -> "HttpConnection":
        """The connection to drop when there are too many."""
        return next(iter(self.connections))

    def new_connection(self) -> "HttpConnection":
        return HttpConnection(self)

    def admit(self, connection: "HttpConnection") -> None:
        self.connections[connection] = None
        if len(self.connections) > self._max_connections:
            self.least_needed().abort()

    def hang_up(self) -> None:
        for connection in list(self.connections):
            connection.close()


class _NoMoreRequests(Exception):
    """Stops the parser. The reply that is under way is the connection's last."""


class HttpConnection(asyncio.Protocol):
    """Serves one client's requests, one at a time.

    If a request comes before the last one was answered, that answer closes the connection. HTTP
    then has the client repeat the rest.
    """

    def __init__(self, server: HttpServer) -> None:
        self.request: HttpRequest | None = None  # From its headers until its reply.
        self.answering: asyncio.Task[None] | None = None
        self.answered_at = 0.0  # When it was last kept open after a reply.
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._parser: HttpRequestParser | None = HttpRequestParser(self)  # None once we stop.
        self._timer: asyncio.TimerHandle | None = None
        self._url = b""
        self._headers = self._announced_bytes = self._unparsed_bytes = 0
        self._wants_keep_alive = False

    def close(self) -> None:
        self._parser = None
        self._transport.close()

    def abort(self) -> None:
        self._server.connections.pop(self, None)
        self._transport.abort()

    # The loop's callbacks.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if own_socket := transport.get_extra_info("socket"):
            with contextlib.suppress(OSError):
                own_socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._server.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server.connections.pop(self, None)
        self._parser = self.request = None
        for pending in (self._timer, self.answering):
            if pending:
                pending.cancel()

    def data_received(self, data: bytes) -> None:
        if self._parser is None:
            return
        self._unparsed_bytes += len(data)
        try:
            self._parser.feed_data(data)
            if self._unparsed_bytes <= MAX_UNPARSED_BYTES:
                return
        except (HttpParserError, HttpParserUpgrade):  # Also what a callback has raised.
            pass
        if self.answering:
            self._parser = None
        elif self._parser:
            what = b"body" if self.request else b"request"
            self._refuse(HttpReply(400, b"The %s cannot be read.\n" % what))

    # The parser's callbacks.

    def on_message_begin(self) -> None:
        if self.answering or self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            raise _NoMoreRequests
        self._url, self._headers, self._announced_bytes = b"", 0, 0

    def on_url(self, part: bytes) -> None:
        self._url += part
        if len(self._url) > MAX_FIELD_BYTES:
            raise _NoMoreRequests

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers, self._unparsed_bytes = self._headers + 1, 0
        if self._headers > MAX_HEADERS or max(len(name), len(value)) > MAX_FIELD_BYTES:
            raise _NoMoreRequests
        if name.lower() == b"content-length":
            self._announced_bytes = int(value)

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        url, method = parse_url(self._url), self._parser.get_method().decode()
        query = dict(parse_qsl((url.query or b"").decode("latin-1"), keep_blank_values=True))
        self.request = HttpRequest(method, unquote(url.path or b"/"), query, self._announced_bytes)
        self._wants_keep_alive = self._parser.should_keep_alive()
        too_slow = HttpReply(408, b"The body came too slowly.\n")
        self._set_timer(self._loop.call_later(BODY_SECONDS, self._refuse, too_slow))
        self._check(self.request)

    def on_body(self, part: bytes) -> None:
        assert self.request is not None
        self._unparsed_bytes = 0
        body = self.request.body
        body += part
        if len(body) % CHECKED_BYTES < len(part):  # A client may send each byte as a part.
            self._check(self.request)

    def on_message_complete(self) -> None:
        assert self.request is not None
        self._check(self.request)
        self._set_timer(None)
        self.answering = self._loop.create_task(self._answer(self.request))

    def _check(self, request: HttpRequest) -> None:
        if refusal := self._server.refusal(request):
            self._refuse(refusal)
            raise _NoMoreRequests

    # Replying.

    async def _answer(self, request: HttpRequest) -> None:
        try:
            reply = await self._server.answer(request)
        except Exception:  # A client must never end the dispatcher.
            log.exception("%s could not be answered.", request.path)
            reply = HttpReply(500)
        self.answering = None
        if self._send(reply):
            self.answered_at = self._loop.time()
            self._set_timer(self._loop.call_later(IDLE_SECONDS, self.close))
        else:
            self.close()

    def _refuse(self, reply: HttpReply) -> None:
        self._parser = None
        self._send(reply)
        self._set_timer(self._loop.call_later(LINGER_SECONDS, self.close))

    def _send(self, reply: HttpReply) -> bool:
        """Returns whether the connection may take another request."""
        request, self.request = self.request, None
        stays_open = request is not None and self._server.keeps_open_after(request, reply)
        stays_open &= self._wants_keep_alive and self._parser is not None
        head = (
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}",
            time.strftime("Date: %a, %d %b %Y %H:%M:%S GMT", time.gmtime()),
            f"Content-Type: {reply.content_type}",
            f"Content-Length: {len(reply.body)}",
            f"Connection: {'keep-alive' if stays_open else 'close'}",
            *reply.headers,
            "\r\n",
        )
        body = b"" if request and request.method == "HEAD" else reply.body
        if not self._transport.is_closing():
            self._transport.write("\r\n".join(head).encode() + body)
        return stays_open

    def _set_timer(self, timer: asyncio.TimerHandle | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = timer


def spelled(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def cannot_listen(address: Address, option: str, error: OSError | UnicodeError) -> SetupError:
    number = getattr(error, "errno", None) or 0
    why = os.strerror(number) if number > 0 else getattr(error, "strerror", None) or error
    return SetupError(
        f"Cannot listen on {spelled(address)}: {why}. "
        f"Give {option} a free port on an address of this machine."
    )
