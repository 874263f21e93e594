"""The dispatcher's client: requests and watch streams on one event loop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Self

import aiohttp
from yarl import URL

from reconciler.kube.access import Access
from reconciler.kube.endpoint import (
    CONNECT_TIMEOUT,
    MAX_IDLE_SECONDS,
    SOCKET_OPTIONS,
    ProxyRefusal,
    Route,
)
from reconciler.kube.http import (
    BUSY_SERVER_TIMEOUT,
    NoAnswer,
    Request,
    Response,
    Retries,
    error_from,
    parse_retry_after,
)

STREAM_HEADERS_TIMEOUT = BUSY_SERVER_TIMEOUT
_READ_BUFFER = 1 << 20  # The server drops a watcher that falls behind.
_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_BEFORE_SENDING = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class Overdue(NoAnswer):
    """A stream was still open at its deadline. No clock can tell: timers may fire early."""


class AsyncClient:
    def __init__(
        self,
        access: Access,
        refresh: Callable[[Access], Awaitable[Access]] | None = None,
        observe: Callable[[str, int], None] | None = None,
    ) -> None:
        self._refresh = refresh
        self._observe = observe or (lambda method, status: None)
        self._session: aiohttp.ClientSession | None = None  # Made on first use: it needs a loop.
        self._closed = False
        self._route = Route(access)
        self.use(access)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    @property
    def access(self) -> Access:
        return self._access

    def use(self, access: Access) -> None:
        """Swap credentials. Requests and watches in flight go on with the old ones."""
        # aiohttp pools by TLS context, so a new route never gets an old identity's connection.
        route = self._route if self._route.serves(access) else Route(access)
        self._access, self._route, self._headers = access, route, route.headers(access)

    async def send(self, request: Request, retry: bool = True) -> Response:
        """Return the last answer, whatever its status, or raise `NoAnswer`."""
        clock = asyncio.get_running_loop().time
        retries = Retries(request, now=clock(), enabled=retry)
        while True:
            access = self._access
            outcome = await self._attempt(request, retries.deadline)
            self._observe(request.method, outcome.status)
            if retries.wants_credentials(outcome):
                await self._replace(access, retries.deadline)
            delay = retries.delay_after(outcome, now=clock(), renewed=self._access != access)
            if delay is None:
                return retries.conclude(outcome)
            await asyncio.sleep(delay)

    @contextlib.asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[AsyncIterator[bytes]]:
        """Yield the body's chunks as they arrive. They end quietly only if the server ends them.

        The request's timeout counts from the headers, as the server's own does.
        """
        access, route = self._access, self._route
        opening_deadline = asyncio.get_running_loop().time() + STREAM_HEADERS_TIMEOUT
        try:
            async with _guard(route, opening_deadline):
                answer = await self._open(request)
                refusal = None if answer.status == 200 else await _read(answer)
        except NoAnswer:
            self._observe(request.method, 0)
            raise
        async with answer:
            self._observe(request.method, answer.status)
            if refusal is not None:
                if refusal.status == 401:
                    await self._replace(access, opening_deadline)
                raise error_from(request, refusal)
            # One timer for the stream: one for each chunk cost a tenth of a lone event.
            chunks = _Chunks(answer, route)
            timer = asyncio.get_running_loop().call_later(request.timeout, chunks.time_out)
            try:
                yield chunks
            finally:
                timer.cancel()

    async def close(self) -> None:
        self._closed = True
        if self._session:
            await self._session.close()

    async def _attempt(self, request: Request, deadline: float) -> Response | NoAnswer:
        try:
            async with _guard(self._route, deadline):
                return await _read(await self._open(request))
        except NoAnswer as failure:
            return failure

    async def _replace(self, rejected: Access, deadline: float) -> None:
        if self._refresh is None:
            return
        with contextlib.suppress(TimeoutError):  # The 401 stands if the login is too slow.
            async with asyncio.timeout_at(deadline):
                fresh = await self._refresh(rejected)
            if fresh != rejected:
                self.use(fresh)

    async def _open(self, request: Request) -> aiohttp.ClientResponse:
        if self._closed:
            raise NoAnswer("The client is closed.", sent=False)
        self._session = self._session or _new_session()
        route = self._route
        headers = {**self._headers, "Accept": request.accept}
        if request.body is not None:
            headers["Content-Type"] = request.content_type

        async def send_once(
            prepared: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            # On seeing its own errors, aiohttp would repeat a PUT or DELETE behind our back.
            try:
                return await send(prepared)
            except _TRANSPORT_ERRORS as error:
                raise _no_answer(route, error) from None

        return await self._session.request(
            request.method,
            URL(route.server.origin + route.server.prefix + request.target, encoded=True),
            headers=headers,
            data=aiohttp.BytesPayload(request.body) if request.body else None,
            allow_redirects=False,
            ssl=route.tls or True,
            server_hostname=route.tls_server_name,
            proxy=route.proxy.origin if route.proxy else None,
            proxy_headers=route.proxy_headers or None,
            middlewares=(send_once,),
        )


class _Chunks:
    """Not a generator, which would need closing when its reader leaves early."""

    def __init__(self, answer: aiohttp.ClientResponse, route: Route) -> None:
        self._content = answer.content
        self._route = route

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except _TRANSPORT_ERRORS as error:
            raise _no_answer(self._route, error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    def time_out(self) -> None:
        if not self._content.is_eof():
            error = Overdue(str(_no_answer(self._route, TimeoutError())))
            self._content.set_exception(error)
            # A reader that the bare end of a chunk has just woken waits again without looking.
            asyncio.get_running_loop().call_soon(self._content.set_exception, error)


@contextlib.asynccontextmanager
async def _guard(route: Route, deadline: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout_at(deadline):
            yield
    except _TRANSPORT_ERRORS as error:
        raise _no_answer(route, error) from None  # aiohttp's errors carry the request's headers.


def _no_answer(route: Route, error: BaseException) -> NoAnswer:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return route.no_answer(ProxyRefusal(error.status), sent=False)
    return route.no_answer(error, sent=not isinstance(error, _BEFORE_SENDING))


async def _read(answer: aiohttp.ClientResponse) -> Response:
    async with answer:
        body = await answer.read()
    retry_after = parse_retry_after(answer.headers.get("Retry-After"))
    return Response(answer.status, body, retry_after, warnings=answer.headers.getall("Warning", ()))


def _new_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, keepalive_timeout=MAX_IDLE_SECONDS, socket_factory=_keepalive_socket
        ),
        timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=_READ_BUFFER,
    )


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    sock = socket.socket(*address[:3])
    for option in SOCKET_OPTIONS:
        sock.setsockopt(*option)
    return sock
