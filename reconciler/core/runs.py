"""The life of a run: what it is given, what it reports, and what its end means for its key."""

import random
from typing import cast

from reconciler.core.backlog import MappingBacklog
from reconciler.core.cache.overlay import Writes
from reconciler.core.controller import Controller, ControllerQueue, Running
from reconciler.core.jobs import STEP
from reconciler.core.queue import CULPRITS, SUSPECTS, backoff
from reconciler.core.tracking import Tracker
from reconciler.core.triggers import Triggers
from reconciler.core.wiring import Wiring
from reconciler.objects.entry import Entry
from reconciler.objects.selectors import labels_match
from reconciler.wire import Done, Doubt, Missed, Report, Run, Saw, Track, Wrote

RESYNC_JITTER = 0.1


class Runs:
    def __init__(
        self, wiring: Wiring, triggers: Triggers, writes: Writes, tracker: Tracker, seed: int
    ) -> None:
        self.running: dict[int, Running] = {}
        self.unfinished = False  # The last `start` stopped early, to let other work in.
        self._wiring = wiring
        self._triggers = triggers
        self._scheduler = triggers.scheduler
        self._writes = writes
        self._tracker = tracker
        self._random = random.Random(seed)
        self._count = 0

    def start(self) -> list[tuple[Running, Run]]:
        """Fill the free slots."""
        started: list[tuple[Running, Run]] = []
        now = self._triggers.now
        self.unfinished = False
        for _ in range(STEP):
            item = self._scheduler.start_next()
            if item is None:
                return started
            controller = cast(ControllerQueue, item.queue).controller
            due, urgent = now if item.due is None else item.due, item.urgent
            self._scheduler.begin(item)
            self._count += 1
            message = Run(self._count, controller.name, item.key, item.failures + 1)
            if not self._equip(controller, message):
                self._tracker.forget(controller, item.key)
                controller.failed_for_good.pop(item.key, None)
                self._scheduler.finish(item, now)
                continue
            assert item.running_in is not None
            shard = item.running_in.shard.number
            run = Running(message.id, controller, item, shard, item.cause, urgent, now)
            run.change = controller.backlog.begin(item.key) if controller.backlog else None
            self.running[run.id] = controller.running[item.key] = run
            controller.stats.waited.observe(now - due)
            started.append((run, message))
        self.unfinished = True
        return started

    def report(self, report: Report) -> None:
        run = self.running[report.run]
        match report:
            case Wrote():
                if report.is_own_change:
                    self._claim(run, report)
                self._tracker.wrote(run, report)
                self._check_labels(run, report)
                self._writes.wrote(run.writer, report)
            case Saw():
                self._writes.saw(run.writer, report)
            case Missed():
                self._writes.missed(run.writer, report)
            case Doubt():
                self._writes.doubt(run.writer, report.resource)
            case Track():
                run.tracks.append(report)

    def finish(self, done: Done) -> None:
        run = self._end(done.run)
        controller, item, now = run.controller, run.item, self._triggers.now
        stats = controller.stats
        stats.record(item.key, run.cause, done.outcome, done.error, now - run.started, now)
        succeeded = done.outcome in ("success", "requeue")
        if succeeded or item.apart == SUSPECTS:
            item.apart = None
        if done.outcome in ("crash", "timeout"):
            # It may have been stopped in the middle of a write.
            self._writes.doubt_everything(run.writer)

        controller.failed_for_good.pop(item.key, None)
        if succeeded or done.outcome == "permanent" or self._gives_up(run, done):
            if not succeeded and controller.has_object(item.key):
                controller.failed_for_good[item.key] = done.error
            item.failures, item.error, item.has_crashed = 0, "", False
            if done.outcome == "requeue":
                stats.delayed_requeues += done.after > 0
                self._again(run, "requeued", done.after)
            elif controller.backlog:
                self._pass_on(run, done.keys)
        else:
            item.failures, item.error = item.failures + 1, done.error
            stats.retries += 1
            backlog = controller.backlog
            untried = isinstance(backlog, MappingBacklog) and backlog.set_aside(item.key)
            self._again(run, "retried", 0 if untried else backoff(item.failures))
        if resync := controller.spec.resync:
            delay = resync * (1 + RESYNC_JITTER * self._random.random())
            self._again(run, "resync", delay, urgent=False)
        self._release(run, succeeded=succeeded)

    def abandon(self, run_id: int, *, suspect: bool = False) -> None:
        """Its process is gone through no known fault of this run: repeat it without penalty."""
        run = self._end(run_id)
        self._writes.doubt_everything(run.writer)
        if suspect and run.item.apart is None:
            run.item.apart = SUSPECTS
        self._again(run, "repeated", 0)
        self._release(run, succeeded=False)

    def charge(self, done: Done) -> None:
        """Its process is gone, and this run is to blame."""
        self.running[done.run].item.apart = CULPRITS
        self.finish(done)

    def _equip(self, controller: Controller, message: Run) -> bool:
        """Put the key's object or event in the message. False if there is nothing to run."""
        key, source = message.key, controller.maps_for
        if not (source or self._triggers.owns(key)):
            return False
        if controller.backlog:
            change = controller.backlog.first(key)
            if change is None:
                return False
            message.entry, message.old = change.entry, change.old
            message.event, message.initial = change.type, change.initial
            if source:
                message.controller = source.controller.name
                message.mapper = int(source.spec.argument)
            return True
        if controller.primary is None:
            return True
        store = controller.primary.store_for(key)
        if store is None:
            return False
        view = self._writes.view((controller.name, key))
        entry = view.lookup(store, key)
        scope = store.scope
        if entry and scope.filtered and entry is not store.entries.get(key):
            # Our own write may have taken it out of the selectors.
            entry = entry if labels_match(scope.labels, entry.labels()) else None
        if entry is None:
            message.entry, message.live = _awaiting_cleanup(controller, key), True
        else:
            is_current = store.follows and store.position >= view.floor(scope.resource)
            message.entry, message.live = entry, not is_current
        return message.entry is not None

    def _claim(self, run: Running, report: Wrote) -> None:
        """Recognise the echo of a write, wherever it has got to by now."""
        name, entry = report.resource.name, report.entry
        run.own.add((name, entry.version))
        if run.held.pop((name, entry.version), None):
            run.controller.stats.echoes += 1
        for source in self._wiring.mappers:
            assert source.mapper is not None and source.mapper.backlog is not None
            for change in source.mapper.backlog.changes.get(entry.key, ()):
                if source.origin_of(change) == (name, entry.version):
                    change.writer = run.writer

    def _check_labels(self, run: Running, report: Wrote) -> None:
        """A child that `owns` does not select is lost to its owner."""
        owning = run.controller.owning(report.resource)
        if report.gone or not owning or not all(source.spec.labels for source in owning):
            return
        entry, selectors = report.entry, [source.spec.labels for source in owning]
        if any(labels_match(selector, entry.labels()) for selector in selectors):
            return
        if run.item.key in owning[0].keys_of(entry):
            self._triggers.warn_once(
                (run.controller.name, report.resource.name),
                f"Controller {run.controller.name} wrote its child {report.resource.kind} "
                f"{entry.key} without the labels that owns= selects: {' or '.join(selectors)}. "
                "Its changes wake nothing, and ctx.children may leave it out. Add those labels.",
            )

    def _gives_up(self, run: Running, done: Done) -> bool:
        retries = run.controller.spec.retries
        if retries is None:
            return False
        if done.outcome == "crash" and not run.item.has_crashed:
            run.item.has_crashed = (
                True  # It may have come from outside, and must not cost an event.
            )
            return False
        if run.item.failures < retries:
            return False
        self._triggers.warnings.append(
            f"Controller {run.controller.name} gave up on an event of {run.item.key} "
            f"after {run.item.failures + 1} attempts."
        )
        return True

    def _pass_on(self, run: Running, mapped_keys: list[str]) -> None:
        """An event is done with: wake what it mapped to, and go on to the object's next."""
        controller, change = run.controller, run.change
        assert controller.backlog is not None and change is not None
        if source := controller.maps_for:
            assert source.resource is not None
            for key in mapped_keys:
                self._triggers.wake(
                    source.controller,
                    key,
                    (change.type.lower(), source.resource.name, change.entry.key),
                    urgent=not change.initial,
                    origin=source.origin_of(change),
                    writer=change.writer,
                )
        key = run.item.key
        if controller.backlog.first(key) is change and controller.backlog.pop(key):
            self._again(run, "next event", 0, urgent=True)

    def _again(self, run: Running, why: str, delay: float, *, urgent: bool | None = None) -> None:
        now, item = self._triggers.now, run.item
        urgent = run.urgent if urgent is None else urgent
        cause = (why, "", "")
        self._scheduler.request(item.queue, item.key, cause, at=now + delay, now=now, urgent=urgent)

    def _end(self, run_id: int) -> Running:
        run = self.running.pop(run_id)
        del run.controller.running[run.item.key]
        self._triggers.release_held(run)
        return run

    def _release(self, run: Running, *, succeeded: bool) -> None:
        if run.tracks or self._tracker.by_owner:
            everywhere = self._wiring.namespaces is None
            self._tracker.finished(run, succeeded=succeeded, everywhere=everywhere)
        self._scheduler.finish(run.item, self._triggers.now)


def _awaiting_cleanup(controller: Controller, key: str) -> Entry | None:
    """The metadata of an object outside the selectors that is being deleted with our finalizer."""
    for spec, source in controller.sources.items():
        if spec.route == "finalizer" and (store := source.store_for(key)):
            entry = store.entries.get(key)
            return entry if entry and entry.deleting else None
    return None
