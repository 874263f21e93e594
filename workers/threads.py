"""Blocking handlers, each on a thread. Threads are started as the load asks for them."""

import contextvars
import inspect
import sys
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, cast

from reconciler import wire
from reconciler.api.context import Context
from reconciler.kube.steps import drive
from reconciler.run.effects import Step, Steps
from reconciler.run.session import Session
from reconciler.run.tracebacks import is_plumbing
from reconciler.run.work.base import Execution
from reconciler.wire.work import Endless

from . import naps
from .ending import abandon
from .forks import exit_if_forked, refuse_if_forked
from .host import WorkerHost
from .last_words import named_after
from .logs import current_session
from .stagger import Stagger


@dataclass(slots=True)
class _ThreadRun:
    execution: Execution
    context: Context
    thread: int | None = None


class ThreadRunner:
    """The public methods are for the main thread. Each run has a thread to itself."""

    def __init__(self, host: WorkerHost) -> None:
        self._link = host.link
        self._drive = partial(drive, self._perform)
        # There are never fewer threads than runs, so no run waits for another to end.
        self._runs: dict[int, _ThreadRun] = {}
        # None tells a thread to send the finished runs' `Done` messages. It queues behind the runs
        # that arrived together, so those messages leave in one frame.
        self._queue: SimpleQueue[_ThreadRun | None] = SimpleQueue()
        self._flush_is_queued = False
        self._threads = 0
        self._staggers: dict[tuple[str, int], Stagger] = defaultdict(Stagger)

    def submit(self, execution: Execution) -> None:
        run = _ThreadRun(execution, Context(execution.session, self._drive))
        self._runs[execution.run.id] = run
        if self._threads < len(self._runs):
            self._threads += 1
            threading.Thread(target=self._work, name=f"run-{self._threads}", daemon=True).start()
        self._queue.put(run)

    def cancel(self, run_id: int) -> None:
        run = self._runs.get(run_id)
        if run is None:
            return
        frame = sys._current_frames().get(run.thread or 0)
        frames = traceback.extract_stack(frame) if frame else traceback.StackSummary()
        ours = [one for one in frames[3:] if not is_plumbing(one.filename)]  # After Thread.run.
        run.execution.is_interrupted = True
        run.context.stopping.set()
        self._link.send(wire.Cancelled(run_id, "".join(traceback.format_list(ours))))

    def end(self, run_id: int) -> None:
        if run := self._runs.get(run_id):
            run.execution.is_interrupted = True
            run.context.stopping.set()

    def stop(self) -> None:
        for run in list(self._runs.values()):
            run.context.stopping.set()

    def _work(self) -> None:
        try:
            self._serve()
        except BaseException as error:  # Else its run would hold a slot, and never end.
            abandon("A run could not be concluded", error)

    def _serve(self) -> None:
        while True:
            run = self._queue.get()
            if run is None:
                self._flush_is_queued = False
                self._link.flush()
                continue
            run.thread = threading.get_ident()
            self._link.post(self._execute_in_turn(run))
            is_alone = self._queue.empty()
            if not (is_alone or self._flush_is_queued):
                self._flush_is_queued = True
                self._queue.put(None)
            # After queueing the None, or a new run could take the thread that is free to reach it.
            del self._runs[run.execution.run.id]
            if is_alone:
                self._link.flush()  # Nothing could join it, so no other thread need wake.
            del run

    def _execute_in_turn(self, run: _ThreadRun) -> wire.Ended:
        order = run.execution.run
        # A context of its own, so that nothing a handler sets reaches the next run.
        in_context, frame = contextvars.copy_context().run, named_after(order.id, _call)
        if len(self._runs) == 1 or isinstance(order.work, Endless):
            return in_context(frame, self._execute, run)
        stagger = self._staggers[order.controller, id(run.execution.function)]
        return stagger.call(partial(in_context, frame, self._execute, run), order.timeout)

    def _execute(self, run: _ThreadRun) -> wire.Ended:
        execution, session = run.execution, run.execution.session
        current_session.set(session)
        if naps.are_wanted(execution.run):
            naps.Naps(execution.run.id).follow_waits_on(run.context.stopping)
        results: list[Any] = []
        try:
            for function, argument in self._drive(session, execution.prepare(self._run_later)):
                with session.awaits.of(function):
                    result = function(argument, run.context)
                    results.append(result if result is None else _finished(result))
        except BaseException as error:
            exit_if_forked(error)
            return self._drive(session, execution.conclude(results, error))
        exit_if_forked(None)
        return self._drive(session, execution.conclude(results, None))

    def _run_later(self, session: Session, delay: float, steps: Steps[None]) -> None:
        timer = threading.Timer(delay, self._drive, (session, steps))
        timer.daemon = True
        timer.start()

    def _perform(self, session: Session, step: Step) -> object:
        refuse_if_forked()
        return cast(WorkerHost, session.host).perform(session.run, step)


def _call(execute: Callable[[_ThreadRun], wire.Ended], run: _ThreadRun) -> wire.Ended:
    """Each run has a copy of this. Python optimises each copy anew, so it does nothing more."""
    return execute(run)


def _finished(result: Any) -> Any:
    if inspect.iscoroutine(result):
        result.close()
        raise ValueError("The handler returned a coroutine. Declare its wrapper with async def.")
    return list(result) if inspect.isgenerator(result) else result
