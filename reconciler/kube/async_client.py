"""The client of the dispatcher and of async handlers: requests and watches on one event loop."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Self

import aiohttp
from yarl import URL

from reconciler.kube import http
from reconciler.kube.access import Access
from reconciler.kube.endpoint import CONNECT_TIMEOUT, MAX_IDLE_SECONDS, SOCKET_OPTIONS, Endpoint
from reconciler.kube.http import NoAnswer, ProxyRefusal, Request, Response, Retries, error_from

STREAM_HEADERS_TIMEOUT = http.BUSY_SERVER_TIMEOUT
_READ_BUFFER = 1 << 20  # The server drops a watcher that falls behind.
_TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
_BEFORE_SENDING = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class Overdue(NoAnswer):
    """A stream was open at its deadline. Callers cannot tell by a clock: timers may fire early."""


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
        self._endpoint = Endpoint(access)
        self.use(access)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def use(self, access: Access) -> None:
        """Swap credentials. Requests and watches in flight go on with the old ones."""
        # aiohttp pools by TLS context, so a new certificate never gets the old one's connection.
        endpoint = self._endpoint if self._endpoint.serves(access) else Endpoint(access)
        self.access, self._endpoint, self._headers = access, endpoint, endpoint.headers(access)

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
        access, endpoint = self.access, self._endpoint
        opening_deadline = asyncio.get_running_loop().time() + STREAM_HEADERS_TIMEOUT
        try:
            async with _guard(endpoint, opening_deadline):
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
            chunks = _Chunks(answer, endpoint)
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
            async with _guard(self._endpoint, deadline):
                return await _read(await self._open(request), request.max_bytes)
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
        endpoint = self._endpoint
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
                raise _no_answer(endpoint, error) from None

        return await self._session.request(
            request.method,
            URL(endpoint.server.origin + endpoint.server.prefix + request.target, encoded=True),
            headers=headers,
            data=aiohttp.BytesPayload(request.body) if request.body else None,
            allow_redirects=False,
            ssl=endpoint.tls or True,
            server_hostname=endpoint.tls_server_name,
            proxy=endpoint.proxy.origin if endpoint.proxy else None,
            proxy_headers=endpoint.proxy_headers or None,
            middlewares=(send_once,),
        )


class _Chunks:
    """Not a generator, which would need closing when its reader leaves early."""

    def __init__(self, answer: aiohttp.ClientResponse, endpoint: Endpoint) -> None:
        self._content = answer.content
        self._endpoint = endpoint

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except _TRANSPORT_ERRORS as error:
            raise _no_answer(self._endpoint, error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    def time_out(self) -> None:
        if not self._content.is_eof():
            error = Overdue(str(_no_answer(self._endpoint, TimeoutError())))
            self._content.set_exception(error)
            # A reader that the bare end of a chunk has just woken waits again without looking.
            asyncio.get_running_loop().call_soon(self._content.set_exception, error)


@contextlib.asynccontextmanager
async def _guard(endpoint: Endpoint, deadline: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout_at(deadline):
            yield
    except _TRANSPORT_ERRORS as error:
        raise _no_answer(endpoint, error) from None  # aiohttp's errors carry the request's headers.


def _no_answer(endpoint: Endpoint, error: BaseException) -> NoAnswer:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return endpoint.no_answer(ProxyRefusal(error.status), sent=False)
    return endpoint.no_answer(error, sent=not isinstance(error, _BEFORE_SENDING))


async def _read(answer: aiohttp.ClientResponse, max_bytes: int | None = None) -> Response:
    async with answer:
        if max_bytes is None or answer.status != 200:
            body = await answer.read()
        else:
            chunks, size = [], 0
            while chunk := await answer.content.readany():
                chunks.append(chunk)
                if (size := size + len(chunk)) > max_bytes:
                    answer.close()
                    return Response(answer.status, b"", too_large=True)
            body = b"".join(chunks)
    retry_after = http.parse_retry_after(answer.headers.get("Retry-After"))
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
