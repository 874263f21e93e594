"""The life of a run: what it is given, what it reports, and what its end means for its key."""

import math
import random
from typing import cast

from reconciler.core.controllers.base import ControllerQueue, Running
from reconciler.core.controllers.endless import LastingController
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.instructions import StartRun
from reconciler.core.pacing.jobs import STEP
from reconciler.core.running import shared_children
from reconciler.core.running.reading import Reading
from reconciler.core.scheduling.blame import Death
from reconciler.core.watching.tracking import Tracker
from reconciler.objects.resource import split_key
from reconciler.wire import (
    Done,
    Missed,
    Report,
    Run,
    Saw,
    Track,
    Unchanged,
    UnknownWrite,
    WriteEnded,
    Wrote,
)
from reconciler.wire.work import Reconcile

RESYNC_JITTER = 0.1
LONGEST_BEAT = 0.25
HEALTHY_SECONDS = 60  # A daemon that fails after this long starts its backoff anew.
SHORTEST_TERM, LONGEST_TERM = 3, 60  # For a daemon in a spare worker.


class Runs:
    """Each run that starts ends exactly once, by `finish` or `abandon`."""

    def __init__(
        self, parts: Parts, wiring: Wiring, tracker: Tracker, reading: Reading, seed: int
    ) -> None:
        self.running: dict[int, Running] = {}
        self._parts = parts
        self._scheduler = parts.scheduler
        self._overlay = parts.overlay
        self._blame = parts.blame
        self._wiring = wiring
        self._tracker = tracker
        self._reading = reading
        self._random = random.Random(seed)
        self._count = 0

    def start(self) -> bool:
        """Fill the free slots. False if it stopped early, to let other work in."""
        now, work = self._parts.now, 0.0
        while work < STEP:
            work += 1
            item = self._scheduler.start_next()
            if item is None:
                return True
            if item.running_in is None:
                continue
            controller, key = cast(ControllerQueue, item.queue).controller, item.key
            due, seat = now if item.due is None else item.due, item.running_in.seat.number
            self._count += 1
            run = Running(self._count, controller, item, seat, item.cause, item.urgent, now)
            self._scheduler.begin(item)
            if item.group:
                self._parts.group_writes.begin(item.group, run.writer, now)
            task = controller.work_for(run) if controller.may_run(key) else None
            if task is None:
                self._tracker.forget(controller, key)
                controller.failed_for_good.pop(key, None)
                controller.last_reads.pop(key, None)
                self._blame.survived(item, is_done=True)
                self._scheduler.finish(item, now)
                continue
            message = Run(run.id, controller.declared_name, key, item.failures + 1, task)
            message.suspected = self._blame.is_suspected(item)
            run.shard = controller.shard_of(key)
            if isinstance(controller, LastingController):
                self._begin_lasting(controller, run)
            else:
                work += self._reading.answer_ahead(run, message)
            if isinstance(task, Reconcile) and controller.spec.finalizer and self._wiring.daemons:
                task.has_daemon = self._has_daemon(run)
            run.version = message.entry.version if message.entry else 0
            if len(self._wiring.owners) > 1 and message.entry:
                message.shared_kinds = shared_children.shared_kinds(
                    self._wiring, controller, message.entry
                )
            self.running[run.id] = controller.running[key] = run
            controller.stats.waited.observe(now - due)
            timeout = message.timeout = controller.spec.timeout
            condition, primary = controller.spec.ready, controller.primary
            ready = (
                (condition, primary.resource)
                if condition and primary and primary.resource
                else None
            )
            if ready and isinstance(task, Reconcile):
                task.ready_types = self._wiring.ready_types(ready[1], task.entry)
            order = StartRun(message, seat, now, timeout, controller.mapped, ready)
            self._parts.outbox.append(order)
        return False

    def report(self, report: Report) -> None:
        run = self.running[report.run]
        match report:
            case Wrote():
                if report.is_own_change:
                    self._claim(run, report)
                self._tracker.wrote(run, report)
                if behind := self._overlay.wrote(run.writer, report):
                    self._doubt(run)
                    run.controller.warn_once(
                        f"behind {report.resource.name}",
                        f"The watch of {behind.scope} is too far behind the operator's writes "
                        "to remember more of them. Until it catches up, keys that write these "
                        "read them from the API server, and their own writes may wake them. "
                        "`reconciler status` shows how the watch is doing.",
                    )
            case Saw():
                self._overlay.saw(run.writer, report)
            case Missed():
                self._overlay.missed(run.writer, report)
            case UnknownWrite():
                self._overlay.require_list(run.writer, report.resource)
                self._doubt(run)
            case Unchanged():
                for store in self._parts.cache.covering(report.resource, split_key(report.key)[0]):
                    cached = store.entries.get(report.key)
                    if cached and cached.version == report.version:
                        cached.note_applied((report.digest,))
            case Track():
                run.tracks.append(report)
            case WriteEnded():
                run.controller.write_ended(run)

    def finish(self, done: Done, *, is_culprit: bool = False, isolate: bool = True) -> bool:
        run = self._end(done.run)
        controller, item, key, now = run.controller, run.item, run.item.key, self._parts.now
        if not controller.spec.lasts:
            self._reading.finished(run, done)
        elif now - run.started > HEALTHY_SECONDS:
            item.failures = 0
        shared_children.note_end(self._wiring, run, done)
        if done.group is not None or done.outcome in ("success", "permanent"):
            item.found_in = done.group
        stats = controller.stats
        stats.outcomes[done.outcome] += 1
        stats.worked.observe(now - run.started)
        controller.history.record(key, run.cause, done.outcome, done.error, now - run.started, now)
        succeeded = done.outcome in ("success", "requeue")
        if is_culprit:
            self._blame.convict(item, now, isolate=isolate)
        else:
            self._blame.survived(item, is_done=succeeded or done.outcome == "permanent")
        if done.outcome in ("crash", "timeout"):
            # It may have been stopped in the middle of a write.
            self._overlay.require_all_lists(run.writer)
            self._doubt(run)

        controller.failed_for_good.pop(key, None)
        if succeeded or done.outcome == "permanent" or controller.gives_up(run, done):
            if not succeeded and controller.has_object(key):
                controller.failed_for_good[key] = done.error
            item.failures, item.error, item.has_crashed = 0, "", False
            if done.outcome == "requeue":
                stats.delayed_requeues += done.after > 0
                controller.schedule(key, "requeued", delay=done.after, urgent=run.urgent)
            else:
                controller.go_on_after(run, done)
        else:
            item.failures, item.error = item.failures + 1, done.error
            stats.retries += 1
            delay = max(controller.retry_delay(item), done.after)
            controller.schedule(key, "retried", delay=delay, urgent=run.urgent)
        if succeeded and run.failure_of_other:
            controller.wake(key, run.failure_of_other)
        # A key with an object of its own ends when a run finds none. An aggregate's ends here.
        if (resync := controller.spec.resync) and (
            controller.primary or controller.has_object(key)
        ):
            controller.schedule(key, "resync", delay=self._resync_delay(resync), urgent=False)
        self._release(run, succeeded=succeeded)
        return item.failures > 0

    def worker_died(self, death: Death) -> list[int]:
        for lost in map(self.running.__getitem__, death.runs):
            item = lost.item
            item.lived = self._parts.now - lost.started
            if item.queue.is_lasting and item.lived > LONGEST_TERM:
                item.losses = item.unexplained = 0  # It has no end that would clear it.
        culprits = self._blame.judge(death, {run: self.running[run].item for run in death.runs})
        for run in death.runs:
            if run not in culprits:
                self.abandon(run)
        return culprits

    def abandon(self, run_id: int) -> None:
        run = self._end(run_id)
        self._overlay.require_all_lists(run.writer)
        self._doubt(run)
        delay = self._blame.delay_before_repeat(run.item)
        run.controller.schedule(run.item.key, "repeated", delay=delay, urgent=run.urgent)
        self._release(run, succeeded=False)

    def _begin_lasting(self, controller: LastingController, run: Running) -> None:
        if run.seat < 0:
            # It never ends by itself. To outlive the death that it was in clears it as well.
            term = min(SHORTEST_TERM + 2 * run.item.lived, LONGEST_TERM)
            self._parts.alarms.set(self._parts.now + term, run, controller.stop)

    def _has_daemon(self, run: Running) -> bool:
        ours, key = run.controller.primary, run.item.key
        kinds = ((one.primary.resource, one) for one in self._wiring.daemons)
        name = ours.resource.name if ours and ours.resource else ""
        return any(kind and kind.name == name and one.is_alive(key) for kind, one in kinds)

    def _doubt(self, run: Running) -> None:
        if run.item.group:
            self._parts.group_writes.doubt(run.item.group, self._parts.now)

    def _resync_delay(self, period: float) -> float:
        """Resyncs fall on a beat, so that those which are due close together share a wake-up."""
        now, slack = self._parts.now, period * RESYNC_JITTER
        beat = max(min(slack, LONGEST_BEAT), math.ulp(now + 1))
        earliest = period + (slack - beat) * self._random.random()
        return earliest + -(now + earliest) % beat

    def _claim(self, run: Running, report: Wrote) -> None:
        """Recognise the echo of a write, wherever it has got to by now."""
        origin = report.resource.name, report.entry.version
        if not run.item.queue.is_lasting:  # There it would grow for days. The overlay knows too.
            run.own.add(origin)
        if run.held.pop(origin, None):
            run.controller.stats.echoes += 1
        for mapper in self._wiring.mappers:
            mapper.claim(report.entry.key, origin, run.writer)

    def _end(self, run_id: int) -> Running:
        run = self.running.pop(run_id)
        del run.controller.running[run.item.key]
        run.controller.release_held(run)
        return run

    def _release(self, run: Running, *, succeeded: bool) -> None:
        if run.tracks or self._tracker.by_owner:
            everywhere = self._wiring.namespaces is None and not self._parts.ownership.by_namespace
            self._tracker.finished(run, succeeded=succeeded, everywhere=everywhere)
        if run.item.group:
            self._parts.group_writes.end(run.item.group, run.writer)
        self._scheduler.finish(run.item, self._parts.now)
