"""The client of the dispatcher and of async handlers: requests and watches on one event loop.

It is not built on aiohttp, whose import alone would be a sixth of a small operator's memory.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Self

from reconciler.kube import http
from reconciler.kube.access import Access
from reconciler.kube.async_connection import AsyncConnection, AsyncConnections
from reconciler.kube.endpoint import Endpoint
from reconciler.kube.http import NoAnswer, Request, Response, Retries, error_from
from reconciler.kube.request_writer import RequestWriter
from reconciler.kube.response_reader import TRANSPORT_ERRORS, ResponseReader

STREAM_HEADERS_TIMEOUT = http.BUSY_SERVER_TIMEOUT


class Overdue(NoAnswer):
    """A stream was open at its deadline. Callers cannot tell by a clock: timers may fire early."""


class AsyncClient:
    """Sends requests over connections that it reuses, with retries and fresh credentials."""

    def __init__(
        self,
        access: Access,
        refresh: Callable[[Access], Awaitable[Access]] | None = None,
        observe: Callable[[str, int], None] | None = None,
    ) -> None:
        self._refresh = refresh
        self._observe = observe or (lambda method, status: None)
        self._closed = False
        self._connections = AsyncConnections(Endpoint(access))
        self._busy: set[AsyncConnection] = set()
        self.use(access)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def use(self, access: Access) -> None:
        """Swap credentials. Requests and watches in flight go on with the old ones."""
        earlier = connections = self._connections
        if not connections.endpoint.serves(access):
            connections = AsyncConnections(Endpoint(access))
        self._writer = RequestWriter(connections.endpoint, access)
        self.access, self._connections = access, connections
        if earlier is not connections:
            earlier.close()

    async def send(self, request: Request, retry: bool = True) -> Response:
        """Return the last answer, whatever its status, or raise `NoAnswer`."""
        clock = asyncio.get_running_loop().time
        retries = Retries(request, now=clock(), enabled=retry)
        while True:
            access = self.access
            outcome = await self._attempt(request, retries.deadline)
            self._observe(request.method, outcome.status)
            if retries.wants_credentials(outcome):
                await self._replace(access, retries.deadline)
            delay = retries.delay_after(outcome, now=clock(), renewed=self.access != access)
            if delay is None:
                return retries.conclude(outcome)
            await asyncio.sleep(delay)

    @contextlib.asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yield the body's chunks as they arrive. They end quietly only if the server ends them.

        The request's timeout counts from the headers, as the server's own does.
        """
        access, endpoint = self.access, self._connections.endpoint
        loop = asyncio.get_running_loop()
        opening_deadline = loop.time() + STREAM_HEADERS_TIMEOUT
        with contextlib.ExitStack() as ending:
            try:
                connection, reader = await self._begin(request, opening_deadline, ending)
                with _no_answer_for(endpoint, sent=True):
                    async with asyncio.timeout_at(opening_deadline):
                        while not (reader.status == 200 or reader.complete):
                            await connection.more()
            except NoAnswer:
                self._observe(request.method, 0)
                raise
            self._observe(request.method, reader.status)
            if reader.status != 200:
                if reader.status == 401:
                    await self._replace(access, opening_deadline)
                raise error_from(request, reader.response())
            # One timer for the stream: one for each chunk cost a tenth of a lone event.
            chunks = _Chunks(connection, reader, endpoint)
            ending.callback(loop.call_later(request.timeout, chunks.time_out).cancel)
            yield chunks

    async def close(self) -> None:
        self._closed = True
        self._connections.close()
        for connection in list(self._busy):
            connection.abort(ConnectionResetError())
        await asyncio.sleep(0)  # A transport closes its socket in the loop's next turn.

    async def _attempt(self, request: Request, deadline: float) -> Response | NoAnswer:
        endpoint, most = self._connections.endpoint, request.max_bytes
        try:
            with contextlib.ExitStack() as ending, _no_answer_for(endpoint, sent=True):
                connection, reader = await self._begin(request, deadline, ending)
                async with asyncio.timeout_at(deadline):
                    while most is None or reader.size <= most or reader.status != 200:
                        if reader.complete:
                            return reader.response()
                        await connection.more()
                return Response(reader.status, b"", too_large=True)
        except NoAnswer as failure:
            return failure

    async def _begin(
        self, request: Request, deadline: float, ending: contextlib.ExitStack
    ) -> tuple[AsyncConnection, ResponseReader]:
        """Send it. `ending` gives the connection back."""
        connections, message = self._connections, self._writer.encode(request)
        if not self._closed:
            with _no_answer_for(connections.endpoint, sent=False):
                async with asyncio.timeout_at(deadline):
                    connection = await connections.take()
            ending.callback(connections.give_back, connection)
        if self._closed:  # Perhaps meanwhile.
            raise NoAnswer("The client is closed.", sent=False)
        self._busy.add(connection)
        ending.callback(self._busy.remove, connection)
        return connection, connection.begin(message)

    async def _replace(self, rejected: Access, deadline: float) -> None:
        if self._refresh is None:
            return
        with contextlib.suppress(TimeoutError):  # The 401 stands if the login is too slow.
            async with asyncio.timeout_at(deadline):
                fresh = await self._refresh(rejected)
            if fresh != rejected:
                self.use(fresh)


class _Chunks:
    """Not a generator, which would need closing when its reader leaves early."""

    def __init__(
        self, connection: AsyncConnection, reader: ResponseReader, endpoint: Endpoint
    ) -> None:
        connection.is_stream = True
        self._connection = connection
        self._reader = reader
        self._endpoint = endpoint

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        reader = self._reader
        try:
            while not reader.size:
                if reader.complete:
                    raise StopAsyncIteration
                await self._connection.more()
        except TRANSPORT_ERRORS as error:
            raise self._endpoint.no_answer(error, sent=True) from None
        return reader.take_body()

    def time_out(self) -> None:
        if not self._reader.complete:
            timeout = self._endpoint.no_answer(TimeoutError(), sent=True)
            self._connection.abort(Overdue(str(timeout)))


@contextlib.contextmanager
def _no_answer_for(endpoint: Endpoint, *, sent: bool) -> Iterator[None]:
    try:
        yield
    except TRANSPORT_ERRORS as error:
        raise endpoint.no_answer(error, sent=sent) from None
