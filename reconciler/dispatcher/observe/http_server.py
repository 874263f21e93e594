"""aiohttp's listener, with a cap so that no client, however slow or strange, can tie it up."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from aiohttp import web

from reconciler.dispatcher.logs import log
from reconciler.dispatcher.settings import Address
from reconciler.errors import SetupError

# Each connection is a file descriptor that a watch may need.
MAX_CONNECTIONS = 128

Handler = Callable[[web.BaseRequest], Awaitable[web.Response]]

_unheard = logging.Logger("http", level=logging.CRITICAL + 1)  # Port scans are not news.


@contextlib.asynccontextmanager
async def listening(
    pages: Mapping[str, Handler], address: Address, option: str
) -> AsyncIterator[str]:
    """Yields the address as a URL's host and port."""
    host, port = address
    shown = f"[{host}]" if ":" in host else host
    runner = web.ServerRunner(_CappedServer(pages), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, host or None, port).start()
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        why = os.strerror(number) if number > 0 else getattr(error, "strerror", None) or error
        raise SetupError(
            f"Cannot listen on {shown}:{port}: {why}. "
            f"Give {option} a free port on an address of this machine."
        ) from None
    try:
        yield f"{shown}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


class _CappedServer(web.Server):
    def __init__(self, pages: Mapping[str, Handler]) -> None:
        super().__init__(self._answer, logger=_unheard, access_log=None, lingering_time=0)
        self._pages = pages

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        transports = (one.transport for one in self.connections)
        still_open = [one for one in transports if one and not one.is_closing()]
        # Every answer ends its connection, so the oldest is the likeliest never to finish.
        if len(still_open) > MAX_CONNECTIONS:
            still_open[0].abort()

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        handler = self._pages.get(request.path)
        if handler is None:
            response = web.Response(status=404, text=f"Try {' or '.join(self._pages)}.\n")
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
