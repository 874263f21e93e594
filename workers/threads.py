"""Blocking handlers, each on a thread. Threads are started as the load asks for them."""

import contextvars
import inspect
import sys
import threading
import traceback
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

from reconciler import wire
from reconciler.api.context import Context
from reconciler.api.tracebacks import is_plumbing

from .cluster import Cluster
from .ending import abandon
from .execution import Execution
from .logs import current_session


@dataclass(slots=True)
class _Task:
    execution: Execution
    context: Context
    thread: int | None = None


class ThreadRunner:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._link = cluster.link
        self._tasks: dict[int, _Task] = {}
        # None asks for the acknowledgements to be sent. It waits behind the runs that came
        # together, so theirs travel together, and there is always a thread free to reach it.
        self._queue: SimpleQueue[_Task | None] = SimpleQueue()
        self._flush_is_queued = False
        self._threads = 0

    def submit(self, execution: Execution) -> None:
        task = _Task(execution, Context(execution.session, self._cluster.drive))
        self._tasks[execution.run.id] = task
        if self._threads < len(self._tasks):
            self._threads += 1
            threading.Thread(target=self._work, name=f"run-{self._threads}", daemon=True).start()
        self._queue.put(task)

    def cancel(self, run: int) -> None:
        task = self._tasks.get(run)
        if task is None:
            return
        frame = sys._current_frames().get(task.thread or 0)
        frames = traceback.extract_stack(frame) if frame else traceback.StackSummary()
        ours = [one for one in frames[3:] if not is_plumbing(one.filename)]  # After Thread.run.
        task.execution.timed_out = True
        task.context.stopping.set()
        self._link.send(wire.Cancelled(run, "".join(traceback.format_list(ours))))

    def stop(self) -> None:
        for task in list(self._tasks.values()):
            task.context.stopping.set()

    def _work(self) -> None:
        try:
            self._serve()
        except BaseException as error:  # Else its run would hold a slot, and never end.
            abandon("A run could not be concluded", error)

    def _serve(self) -> None:
        while True:
            task = self._queue.get()
            if task is None:
                self._flush_is_queued = False
                self._link.flush()
                continue
            task.thread = threading.get_ident()
            # A context of its own, so that nothing a handler sets reaches the next run.
            self._link.post(contextvars.copy_context().run(self._execute, task))
            is_alone = self._queue.empty()
            if not (is_alone or self._flush_is_queued):
                self._flush_is_queued = True
                self._queue.put(None)
            # Only now, or a new run could get ahead of that None and take its free thread.
            del self._tasks[task.execution.run.id]
            if is_alone:
                self._link.flush()  # Nothing could join it, so no other thread need wake.
            del task

    def _execute(self, task: _Task) -> wire.Done:
        execution, drive = task.execution, self._cluster.drive
        session = execution.session
        current_session.set(session)
        results: list[Any] = []
        try:
            for function, argument in drive(session, execution.prepare()):
                result = function(argument, task.context)
                results.append(result if result is None else _settled(result))
        except BaseException as error:
            return drive(session, execution.conclude(results, error))
        return drive(session, execution.conclude(results, None))


def _settled(result: Any) -> Any:
    if inspect.iscoroutine(result):
        result.close()
        raise ValueError("The handler returned a coroutine. Declare its wrapper with async def.")
    return list(result) if inspect.isgenerator(result) else result
