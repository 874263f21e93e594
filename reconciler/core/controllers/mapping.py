"""A `to=` function: a hidden events controller, whose runs return keys for another to wake."""

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Writer
from reconciler.core.controllers.aggregate import AggregateController
from reconciler.core.controllers.backlog import MappingBacklog
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.events import EventsController
from reconciler.core.controllers.members import has_left
from reconciler.core.controllers.parts import Parts
from reconciler.core.instructions import LogLine, StartRun
from reconciler.core.pacing.jobs import STEP, Job, steps
from reconciler.core.pacing.shrinking import shrink
from reconciler.core.scheduling.placement import NO_SHARD
from reconciler.core.scheduling.queue import Gate, Item, backoff
from reconciler.core.watching.sources import Source
from reconciler.declared import ControllerSpec
from reconciler.objects.resource import object_key, split_key
from reconciler.wire import Done, Run
from reconciler.wire.work import Mapping, Work

# Before each of the last attempts for an object that has left. No edit can mend it any more, but
# the failure may be a passing one, and the keys should hear of the deletion.
LAST_DELAYS = (0.5, 1, 2, 4, 8)
# A function can return keys faster than they are woken. It pauses while this many results wait.
MAX_WAITING_RESULTS = 8


class MappingController(EventsController):
    """Its keys are the watched objects. What its runs return wakes keys of its target."""

    backlog: MappingBacklog

    def __init__(self, target: Controller, source: Source, number: int, parts: Parts) -> None:
        super().__init__(ControllerSpec(name=f"{target.name}/to-{number}", mode="events"), parts)
        self.backlog = MappingBacklog()
        self.source = source
        self._target = target
        self._number = number
        self.last_attempts: dict[str, int] = {}  # For each failing object that has left.
        self._waiting_results = 0
        self.start()

    def work_for(self, run: Running) -> Work | None:
        change = run.change = self.backlog.begin(run.item.key)
        return Mapping(change.entry, change.old, self._number) if change else None

    def begin(self, run: Running, message: Run) -> StartRun:
        message.controller = self._target.name  # The worker finds the function there.
        return StartRun(message, run.seat, run.started, message.timeout, self.source.spec)

    def note_outcome(self, run: Running, done: Done) -> None:
        pass  # An object is seldom mapped twice, so its reads are not worth remembering.

    def shard_of(self, key: str) -> int:
        return NO_SHARD

    def serves(self, key: str) -> bool:
        return bool(self._parts.shards.served)  # Any object may map to one of our keys.

    def may_run(self, key: str) -> bool:
        return True  # It only reads, and a change left in the backlog would block the later ones.

    def has_object(self, key: str) -> bool:
        return self.source.entry(key) is not None

    def retry_delay(self, item: Item) -> float:
        if self.backlog.set_aside(item.key):
            return 0
        attempts = self.last_attempts.pop(item.key, 0)
        if not has_left(self.source, item.key):
            return backoff(item.failures, *self._target.spec.backoff or ())
        self.last_attempts[item.key] = attempts + 1
        return LAST_DELAYS[min(attempts, len(LAST_DELAYS) - 1)]

    def gives_up(self, run: Running, done: Done) -> bool:
        key = run.item.key
        is_spent = self.last_attempts.get(key, 0) >= len(LAST_DELAYS)
        if not (is_spent and has_left(self.source, key)) or key in self.backlog.changes:
            return False
        self.backlog.drop_failed(key)
        text = (
            f"Controller {self._target.name} gave up on {self.source.spec.kind_name} {key}, which "
            f"is gone and on which its to= function still fails: {done.error.rstrip('.')}. Keys "
            "that depend on it may have missed that. Mend the function, and run "
            f"`reconciler trigger {self._target.name}`."
        )
        self._parts.outbox.append(LogLine(text))
        return True

    def go_on_after(self, run: Running, done: Done) -> None:
        change, target, key = run.change, self._target, run.item.key
        assert change is not None
        kind, namespace = target.primary and target.primary.resource, split_key(change.entry.key)[0]
        if kind and kind.namespaced and namespace:  # A name alone is one in the same namespace.
            done.keys = [one if "/" in one else object_key(namespace, one) for one in done.keys]
        is_known = done.outcome == "success" or not self.has_object(key)
        if is_known and isinstance(target, AggregateController):
            former = set(done.former_keys)
            target.note_member(self.source, change, [one for one in done.keys if one not in former])
        self._parts.jobs.begin(self._wake_each(done.keys, change))
        super().go_on_after(run, done)
        if self.backlog.first(key) is None:
            self.last_attempts.pop(key, None)

    def tidy(self) -> Job[None]:
        """An object that left without an event must not sit out a long backoff either."""
        for step in steps(list(self.backlog.failed)):
            for key in step:
                is_waiting = key in self.backlog.failed and key not in self.last_attempts
                if is_waiting and has_left(self.source, key):
                    self.schedule(key, "retried", urgent=False)
            yield
        shrink(self.last_attempts, self.backlog.failed)
        yield from super().tidy()

    def _wake_each(self, keys: list[str], change: Change) -> Job[None]:
        source = self.source
        assert source.resource is not None
        cause = (change.type.lower(), change.prefix + source.resource.name, change.entry.key)
        origin, urgent = source.origin_of(change), not change.initial
        prefix = self._target.prefix_for(change)
        self._count_waiting_results(+1)
        for count, key in enumerate(keys, 1):
            self._target.wake(
                prefix + key, cause, urgent=urgent, origin=origin, writer=change.writer
            )
            if count % STEP == 0:
                yield
        self._count_waiting_results(-1)

    def _count_waiting_results(self, change: int) -> None:
        self._waiting_results += change
        self.queue.set_gate(Gate.WAKING, is_shut=self._waiting_results >= MAX_WAITING_RESULTS)

    def claim(self, key: str, origin: Origin, writer: Writer) -> None:
        """An event that waits to be mapped has turned out to be the echo of this key's write."""
        for change in self.backlog.changes.get(key, ()):
            if self.source.origin_of(change) == origin:
                change.writer = writer
