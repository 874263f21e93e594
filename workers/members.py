"""A worker's connections to the member clusters. None that is slow or silent can hold many runs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from reconciler import wire
from reconciler.errors import Unreachable
from reconciler.kube.access import Access
from reconciler.kube.http import NoAnswer, Request, Response
from reconciler.kube.sync_client import SyncClient

from .link import Link

AT_ONCE = 4  # Requests to one member. While it is slow, no more may even wait.
SLOW_SECONDS = 0.5
CHECK_SECONDS = 0.25


class MemberConnection:
    """Its requests have threads of their own, so that their callers can give up on them."""

    def __init__(self, name: str, access: Access, link: Link) -> None:
        self.name, self.access = name, access
        self.problem = ""  # Set once the dispatcher has found it down.
        self.api_client: Any = None
        self._link = link
        self._client = SyncClient(access)
        self._threads = ThreadPoolExecutor(AT_ONCE, "member")
        self._started: dict[object, float] = {}  # Of the requests under way.
        self._last_took = 0.0
        self._doubted_at = 0.0

    def begin(self, request: Request) -> Future[Response]:
        self._refuse_if_crowded()
        return self._threads.submit(self._send, request)

    def check(self, pending: Future[Response]) -> None:
        """For a caller that has waited a while. Raises Unreachable if it should wait no longer."""
        if self.problem:
            raise Unreachable(self.name, self.problem, sent=not pending.cancel())
        if self._is_slow():
            self._doubt()
            if pending.cancel():
                raise self._crowded()

    def close(self, problem: str) -> None:
        """Its threads end once nobody refers to it."""
        self.problem = problem
        self._client.close()

    def _send(self, request: Request) -> Response:
        token = object()
        self._started[token] = started = time.monotonic()
        try:
            # The queue retries the run. A retry here could come after its caller has given up.
            response = self._client.send(request, retry=False)
        except NoAnswer as error:
            self._doubt()
            raise Unreachable(self.name, error.message, error.sent) from None
        finally:
            del self._started[token]
            self._last_took = time.monotonic() - started
        if response.status == 401:
            self._doubt()
            raise Unreachable(self.name, "it does not accept the credentials in its Secret.")
        return response

    def _is_slow(self) -> bool:
        now = time.monotonic()
        return (
            max(self._last_took, now - min(list(self._started.values()), default=now))
            > SLOW_SECONDS
        )

    def _refuse_if_crowded(self) -> None:
        if len(self._started) >= AT_ONCE and self._is_slow():
            raise self._crowded()

    def _crowded(self) -> Unreachable:
        return Unreachable(self.name, f"it is slow, and {AT_ONCE} requests wait for it already.")

    def _doubt(self) -> None:
        if time.monotonic() - self._doubted_at > SLOW_SECONDS:
            self._doubted_at = time.monotonic()
            self._link.ask(0, wire.MemberAccess(self.name, is_doubted=True), lambda answer: None)


class MemberConnections:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._open: dict[str, MemberConnection] = {}
        self._lock = threading.Lock()

    def connect(self, name: str) -> Future[MemberConnection]:
        """It fails with Unreachable, at once, if the member is known to be down."""
        result: Future[MemberConnection] = Future()
        result.set_running_or_notify_cancel()

        def answered(answer: wire.Answer) -> None:
            # On the main thread, and so in order with the news of changes.
            if answer.access is None:
                result.set_exception(Unreachable(name, answer.error or "it has left."))
                return
            if name not in self._open:
                self._open[name] = MemberConnection(name, answer.access, self._link)
            result.set_result(self._open[name])

        if known := self._open.get(name):
            result.set_result(known)
        else:
            self._link.ask(0, wire.MemberAccess(name), answered)
        return result

    def changed(self, name: str, problem: str) -> None:
        if connection := self._open.pop(name, None):
            connection.close(problem)

    def send(self, name: str, request: Request) -> Response:
        connection = self.connect(name).result()
        pending = connection.begin(request)
        while not wait([pending], CHECK_SECONDS).done:
            connection.check(pending)
        return pending.result()

    async def send_async(self, name: str, request: Request) -> Response:
        import asyncio

        connection = await asyncio.wrap_future(self.connect(name))
        pending = connection.begin(request)
        answer = asyncio.wrap_future(pending)
        try:
            while not (await asyncio.wait([answer], timeout=CHECK_SECONDS))[0]:
                connection.check(pending)
            return answer.result()
        finally:
            answer.cancel()

    def api_client(self, name: str, make: Callable[[Access], Any]) -> Any:
        connection = self.connect(name).result()
        with self._lock:
            connection.api_client = connection.api_client or make(connection.access)
        return connection.api_client
