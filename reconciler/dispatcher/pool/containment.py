"""Timeouts and crashes: ending a run that will not end, and telling the engine how workers died."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from reconciler import wire
from reconciler.core.engine import Engine
from reconciler.core.instructions import StartRun
from reconciler.core.scheduling.blame import Death
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.last_words import last_stack, runs_in, without_our_frames
from reconciler.dispatcher.pool.worker import Worker
from reconciler.kube.events import EventContent
from reconciler.log_once import LogOnce
from reconciler.objects.conditions import CRASHED, TIMED_OUT
from reconciler.objects.entry import Entry
from reconciler.text import count
from reconciler.wire.work import Daemon, Delivery, Reconcile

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


MarkUnready = Callable[[StartRun, str, str, Callable[[], None]], None]


class Containment:
    """Keeps the harm of a run that hangs or crashes to that run's key.

    A late run is asked to stop. After `GRACE` its process is killed, but first asked for its stacks
    if it has not answered. Only the runs that the engine blames for a death count as failed.
    """

    def __init__(
        self,
        engine: Engine,
        channel: Channel,
        record_event: Callable[[Entry, EventContent], None],
        mark_unready: MarkUnready,
        *,
        sequential: bool,
    ) -> None:
        """`mark_unready` takes a run, a reason, a message, and what to call when it has written."""
        self._record_event = record_event
        self._mark_unready = mark_unready
        self._sequential = sequential
        self._engine = engine
        self._channel = channel
        self._overdue: dict[int, _LateRun] = {}
        self._stacks = LogOnce(every=REPEAT_STACK_AFTER)

    def check(self, worker: Worker, now: float) -> bool:
        """True if the worker has been killed."""
        if worker.debugging or not worker.may_time_out:
            return False
        killed = worker.may_time_out = False
        for run in worker.runs.values():
            if run.timeout:
                worker.may_time_out = True
                if now - run.at > run.timeout:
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
        words = worker.process.last_words.take()
        timed_out = {id for id, late in overdue.items() if late.killed}
        if worker.killed:
            for id in runs:
                self._engine.abandon(id, now)
            return
        if not timed_out:
            stack, asleep = last_stack(words), worker.process.last_words.asleep
            death = Death(list(runs), named=runs_in(stack) & runs.keys(), asleep=asleep)
            _log_death(worker, len(runs), "" if death.named else stack)
        # A process that answered was not frozen by a neighbour of the run that hung.
        elif stuck := {id for id in timed_out if overdue[id].stack is not None}:
            stack, death = "", Death(list(runs), named=stuck)
        else:
            stack, death = words, Death(list(runs), frozen_by=_may_have_frozen(runs, words))
        culprits = self._engine.worker_died(death, now)
        for id in culprits:
            late = overdue.get(id) if timed_out else None
            self._charge(worker, runs[id], (late and late.latest_stack) or stack, bool(late), now)
        if death.frozen_by and not culprits:
            message = (
                "Worker %s stopped answering and was killed. Its %d runs are repeated, and those "
                "that may have frozen it run alone, to find the one that hangs."
            )
            log.error(message, worker.name, len(runs), extra={"trace": words})

    def _escalate(self, worker: Worker, run: StartRun, now: float) -> bool:
        overdue = self._overdue.get(run.message.id)
        if overdue is None:
            overdue = self._overdue[run.message.id] = _LateRun(now)
        if now - overdue.since <= GRACE:
            self._channel.send(worker.id, wire.Cancel(run.message.id))
        elif not overdue.killed:
            if overdue.stack is None and not overdue.dumped:
                overdue.dumped, overdue.since = True, now - GRACE + DUMP_SECONDS
                worker.process.dump_stacks()
            else:
                overdue.killed = True
                worker.process.kill()
                return True
        return False

    def _charge(self, worker: Worker, run: StartRun, stack: str, is_late: bool, now: float) -> None:
        if is_late:
            done = wire.Done(run.message.id, "timeout", error=_timed_out(run))
            reason = "ReconcileTimedOut"
            message = f"{done.error} It did not stop, so its process was killed."
        else:
            done = wire.Done(run.message.id, "crash", error=f"Its process {worker.fate}.")
            reason, message = "ReconcileCrashed", done.error
        if isinstance(work := run.message.work, Reconcile | Daemon | Delivery):
            cluster = run.message.key.removesuffix(work.entry.key).removesuffix(":")
            content = EventContent(run.message.controller, reason, message, True, cluster)
            self._record_event(work.entry, content)
        trace = self._trace(run, without_our_frames(stack), now)
        end = partial(self._end_culprit, worker, run, done, message, trace)
        if run.ready:
            # The run lasts until then. So no retry overtakes the write, and its echo is the key's.
            self._mark_unready(run, TIMED_OUT if is_late else CRASHED, done.error, end)
        else:
            end()

    def _end_culprit(
        self, worker: Worker, run: StartRun, done: wire.Done, message: str, trace: str
    ) -> None:
        # With one worker and one thread, a spare process would be a second run at once.
        if not self._engine.charge(done, clock.now(), isolate=not self._sequential):
            sequel = "Its retries are used up, so this event is dropped."
        elif self._sequential:
            sequel = "The key is retried."
        else:
            sequel = "The key is retried in a process of its own."
        log_failure(worker, run, f"{message} {sequel}", trace)

    def _trace(self, run: StartRun, stack: str | None, now: float) -> str:
        """A stack that repeats is spelled out only once."""
        if not stack:
            return ""
        if not self._stacks.is_due((run.message.controller, run.mapped, stack), now):
            return "It was at the same place as before."
        return f"It was at:\n{stack}"


def _log_death(worker: Worker, runs: int, stack: str) -> None:
    trace = {"trace": stack}
    if not worker.ready:  # Whoever waited for its boot says what that means.
        if stack and worker.failed:
            log.error("Worker %s %s.", worker.name, worker.fate, extra=trace)
    elif not worker.told_to_exit_at:
        message = "Worker %s %s, with %s in it."
        log.error(message, worker.name, worker.fate, count(runs, "run"), extra=trace)
    elif worker.failed:
        log.warning("Worker %s %s in its teardown.", worker.name, worker.fate, extra=trace)


def _may_have_frozen(runs: dict[int, StartRun], stacks: str) -> set[int]:
    """An async run that is suspended is on no thread's stack, and cannot be the one."""
    return runs_in(stacks) & runs.keys() or set(runs)


def _timed_out(run: StartRun) -> str:
    return f"The run timed out after {run.timeout:g} s."


def log_failure(
    worker: Worker, run: StartRun, text: str, trace: str = "", level: int = logging.ERROR
) -> None:
    message = run.message
    fields = {
        "controller": message.controller,
        **(run.mapped.mapping_fields(message.key) if run.mapped else {"key": message.key}),
        "attempt": message.attempt,
        "worker": worker.name,
    }
    log.log(level, "%s", text, extra={"run_fields": fields, "trace": trace})
