"""Timeouts and crashes: ending a run that will not end, and finding the key that is to blame."""

from dataclasses import dataclass

from reconciler import wire
from reconciler.core.controller import Running
from reconciler.core.engine import Engine
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.worker import Worker

GRACE = 2.0  # From setting `ctx.stopping` to ending the process.
DUMP_SECONDS = 0.2
REPEAT_STACK_AFTER = 600


@dataclass
class _Overdue:
    since: float
    stack: str | None = None  # Set if the worker still answers.
    latest_stack: str = ""  # Where it went after it was asked to stop.
    dumped: bool = False
    killed: bool = False


class Containment:
    def __init__(self, engine: Engine, channel: Channel, *, sequential: bool) -> None:
        self._sequential = sequential
        self._engine = engine
        self._channel = channel
        self._overdue: dict[int, _Overdue] = {}
        self._shown: dict[tuple[str, str], float] = {}  # When a controller's stack was logged.

    def check(self, worker: Worker, now: float) -> bool:
        """True if the worker has been killed."""
        if worker.debugging:
            return False
        killed = False
        for run in worker.runs.values():
            timeout = run.controller.spec.timeout
            if timeout and now - run.started > timeout:
                killed |= self._press(worker, run, now)
        return killed

    def cancelled(self, message: wire.Cancelled) -> None:
        if overdue := self._overdue.get(message.run):
            overdue.stack = overdue.stack or message.stack
            overdue.latest_stack = message.stack or overdue.latest_stack

    def finished(self, worker: Worker, run: Running, done: wire.Done) -> None:
        overdue = self._overdue.pop(run.id, None) if self._overdue else None
        if overdue and overdue.killed:
            worker.killed = True  # It ended just too late. The runs left are not to blame.
        if overdue and done.outcome == "timeout":
            done.error = _timed_out(run)
            trace = self._trace(run, overdue.stack, overdue.since)
            log_failure(worker, run, f"{done.error} It stopped when asked.", trace)

    def died(self, worker: Worker) -> None:
        """Settle the runs of a process that has been reaped."""
        runs, worker.runs = list(worker.runs.values()), {}
        overdue = {run.id: late for run in runs if (late := self._overdue.pop(run.id, None))}
        timed_out = any(late.killed for late in overdue.values())
        # A process that answered was not frozen by a neighbour of the run that hung.
        stuck = {id for id, late in overdue.items() if late.killed and late.stack is not None}
        expected = worker.killed or worker.told_to_exit_at or not worker.ready
        if not (timed_out or expected):
            log.error("Worker %s %s, with %d runs in it.", worker.name, worker.fate, len(runs))
        elif worker.ready and worker.told_to_exit_at and worker.failed and not worker.killed:
            log.warning("Worker %s %s in its teardown.", worker.name, worker.fate)
        for run in runs:
            if worker.killed:
                self._engine.runs.abandon(run.id)
            elif run.id in stuck or len(runs) == 1:
                self._charge(worker, run, overdue.get(run.id) if timed_out else None)
            else:
                self._engine.runs.abandon(run.id, suspect=not stuck)
        if timed_out and not stuck and len(runs) > 1:
            log.error(
                "Worker %s stopped answering and was killed. Its %d runs are repeated one by one, "
                "to find the one that hangs.",
                *(worker.name, len(runs)),
            )

    def _press(self, worker: Worker, run: Running, now: float) -> bool:
        overdue = self._overdue.get(run.id)
        if overdue is None:
            overdue = self._overdue[run.id] = _Overdue(now)
        if now - overdue.since <= GRACE:
            self._channel.send(worker.id, wire.Cancel(run.id))
        elif not overdue.killed:
            if overdue.stack is None and not overdue.dumped:
                overdue.dumped, overdue.since = True, now - GRACE + DUMP_SECONDS
                worker.dump_stacks()
            else:
                overdue.killed = True
                worker.kill()
                return True
        return False

    def _charge(self, worker: Worker, run: Running, overdue: _Overdue | None) -> None:
        if overdue:
            done = wire.Done(run.id, "timeout", error=_timed_out(run))
            message = f"{done.error} It did not stop, so its process was killed."
        else:
            done = wire.Done(run.id, "crash", error=f"Its process {worker.fate}.")
            message = done.error
        attempt = run.item.failures + 1
        if self._sequential:  # A spare process would be a second run at once.
            self._engine.runs.finish(done)
            sequel = "The key is retried."
        else:
            self._engine.runs.charge(done)
            sequel = "The key is retried in a process of its own."
        if not run.item.failures:
            sequel = "Its retries are used up, so this event is dropped."
        trace = self._trace(run, overdue.latest_stack, overdue.since) if overdue else ""
        log_failure(worker, run, f"{message} {sequel}", trace, attempt)

    def _trace(self, run: Running, stack: str | None, now: float) -> str:
        """A stack that repeats is spelled out only once."""
        if not stack:
            return ""
        self._shown = {one: at for one, at in self._shown.items() if now - at < REPEAT_STACK_AFTER}
        if (run.controller.name, stack) in self._shown:
            return "It was at the same place as before."
        self._shown[run.controller.name, stack] = now
        return f"It was at:\n{stack}"


def _timed_out(run: Running) -> str:
    return f"The run timed out after {run.controller.spec.timeout:g} s."


def log_failure(
    worker: Worker, run: Running, message: str, trace: str = "", attempt: int = 0
) -> None:
    source, key = run.controller.maps_for, run.item.key
    fields = {
        "controller": (source.controller if source else run.controller).name,
        **(source.spec.mapping_fields(key) if source else {"key": key}),
        "attempt": attempt or run.item.failures + 1,
        "worker": worker.name,
    }
    log.error("%s", message, extra={"run_fields": fields, "trace": trace})
