"""`async def` handlers, all on one event loop. Imported only by operators that have any."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from reconciler import wire
from reconciler.api.async_context import AsyncContext, AsyncDriver
from reconciler.api.run.session import Session, Step
from reconciler.api.tracebacks import is_plumbing
from reconciler.kube.access import Access
from reconciler.kube.http import Request, Response
from reconciler.kube.steps import drive_async

from .cluster import Cluster
from .ending import abandon
from .execution import Execution
from .logs import current_session

if TYPE_CHECKING:
    from reconciler.kube.async_client import AsyncClient

T = TypeVar("T")


@dataclass(slots=True)
class _Task:
    execution: Execution
    stopping: asyncio.Event
    task: asyncio.Task[None] | None = None  # Set once it has begun, and can take a cancellation.


class LoopRunner:
    """The public methods are for the main thread; the rest runs on the loop."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._link = cluster.link
        self._drive: AsyncDriver = partial(drive_async, self._perform)
        self._tasks: dict[int, _Task] = {}
        self._alive: set[asyncio.Task[None]] = set()  # The loop holds them only weakly.
        self._client: AsyncClient | None = None
        self._flush_is_queued = False
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="loop", daemon=True).start()

    def submit(self, executions: list[Execution]) -> None:
        self._loop.call_soon_threadsafe(self._begin, executions)

    def cancel(self, run: int) -> None:
        # Through the loop: if another handler blocks it, this run is not known to be the culprit.
        self._loop.call_soon_threadsafe(self._cancel, run)

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._stop)

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def close(self) -> None:
        if self._client:
            self.start(self._client.close()).result()

    def _serve(self) -> None:
        while True:
            try:
                self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt):  # From a task that a handler started.
                continue

    def _begin(self, executions: list[Execution]) -> None:
        for execution in executions:
            entry = self._tasks[execution.run.id] = _Task(execution, asyncio.Event())
            task = self._loop.create_task(self._execute(entry))
            self._alive.add(task)
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._alive.discard(task)
        if error := asyncio.CancelledError() if task.cancelled() else task.exception():
            abandon("A run could not be concluded", error)  # Else it would never end.

    def _cancel(self, run: int) -> None:
        if entry := self._tasks.get(run):
            is_repeat, entry.execution.timed_out = entry.execution.timed_out, True
            entry.stopping.set()
            self._link.send(wire.Cancelled(run, _stack_of(entry.task) if entry.task else ""))
            if entry.task and not is_repeat:
                entry.task.cancel()

    def _stop(self) -> None:
        for entry in self._tasks.values():
            entry.stopping.set()

    async def _execute(self, entry: _Task) -> None:
        execution, session = entry.execution, entry.execution.session
        entry.task = asyncio.current_task()
        current_session.set(session)
        context = AsyncContext(session, self._drive, entry.stopping)
        results: list[Any] = []
        failure = None
        try:
            if execution.timed_out:
                raise asyncio.CancelledError  # It came before there was a task to take it.
            for function, argument in await self._drive(session, execution.prepare()):
                results.append(await function(argument, context))
        except BaseException as error:
            failure = error
        self._link.post(await self._drive(session, execution.conclude(results, failure)))
        del self._tasks[execution.run.id]
        if not self._flush_is_queued:
            self._flush_is_queued = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_is_queued = False
        self._link.flush()

    def _perform(self, session: Session, step: Step) -> Awaitable[object]:
        return self._send(step) if isinstance(step, Request) else self._ask(session.run, step)

    def _ask(self, run: int, question: wire.Question) -> asyncio.Future[wire.Answer]:
        future: asyncio.Future[wire.Answer] = self._loop.create_future()

        def settle(answer: wire.Answer) -> None:
            if not future.done():
                future.set_result(answer)

        def deliver(answer: wire.Answer) -> None:
            self._loop.call_soon_threadsafe(settle, answer)

        self._link.ask(run, question, deliver)
        return future

    async def _send(self, request: Request) -> Response:
        if self._cluster.throttled:
            await asyncio.sleep((await self._ask(0, wire.Permit())).delay)
        access = self._cluster.client.access
        if self._client is None:
            from reconciler.kube.async_client import AsyncClient

            self._client = AsyncClient(access, self._renew, self._link.count_request)
        elif self._client.access is not access:
            self._client.use(access)
        return await self._client.send(request)

    async def _renew(self, rejected: Access) -> Access:
        return (await self._ask(0, wire.RenewAccess(rejected))).access or rejected


def _stack_of(task: asyncio.Task[None]) -> str:
    """Where a suspended task waits. Its own `get_stack` shows only the outermost frame."""
    frames = []
    coroutine: Any = task.get_coro()
    while inspect.iscoroutine(coroutine) and coroutine.cr_frame:
        if not is_plumbing(coroutine.cr_code.co_filename):
            frames.append((coroutine.cr_frame, coroutine.cr_frame.f_lineno))
        coroutine = coroutine.cr_await
    return "".join(traceback.StackSummary.extract(frames).format())
