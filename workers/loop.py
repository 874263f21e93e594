"""`async def` handlers, all on one event loop. Imported only by operators that have any."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from reconciler import wire
from reconciler.api.async_context import AsyncContext
from reconciler.kube.access import Access
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request, Response
from reconciler.kube.steps import drive_async
from reconciler.run.effects import Call, Step, Steps
from reconciler.run.session import Session
from reconciler.run.tracebacks import is_plumbing
from reconciler.run.work.base import Execution

from . import naps
from .ending import abandon
from .forks import exit_if_forked, refuse_if_forked
from .host import MAX_CONNECTIONS, WorkerHost
from .last_words import named_after
from .logs import current_session

T = TypeVar("T")

# Each unanswered list costs the dispatcher memory, and a handler can start any number of tasks.
LISTS_PER_WORKER = 64
LISTS_PER_RUN = 4  # So that one run cannot take all of them.


@dataclass(slots=True)
class _LoopRun:
    execution: Execution
    stopping: asyncio.Event
    task: asyncio.Task[None] | None = None  # Set once it has begun, and can take a cancellation.
    lists: asyncio.Semaphore = field(default_factory=partial(asyncio.Semaphore, LISTS_PER_RUN))


class LoopRunner:
    """The public methods are for the main thread; the rest runs on the loop."""

    def __init__(self, host: WorkerHost) -> None:
        self._host = host
        self._link = host.link
        self._drive = partial(drive_async, self._perform)
        self._runs: dict[int, _LoopRun] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # The loop itself holds tasks only weakly.
        self._client: AsyncClient | None = None
        self._lists = asyncio.Semaphore(LISTS_PER_WORKER)
        # Runs and daemons have a share each, so that no crowd of daemons holds up a run.
        self._connections = {
            id(one): asyncio.Semaphore(MAX_CONNECTIONS) for one in (host, host.for_endless)
        }
        self._flush_is_queued = False
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._serve, name="loop", daemon=True).start()

    def submit(self, executions: list[Execution]) -> None:
        self._loop.call_soon_threadsafe(self._begin, executions)

    def cancel(self, run: int) -> None:
        # The loop sends the reply. If it is blocked, none comes, and this run is not blamed alone.
        self._loop.call_soon_threadsafe(self._cancel, run)

    def end(self, run: int) -> None:
        self._loop.call_soon_threadsafe(self._cancel, run, False)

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
            except (SystemExit, KeyboardInterrupt) as error:  # From a task that a handler started.
                exit_if_forked(error)

    def _begin(self, executions: list[Execution]) -> None:
        for execution in executions:
            run = self._runs[execution.run.id] = _LoopRun(execution, asyncio.Event())
            execute = named_after(execution.run.id, LoopRunner._execute)
            task = self._loop.create_task(execute(self, run))
            self._tasks.add(task)
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if error := asyncio.CancelledError() if task.cancelled() else task.exception():
            abandon("A run could not be concluded", error)  # Else it would never end.

    def _cancel(self, run_id: int, tell: bool = True) -> None:
        if run := self._runs.get(run_id):
            is_repeat, run.execution.is_interrupted = run.execution.is_interrupted, True
            run.stopping.set()
            if tell:
                self._link.send(wire.Cancelled(run_id, _stack_of(run.task) if run.task else ""))
            if run.task and not is_repeat:
                run.task.cancel()

    def _stop(self) -> None:
        for run in self._runs.values():
            run.stopping.set()

    async def _execute(self, run: _LoopRun) -> None:
        execution, session = run.execution, run.execution.session
        run.task = asyncio.current_task()
        current_session.set(session)
        context = AsyncContext(session, self._drive, run.stopping)
        results: list[Any] = []
        failure = None
        try:
            if execution.is_interrupted:
                raise asyncio.CancelledError  # The timeout came before the task had begun.
            for function, argument in await self._drive(
                session, execution.prepare(self._run_later)
            ):
                with session.awaits.of(function):
                    called = function(argument, context)
                    if naps.are_wanted(execution.run):
                        called = naps.Naps(execution.run.id).follow(called)
                    results.append(await called)
        except BaseException as error:
            failure = error
        exit_if_forked(failure)
        self._link.post(await self._drive(session, execution.conclude(results, failure)))
        del self._runs[execution.run.id]
        if not self._flush_is_queued:
            self._flush_is_queued = True
            self._loop.call_soon(self._flush)

    def _run_later(self, session: Session, delay: float, steps: Steps[None]) -> None:
        def begin() -> None:
            task = self._loop.create_task(self._drive(session, steps))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(self._loop.call_later, delay, begin)

    def _flush(self) -> None:
        self._flush_is_queued = False
        self._link.flush()

    def _perform(self, session: Session, step: Step) -> Awaitable[object]:
        refuse_if_forked()
        if isinstance(step, Call):
            if step.resource.cluster:
                assert self._host.members is not None
                return self._host.members.send_async(step.resource.cluster, step.request)
            return self._send(step.request, self._connections[id(session.host)])
        if isinstance(step, wire.List) and (run := self._runs.get(session.run)):
            return self._list(run, step)
        return self._ask(session.run, step)

    async def _list(self, run: _LoopRun, question: wire.List) -> wire.Answer:
        async with run.lists:
            await self._lists.acquire()
            try:
                answer = self._ask(run.execution.run.id, question)
            except BaseException:
                self._lists.release()
                raise
            # The dispatcher works on it until it has answered, even if the caller gives up.
            answer.add_done_callback(lambda _: self._lists.release())
            return await asyncio.shield(answer)

    def _ask(self, run: int, question: wire.Question) -> asyncio.Future[wire.Answer]:
        future: asyncio.Future[wire.Answer] = self._loop.create_future()

        def settle(answer: wire.Answer) -> None:
            if not future.done():
                future.set_result(answer)

        self._link.ask(run, question, lambda got: self._loop.call_soon_threadsafe(settle, got))
        return future

    async def _send(self, request: Request, connections: asyncio.Semaphore) -> Response:
        if self._host.throttled:
            await asyncio.sleep((await self._ask(0, wire.Permit())).delay)
        access = self._host.client.access
        if self._client is None:
            self._client = AsyncClient(access, self._renew, self._link.count_request)
        elif self._client.access is not access:
            self._client.use(access)
        async with connections:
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
