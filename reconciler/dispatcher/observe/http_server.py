"""A small HTTP listener that no client, however slow or strange, can tie up."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from reconciler.dispatcher.logs import log
from reconciler.dispatcher.settings import Address
from reconciler.errors import SetupError

# Each connection is a file descriptor that a watch may need.
MAX_CONNECTIONS = 128

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]

_unheard = logging.Logger("http", level=logging.CRITICAL + 1)  # Port scans are not news.


class HttpServer(web.Server):
    def __init__(self, routes: Mapping[str, Handler]) -> None:
        super().__init__(self._answer, logger=_unheard, access_log=None, lingering_time=0)
        self._routes = routes
        self._listener: asyncio.Server | None = None
        self._transports: dict[object, asyncio.Transport] = {}

    async def listen(self, address: Address, option: str) -> str:
        """Returns the address as a URL's host and port."""
        host, port = address
        shown = f"[{host}]" if ":" in host else host
        try:
            self._listener = await asyncio.get_running_loop().create_server(
                self, host or None, port
            )
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", None) or 0
            why = os.strerror(number) if number > 0 else getattr(error, "strerror", None) or error
            raise SetupError(
                f"Cannot listen on {shown}:{port}: {why}. "
                f"Give {option} a free port on an address of this machine."
            ) from None
        return f"{shown}:{self._listener.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        for transport in list(self._transports.values()):
            transport.abort()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._transports[handler] = transport
        # Every answer ends its connection, so the oldest is the likeliest never to finish.
        if len(self._transports) > MAX_CONNECTIONS:
            self._transports.pop(next(iter(self._transports))).abort()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._transports.pop(handler, None)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        handler = self._routes.get(request.path)
        if handler is None:
            response = web.Response(status=404, text=f"Try {' or '.join(self._routes)}.\n")
        elif request.method not in ("GET", "HEAD"):
            response = web.Response(status=405, headers={"Allow": "GET, HEAD"})
        else:
            try:
                response = await handler(request)
            except Exception:  # aiohttp would tell only its own logger, which is silenced.
                log.exception("%s could not be answered.", request.path)
                response = web.Response(status=500)
        response.force_close()
        return response
