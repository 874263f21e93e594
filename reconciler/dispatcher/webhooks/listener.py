"""The HTTPS port. Anyone on the cluster's network can reach it, so everything has a bound."""

import asyncio
import contextlib
import logging
import os
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Iterator
from typing import Literal

import msgspec
from aiohttp import web

from reconciler import wire
from reconciler.declared import CONVERSION_PATH
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import Address
from reconciler.errors import SetupError

MAX_CONNECTIONS = 512
MAX_HANDSHAKES = 128
SLOWEST_SECONDS = 10  # For a handshake, and again for a body.
MAX_ADMISSION_BYTES = 8 * 2**20
MAX_CONVERSION_BYTES = 64 * 2**20  # A whole list may come in one.
MAX_HELD_BYTES = 128 * 2**20  # Of all bodies together, beyond the first bytes of each.
FREE_BYTES = 2**16

_unheard = logging.Logger("webhooks", level=logging.CRITICAL + 1)  # Port scans are not news.

# Takes a path, a body and how long the caller waits. Gives a status and a body.
Answer = Callable[[str, bytes, float], Awaitable[tuple[int, bytes]]]


class _Identified(msgspec.Struct):
    uid: str


class _Envelope(msgspec.Struct):
    kind: Literal["AdmissionReview", "ConversionReview"]
    request: _Identified


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


class Listener:
    def __init__(self, address: Address, serves: Callable[[str], bool], answer: Answer) -> None:
        self.is_closing = False  # Then callers must dial again, and so reach another replica.
        self._socket = _bound(address)
        self.port: int = self._socket.getsockname()[1]
        self._serves = serves
        self._answer = answer
        self._tls: ssl.SSLContext | None = None
        self._has_tls = asyncio.Event()
        self._handshakes: dict[asyncio.Task[None], None] = {}  # Oldest first.
        self._held_bytes = 0
        self._warnings = ThrottledWarnings()
        self._server = _ReviewServer(self._handle)

    def serve_with(self, context: ssl.SSLContext) -> None:
        self._tls = context
        self._has_tls.set()

    async def run(self) -> None:
        """We accept by ourselves, since a server would hide the clients that are shaking hands."""
        loop = asyncio.get_running_loop()
        try:
            await self._has_tls.wait()
            while True:
                try:
                    connection, _ = await loop.sock_accept(self._socket)
                except OSError:  # No file descriptor is free, which the log says elsewhere.
                    await asyncio.sleep(0.1)
                    continue
                if len(self._handshakes) >= MAX_HANDSHAKES:
                    oldest = next(iter(self._handshakes))
                    del self._handshakes[oldest]
                    oldest.cancel()
                task = loop.create_task(self._shake_hands(connection))
                self._handshakes[task] = None
                task.add_done_callback(lambda ended: self._handshakes.pop(ended, None))
                await asyncio.sleep(0)
        finally:
            for task in self._handshakes:
                task.cancel()
            self._socket.close()
            self._server.hang_up()

    async def _shake_hands(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                self._server, connection, ssl=self._tls, ssl_handshake_timeout=SLOWEST_SECONDS
            )

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        body = bytearray()
        try:
            status, answer = await self._review(request, body)
        finally:
            self._held_bytes -= max(len(body) - FREE_BYTES, 0)
        if 400 <= status < 500 and request.method == "POST":  # The server hides our answer.
            said = f"A request for {request.path[:100]!r} was refused: {answer.decode().strip()}"
            self._warnings.warn(f"{status} {request.path if status != 404 else ''}", said)
        content_type = "application/json" if status == 200 else "text/plain"
        response = web.Response(status=status, body=answer, content_type=content_type)
        if self.is_closing or 400 <= status < 500:
            response.force_close()
        return response

    async def _review(self, request: web.BaseRequest, body: bytearray) -> tuple[int, bytes]:
        if not self._serves(request.path):
            return 404, b"This operator has no such hook.\n"
        if request.method != "POST":
            return 405, b"A review is a POST.\n"
        is_conversion = request.path == CONVERSION_PATH
        limit = MAX_CONVERSION_BYTES if is_conversion else MAX_ADMISSION_BYTES
        if refusal := await self._read(request, body, limit):
            return refusal
        try:
            envelope = _decode_envelope(body)
        except wire.UNDECODABLE:
            return 400, b"This is no review, or it is nested too deeply.\n"
        if is_conversion != (envelope.kind == "ConversionReview"):
            return 400, b"This kind of review belongs to another path.\n"
        seconds = re.fullmatch(r"([0-9]{1,4})s", request.query.get("timeout", ""))
        with self._server.answering(request.protocol):
            return await self._answer(request.path, bytes(body), int(seconds[1]) if seconds else 30)

    async def _read(
        self, request: web.BaseRequest, body: bytearray, limit: int
    ) -> tuple[int, bytes] | None:
        too_large = 413, b"A review here may have %d MiB.\n" % (limit >> 20)
        if (request.content_length or 0) > limit:
            return too_large
        try:
            async with asyncio.timeout(SLOWEST_SECONDS):
                async for chunk in request.content.iter_any():
                    before = max(len(body), FREE_BYTES)
                    body += chunk
                    self._held_bytes += max(len(body) - before, 0)
                    if len(body) > limit:
                        return too_large
                    if len(body) > FREE_BYTES and self._held_bytes > MAX_HELD_BYTES:
                        return 429, b"Too many large reviews are under way.\n"
        except TimeoutError:
            return 408, b"The body came too slowly.\n"
        except Exception:  # Whatever aiohttp makes of a broken body.
            return 400, b"The body cannot be read.\n"
        return None


class _ReviewServer(web.Server):
    def __init__(self, handle: Callable[[web.BaseRequest], Awaitable[web.Response]]) -> None:
        super().__init__(
            handle,
            handler_cancellation=True,  # So a review whose caller has hung up is dropped.
            auto_decompress=False,
            logger=_unheard,
            access_log=None,
            lingering_time=1,  # A client that is still sending would else miss its 413.
        )
        # Each oldest first. One that has brought a review is likely to be the API server's.
        self._strangers: dict[web.RequestHandler, None] = {}
        self._known: dict[web.RequestHandler, None] = {}
        self._busy: set[web.RequestHandler] = set()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        if len(self._strangers) + len(self._known) + len(self._busy) >= MAX_CONNECTIONS:
            # Strangers keep some places, since each connection of the server's begins as one.
            is_crowded = len(self._strangers) > MAX_CONNECTIONS // 4
            idle = self._strangers if is_crowded or not self._known else self._known
            oldest = next(iter(idle), handler)
            idle.pop(oldest, None)
            (oldest.transport or transport).abort()
        self._strangers[handler] = None

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._strangers.pop(handler, None)
        self._known.pop(handler, None)
        self._busy.discard(handler)

    @contextlib.contextmanager
    def answering(self, handler: web.RequestHandler) -> Iterator[None]:
        self._strangers.pop(handler, None)
        self._known.pop(handler, None)
        self._busy.add(handler)
        try:
            yield
        finally:
            if handler in self._busy:
                self._busy.remove(handler)
                self._known[handler] = None

    def hang_up(self) -> None:
        for handler in self.connections:
            handler.force_close()


def _bound(address: Address) -> socket.socket:
    host, port = address
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        bound = socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        raise SetupError(
            f"Cannot listen on {host}:{port}: {os.strerror(number) if number > 0 else error}. "
            "Give --webhook-bind-address a free port on an address of this machine."
        ) from None
    bound.setblocking(False)
    return bound
