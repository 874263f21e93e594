"""The HTTPS port. Anyone on the cluster's network can reach it, so everything has a bound."""

import asyncio
import contextlib
import re
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec

from reconciler import wire
from reconciler.declared import CONVERSION_PATH
from reconciler.dispatcher.http_server import (
    HttpConnection,
    HttpReply,
    HttpRequest,
    HttpServer,
    cannot_listen,
)
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import Address

MAX_CONNECTIONS = 512
MAX_HANDSHAKES = 128
HANDSHAKE_SECONDS = 10
MAX_ADMISSION_BYTES = 8 * 2**20
MAX_CONVERSION_BYTES = 64 * 2**20  # A whole list may come in one.
MAX_BUFFERED_BYTES = 128 * 2**20  # Of all bodies together, beyond the first bytes of each.
FREE_BYTES = 2**16

# Takes a path, a body and how long the caller waits. Gives a status and a body.
Answer = Callable[[str, bytes, float], Awaitable[tuple[int, bytes]]]


class _Identified(msgspec.Struct):
    uid: str


class _Envelope(msgspec.Struct):
    kind: Literal["AdmissionReview", "ConversionReview"]
    request: _Identified


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


class Listener(HttpServer):
    """Accepts TLS connections, and passes on only the requests that are reviews."""

    def __init__(self, address: Address, serves: Callable[[str], bool], answer: Answer) -> None:
        super().__init__(MAX_CONNECTIONS)
        self.is_closing = False  # Then callers must dial again, and so reach another replica.
        self._socket = _bound(address)
        self.port: int = self._socket.getsockname()[1]
        self._serves = serves
        self._answer = answer
        self._tls: ssl.SSLContext | None = None
        self._has_tls = asyncio.Event()
        self._handshakes: dict[asyncio.Task[None], None] = {}  # Oldest first.
        self._warnings = ThrottledWarnings()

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
            self.hang_up()

    async def _shake_hands(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                self.new_connection,
                connection,
                ssl=self._tls,
                ssl_handshake_timeout=HANDSHAKE_SECONDS,
            )

    def refusal(self, request: HttpRequest) -> HttpReply | None:
        if not self._serves(request.path):
            return HttpReply(404, b"This operator has no such hook.\n")
        if request.method != "POST":
            return HttpReply(405, b"A review is a POST.\n")
        limit = MAX_CONVERSION_BYTES if request.path == CONVERSION_PATH else MAX_ADMISSION_BYTES
        if max(request.announced_bytes, len(request.body)) > limit:
            return HttpReply(413, b"A review here may have %d MiB.\n" % (limit >> 20))
        if len(request.body) > FREE_BYTES:
            sizes = (len(one.request.body) for one in self.connections if one.request)
            if sum(max(size - FREE_BYTES, 0) for size in sizes) > MAX_BUFFERED_BYTES:
                return HttpReply(429, b"Too many large reviews are under way.\n")
        return None

    async def answer(self, request: HttpRequest) -> HttpReply:
        try:
            envelope = _decode_envelope(request.body)
        except wire.UNDECODABLE:
            return HttpReply(400, b"This is no review, or it is nested too deeply.\n")
        if (request.path == CONVERSION_PATH) != (envelope.kind == "ConversionReview"):
            return HttpReply(400, b"This kind of review belongs to another path.\n")
        seconds = re.fullmatch(r"([0-9]{1,4})s", request.query.get("timeout", ""))
        patience = int(seconds[1]) if seconds else 30
        status, body = await self._answer(request.path, bytes(request.body), patience)
        return HttpReply(status, body, "application/json" if status == 200 else "text/plain")

    def keeps_open_after(self, request: HttpRequest, reply: HttpReply) -> bool:
        is_refused = 400 <= reply.status < 500
        if is_refused and request.method == "POST":  # The API server hides our answer.
            why = reply.body.decode().strip()
            cause = f"{reply.status} {request.path if reply.status != 404 else ''}"
            self._warnings.warn(cause, f"A request for {request.path[:100]!r} was refused: {why}")
        return not (is_refused or self.is_closing)

    def least_needed(self) -> HttpConnection:
        """A connection that has brought a review is likely to be the API server's."""
        *idle, newest = (one for one in self.connections if not one.answering)
        strangers = [one for one in idle if not one.answered_at]
        known = [one for one in idle if one.answered_at]
        # Strangers keep some places, since each connection of the server's begins as one.
        if known and len(strangers) <= MAX_CONNECTIONS // 4:
            return min(known, key=lambda one: one.answered_at)
        return strangers[0] if strangers else newest


def _bound(address: Address) -> socket.socket:
    host = address[0]
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        bound = socket.create_server(address, family=family, backlog=1024, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        raise cannot_listen(address, "--webhook-bind-address", error) from None
    bound.setblocking(False)
    return bound
