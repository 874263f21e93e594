"""Timeouts and crashes: ending a run that will not end, and finding the key that is to blame."""

from dataclasses import dataclass

from reconciler import wire
from reconciler.core.engine import Engine
from reconciler.core.instructions import StartRun
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.worker import Worker
from reconciler.log_once import LogOnce

GRACE = 2.0  # From setting `ctx.stopping` to ending the process.
DUMP_SECONDS = 0.2
REPEAT_STACK_AFTER = 600


@dataclass
class _LateRun:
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
        self._overdue: dict[int, _LateRun] = {}
        self._stacks = LogOnce(every=REPEAT_STACK_AFTER)

    def check(self, worker: Worker, now: float) -> bool:
        """True if the worker has been killed."""
        if worker.debugging:
            return False
        killed = False
        for run in worker.runs.values():
            if run.timeout and now - run.at > run.timeout:
                killed |= self._escalate(worker, run, now)
        return killed

    def cancelled(self, message: wire.Cancelled) -> None:
        if overdue := self._overdue.get(message.run):
            overdue.stack = overdue.stack or message.stack
            overdue.latest_stack = message.stack or overdue.latest_stack

    def finished(self, worker: Worker, run: StartRun, done: wire.Done) -> None:
        overdue = self._overdue.pop(run.message.id, None) if self._overdue else None
        if overdue and overdue.killed:
            worker.killed = True  # It ended just too late. The runs left are not to blame.
        if overdue and done.outcome == "timeout":
            done.error = _timed_out(run)
            trace = self._trace(run, overdue.stack, overdue.since)
            log_failure(worker, run, f"{done.error} It stopped when asked.", trace)

    def died(self, worker: Worker, now: float) -> None:
        """Settle the runs of a process that has been reaped."""
        runs, worker.runs = worker.runs, {}
        overdue = {id: late for id in runs if (late := self._overdue.pop(id, None))}
        timed_out = any(late.killed for late in overdue.values())
        # A process that answered was not frozen by a neighbour of the run that hung.
        stuck = {id for id, late in overdue.items() if late.killed and late.stack is not None}
        expected = worker.killed or worker.told_to_exit_at or not worker.ready
        if not (timed_out or expected):
            log.error("Worker %s %s, with %d runs in it.", worker.name, worker.fate, len(runs))
        elif worker.ready and worker.told_to_exit_at and worker.failed and not worker.killed:
            log.warning("Worker %s %s in its teardown.", worker.name, worker.fate)
        for id, run in runs.items():
            if not worker.killed and (id in stuck or len(runs) == 1):
                self._charge(worker, run, overdue.get(id) if timed_out else None, now)
            else:
                self._engine.abandon(id, now, suspect=not (stuck or worker.killed))
        if timed_out and not stuck and len(runs) > 1:
            log.error(
                "Worker %s stopped answering and was killed. Its %d runs are repeated one by one, "
                "to find the one that hangs.",
                *(worker.name, len(runs)),
            )

    def _escalate(self, worker: Worker, run: StartRun, now: float) -> bool:
        overdue = self._overdue.get(run.message.id)
        if overdue is None:
            overdue = self._overdue[run.message.id] = _LateRun(now)
        if now - overdue.since <= GRACE:
            self._channel.send(worker.id, wire.Cancel(run.message.id))
        elif not overdue.killed:
            if overdue.stack is None and not overdue.dumped:
                overdue.dumped, overdue.since = True, now - GRACE + DUMP_SECONDS
                worker.dump_stacks()
            else:
                overdue.killed = True
                worker.kill()
                return True
        return False

    def _charge(self, worker: Worker, run: StartRun, overdue: _LateRun | None, now: float) -> None:
        if overdue:
            done = wire.Done(run.message.id, "timeout", error=_timed_out(run))
            message = f"{done.error} It did not stop, so its process was killed."
        else:
            done = wire.Done(run.message.id, "crash", error=f"Its process {worker.fate}.")
            message = done.error
        # With one worker and one thread, a spare process would be a second run at once.
        if not self._engine.finish(done, now, is_culprit=not self._sequential):
            sequel = "Its retries are used up, so this event is dropped."
        elif self._sequential:
            sequel = "The key is retried."
        else:
            sequel = "The key is retried in a process of its own."
        trace = self._trace(run, overdue.latest_stack, overdue.since) if overdue else ""
        log_failure(worker, run, f"{message} {sequel}", trace)

    def _trace(self, run: StartRun, stack: str | None, now: float) -> str:
        """A stack that repeats is spelled out only once."""
        if not stack:
            return ""
        if not self._stacks.is_due((run.message.controller, run.mapped, stack), now):
            return "It was at the same place as before."
        return f"It was at:\n{stack}"


def _timed_out(run: StartRun) -> str:
    return f"The run timed out after {run.timeout:g} s."


def log_failure(worker: Worker, run: StartRun, text: str, trace: str = "") -> None:
    message = run.message
    fields = {
        "controller": message.controller,
        **(run.mapped.mapping_fields(message.key) if run.mapped else {"key": message.key}),
        "attempt": message.attempt,
        "worker": worker.name,
    }
    log.error("%s", text, extra={"run_fields": fields, "trace": trace})
