"""`@app.events`: a key is an object, and it stays queued until each of its events has had a run."""

from reconciler.core.cache.store import Change
from reconciler.core.controllers.backlog import Backlog
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.instructions import LogLine
from reconciler.core.pacing.jobs import Job, finish
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.declared import ControllerSpec
from reconciler.objects.entry import Entry
from reconciler.wire import Done
from reconciler.wire.work import Delivery, Work


class EventsController(Controller):
    """Delivers each object's changes in order, each until it succeeds or is given up."""

    backlog: Backlog

    def __init__(self, spec: ControllerSpec, parts: Parts) -> None:
        super().__init__(spec, parts)
        self.backlog = Backlog()
        # The shards that came while a store was cleared, by its number and its count of clears.
        self._came_while_cleared: dict[tuple[int, int], frozenset[int]] = {}

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        backlog, key, now = self.backlog, change.key, self._parts.clock.now
        if not self.serves(key) or (change.forgotten and self._is_old_news(source, key)):
            return
        collapsed = backlog.collapsed
        backlog.overflow_reported &= backlog.size > backlog.limit / 2
        if backlog.append(change):
            self._request(key, cause, now, not change.initial)
        elif not change.initial and (item := self.queue.items.get(key)) and item.waiting_in:
            self._request(key, cause, now, True)
        if backlog.collapsed > collapsed and not backlog.overflow_reported:
            backlog.overflow_reported = True
            text = (
                f"Controller {self.name} is more than {backlog.limit >> 20} MiB of events "
                "behind, so it gets only the net change of each object until it catches up."
            )
            self._parts.outbox.append(LogLine(text))

    def work_for(self, run: Running) -> Work | None:
        change = run.change = self.backlog.begin(run.item.key)
        return Delivery(change.entry, change.old, change.type, change.initial) if change else None

    def grouped_state(self, key: str) -> Entry | None:
        change = self.backlog.first(key)
        return change.entry if change else None

    def replay(self, shards: frozenset[int] | None = None) -> None:
        finish(self.backlog.sweep(lambda key: self.shard_of(key) in (shards or ())))
        stores = self.primary.stores.values() if self.primary else ()
        self._came_while_cleared = {
            at: self._came_while_cleared.get(at, frozenset()) | (shards or frozenset())
            for at in ((store.number, store.clears) for store in stores if not store.synced)
        }
        super().replay(shards)

    def _is_old_news(self, source: Source, key: str) -> bool:
        """The key was another replica's, whose handler may have seen far newer states."""
        store = source.store_for(key)
        shards = self._came_while_cleared.get((store.number, store.clears), ()) if store else ()
        return self.shard_of(key) in shards

    def tidy(self) -> Job[None]:
        yield from self.backlog.sweep()
        yield from super().tidy()

    def shards_lost(self) -> None:
        self.backlog.keep_only(self.serves)

    def kind_came_or_went(self) -> None:
        pass  # Only an event runs a key.

    def reloaded(self) -> None:
        pass  # No event is delivered twice.

    def gives_up(self, run: Running, done: Done) -> bool:
        item, retries = run.item, self.spec.retries
        if retries is None:
            return False
        if done.outcome == "crash" and not item.has_crashed:
            item.has_crashed = True  # It may have come from outside, and must not cost an event.
            return False
        if item.failures < retries:
            return False
        text = f"gave up on an event of {item.key} after {item.failures + 1} attempts"
        self._parts.outbox.append(LogLine(f"Controller {self.name} {text}."))
        return True

    def go_on_after(self, run: Running, done: Done) -> None:
        key = run.item.key
        if self.backlog.first(key) is run.change and self.backlog.pop(key):
            self.schedule(key, "next event")
