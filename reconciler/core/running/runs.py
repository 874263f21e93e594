"""The life of a run: what it is given, what it reports, and what its end means for its key."""

import math
import random
from typing import cast

from reconciler.core.controllers.base import Controller, ControllerQueue, Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.pacing.jobs import STEP
from reconciler.core.running import shared_children
from reconciler.core.running.orphans import report_if_unwatched
from reconciler.core.running.reading import Reading
from reconciler.core.scheduling.blame import Death
from reconciler.core.scheduling.queue import Item
from reconciler.core.scheduling.stats import NO_FAILURES
from reconciler.objects.resource import cluster_prefix, split_key
from reconciler.wire import (
    Done,
    Fought,
    Missed,
    Report,
    Run,
    Saw,
    Track,
    TrackList,
    Unchanged,
    UnknownWrite,
    WriteEnded,
    Wrote,
)

RESYNC_JITTER = 0.1
LONGEST_BEAT = 0.25


class Runs:
    """Each run that starts ends exactly once, by `finish` or `abandon`."""

    def __init__(self, parts: Parts, wiring: Wiring, reading: Reading, seed: int) -> None:
        self.running: dict[int, Running] = {}
        self._parts = parts
        self._scheduler = parts.scheduler
        self._overlay = parts.overlay
        self._blame = parts.blame
        self._wiring = wiring
        self._tracker = parts.tracker
        self._reading = reading
        self._random = random.Random(seed)
        self.tells_causes = False
        self.count = 0  # Of all the runs that have started.

    def start(self) -> bool:
        """Fill the free slots. False if it stopped early, to let other work in."""
        work = 0.0
        while work < STEP:
            item = self._scheduler.start_next()
            if item is None:
                return True
            work += 1 + (self._begin(item, item.running_in.seat.number) if item.running_in else 0)
        return False

    def report(self, report: Report) -> None:
        run = self.running[report.run]
        is_of_state = run.lost_members and isinstance(report, Wrote | Saw | Missed | Unchanged)
        if is_of_state and (resource := cast(Wrote, report).resource).cluster in run.lost_members:
            report = UnknownWrite(report.run, resource)
        match report:
            case Wrote():
                self._wrote(run, report)
            case Saw():
                self._overlay.saw(run.writer, report)
            case Missed():
                self._overlay.missed(run.writer, report)
            case UnknownWrite():
                self._overlay.require_list(run.writer, report.resource)
                self._note_unknown_write(run)
            case Unchanged():
                for store in self._parts.cache.stores_in(report.resource, split_key(report.key)[0]):
                    cached = store.entries.get(report.key)
                    if cached and cached.version == report.version:
                        cached.note_applied((report.digest,))
            case Track():
                run.tracks.append(report)
            case TrackList():
                run.tracked_lists.append(report)
            case WriteEnded():
                run.controller.write_ended(run)
            case Fought() if not run.controller.spec.lasts:  # A daemon sets its own pace.
                primary, now = run.controller.primary, self._parts.clock.now
                own = primary.resource.name if primary and primary.resource else ""
                run.controller.fights.note(run.item.key, report, own, now)

    def finish(self, done: Done, *, is_culprit: bool = False, isolate: bool = True) -> bool:
        run = self._end(done.run)
        controller, item, key, now = run.controller, run.item, run.item.key, self._parts.clock.now
        controller.note_outcome(run, done)
        shared_children.note_end(self._wiring, run, done)
        if done.group is not None or done.outcome in ("success", "permanent"):
            item.found_in = done.group and controller.prefix_of(key) + done.group
        controller.stats.outcomes[done.outcome] += 1
        controller.stats.worked.observe(now - run.started)
        controller.history.record(key, run.cause, done.outcome, done.error, now - run.started, now)
        succeeded = done.outcome in NO_FAILURES
        controller.waits.note(key, done, now)
        if is_culprit:
            self._blame.convict(item, now, isolate=isolate)
        else:
            self._blame.survived(item, is_done=succeeded or done.outcome == "permanent")
        if done.outcome in ("crash", "timeout"):
            # It may have been stopped in the middle of a write.
            self._overlay.require_all_lists(run.writer)
            self._note_unknown_write(run)
        controller.failing.for_good.pop(key, None)
        if succeeded or done.outcome == "permanent" or controller.gives_up(run, done):
            self._go_on(run, done, succeeded=succeeded)
        else:
            self._retry(run, done)
        if succeeded and run.failure_of_other:
            controller.wake(key, run.failure_of_other)
        # A key with an object of its own ends when a run finds none. An aggregate's ends here.
        resync = controller.spec.resync
        if (
            resync
            and done.outcome != "paused"
            and (controller.primary or controller.has_object(key))
        ):
            controller.schedule(key, "resync", delay=self._resync_delay(resync), urgent=False)
        self._release(run, succeeded=succeeded)
        return item.failures > 0

    def worker_died(self, death: Death) -> list[int]:
        for lost in map(self.running.__getitem__, death.runs):
            lost.controller.note_death(lost)
        culprits = self._blame.judge(death, {run: self.running[run].item for run in death.runs})
        for run in death.runs:
            if run not in culprits:
                self.abandon(run)
        return culprits

    def abandon(self, run_id: int) -> None:
        run = self._end(run_id)
        self._overlay.require_all_lists(run.writer)
        self._note_unknown_write(run)
        delay = self._blame.delay_before_repeat(run.item)
        run.controller.schedule(run.item.key, "repeated", delay=delay, urgent=run.urgent)
        self._release(run, succeeded=False)

    def _begin(self, item: Item, seat: int) -> float:
        """Start the key's run, if it has anything to do. Returns the work that this took."""
        controller, key = cast(ControllerQueue, item.queue).controller, item.key
        now = self._parts.clock.now
        waited = 0 if item.due is None else now - item.due
        self.count += 1
        run = Running(self.count, controller, item, seat, item.cause, item.urgent, now)
        self._scheduler.begin(item)
        if item.group:
            self._parts.group_writes.begin(item.group, run.writer, now)
        work = controller.work_for(run) if controller.may_run(key) else None
        if work is None:
            self._forget(controller, item)
            return 0
        is_suspected, timeout = self._blame.is_suspected(item), controller.spec.timeout
        message = Run(run.id, controller.name, key, item.failures + 1, work, is_suspected, timeout)
        run.shard = controller.shard_of(key)
        if self.tells_causes:
            message.woken = " ".join(filter(None, run.cause)), waited
        if entry := message.entry:
            run.version = entry.version
            if len(self._wiring.owners) > 1:
                message.shared_kinds = shared_children.shared_kinds(run, entry)
        self.running[run.id] = controller.running[key] = run
        controller.stats.waited.observe(waited)
        self._parts.outbox.append(controller.begin(run, message))
        return self._reading.answer_ahead(run, message)

    def _forget(self, controller: Controller, item: Item) -> None:
        """The key's object is gone, or is another replica's."""
        self._tracker.forget(controller, item.key)
        self._parts.tracked_lists.forget(controller, item.key)
        controller.waits.forget(item.key)
        controller.fights.keys.pop(item.key, None)
        controller.failing.for_good.pop(item.key, None)
        controller.last_reads.pop(item.key, None)
        self._blame.survived(item, is_done=True)
        self._scheduler.finish(item, self._parts.clock.now)

    def _wrote(self, run: Running, report: Wrote) -> None:
        if report.is_own_change:
            self._claim(run, report)
        if run.controller.spec.children_finalizer and report.base == 0:
            report_if_unwatched(run.controller, report)
        if not report.gone and (run.controller, run.item.key) in self._tracker.by_key:
            run.written[report.resource.id, report.entry.key] = report.entry
        if behind := self._overlay.wrote(run.writer, report):
            self._note_unknown_write(run)
            run.controller.warn_once(
                f"behind {report.resource.id}",
                f"The watch of {behind.scope} is too far behind the operator's writes "
                "to remember more of them. Until it catches up, keys that write these "
                "read them from the API server, and their own writes may wake them. "
                "`reconciler status` shows how the watch is doing.",
            )

    def _go_on(self, run: Running, done: Done, *, succeeded: bool) -> None:
        controller, item, key = run.controller, run.item, run.item.key
        controller.failing.retried.pop(key, None)
        if not succeeded and controller.has_object(key):
            controller.failing.for_good[key] = done.error
        item.failures, item.error, item.has_crashed = 0, "", False
        if done.outcome == "requeue":
            controller.stats.delayed_requeues += done.after > 0
            controller.schedule(key, "requeued", delay=done.after, urgent=run.urgent)
        elif done.outcome == "waiting":
            if done.after:
                controller.schedule(key, "requeued", delay=done.after, urgent=run.urgent)
        else:
            controller.go_on_after(run, done)

    def _retry(self, run: Running, done: Done) -> None:
        controller, item = run.controller, run.item
        item.failures, item.error = item.failures + 1, done.error
        controller.failing.retried[item.key] = None
        controller.stats.retries += 1
        delay = max(controller.retry_delay(item), done.after)
        controller.schedule(item.key, "retried", delay=delay, urgent=run.urgent)

    def _note_unknown_write(self, run: Running) -> None:
        if run.item.group:
            self._parts.group_writes.note_unknown_write(run.item.group, self._parts.clock.now)

    def _resync_delay(self, period: float) -> float:
        """Resyncs fall on a beat, so that those which are due close together share a wake-up."""
        now, slack = self._parts.clock.now, period * RESYNC_JITTER
        beat = max(min(slack, LONGEST_BEAT), math.ulp(now + 1))
        earliest = period + (slack - beat) * self._random.random()
        return earliest + -(now + earliest) % beat

    def _claim(self, run: Running, report: Wrote) -> None:
        """Recognise the echo of a write, wherever it has got to by now."""
        origin = report.resource.id, report.entry.version
        run.controller.note_own_write(run, origin)
        if run.deferred.pop(origin, None):
            run.controller.stats.echoes += 1
        for mapper in self._wiring.mappers:
            mapper.claim(
                cluster_prefix(report.resource.cluster) + report.entry.key, origin, run.writer
            )

    def _end(self, run_id: int) -> Running:
        run = self.running.pop(run_id)
        run.controller.end(run)
        return run

    def _release(self, run: Running, *, succeeded: bool) -> None:
        parts, who = self._parts, (run.controller, run.item.key)
        everywhere = parts.declared.namespaces is None and not parts.shards.by_namespace
        if run.tracks or self._tracker.by_key:
            self._tracker.finished(
                who, run.tracks, run.written, succeeded=succeeded, everywhere=everywhere
            )
        if run.tracked_lists or parts.tracked_lists.by_key:
            parts.tracked_lists.finished(
                who, run.tracked_lists, succeeded=succeeded, everywhere=everywhere
            )
        if run.item.group:
            self._parts.group_writes.end(run.item.group, run.writer)
        self._scheduler.finish(run.item, self._parts.clock.now)
