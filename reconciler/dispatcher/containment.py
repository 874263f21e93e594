"""Timeouts and crashes: ending a run that will not end, and finding the key that is to blame."""

from dataclasses import dataclass

from reconciler import wire
from reconciler.core.controller import Running
from reconciler.core.engine import Engine
from reconciler.dispatcher.channel import Channel
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.worker import Worker

GRACE = 2.0  # From setting `ctx.stopping` to ending the process.
DUMP_SECONDS = 0.2


@dataclass
class _Overdue:
    since: float
    stack: str | None = None  # Set if the worker still answers.
    dumped: bool = False
    killed: bool = False


class Containment:
    def __init__(self, engine: Engine, channel: Channel, *, sequential: bool) -> None:
        self._sequential = sequential
        self._engine = engine
        self._channel = channel
        self._overdue: dict[int, _Overdue] = {}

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
            overdue.stack = message.stack

    def finished(self, worker: Worker, run: Running, done: wire.Done) -> None:
        overdue = self._overdue.pop(run.id, None) if self._overdue else None
        if overdue and overdue.killed:
            worker.killed = True  # It ended just too late. The runs left are not to blame.
        if overdue and done.outcome == "timeout":
            done.error = _timed_out(run)
            _log_failure(worker, run, f"{done.error} It stopped when asked.", overdue.stack)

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
            self._overdue[run.id] = _Overdue(now)
            self._channel.send(worker.id, wire.Cancel(run.id))
        elif now - overdue.since > GRACE and not overdue.killed:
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
        if self._sequential:  # A spare process would be a second run at once.
            settle, advice = self._engine.runs.finish, "The key is retried."
        else:
            settle = self._engine.runs.charge
            advice = "The key is retried in a process of its own until it succeeds."
        _log_failure(worker, run, f"{message} {advice}", overdue.stack if overdue else None)
        settle(done)


def _timed_out(run: Running) -> str:
    return f"The run timed out after {run.controller.spec.timeout:g} s."


def _log_failure(worker: Worker, run: Running, message: str, stack: str | None) -> None:
    fields = {
        "controller": run.controller.name,
        "key": run.item.key,
        "attempt": run.item.failures + 1,
        "worker": worker.name,
    }
    trace = f"It was at:\n{stack}" if stack else ""
    log.error("%s", message, extra={"run_fields": fields, "trace": trace})
