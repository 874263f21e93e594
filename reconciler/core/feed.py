"""The part of the engine's door through which the watches bring their lists and events."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from reconciler.core.cache.store import Store, Writer
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.instructions import Merged
from reconciler.core.pacing.jobs import Job, finish, steps
from reconciler.core.reporting.snapshots import WatchSnapshot
from reconciler.core.watching.sources import Source
from reconciler.objects.entry import Entry
from reconciler.wire import EventType


class Health(NamedTuple):
    """How a watch is doing, as its informer judges it."""

    problem: str | None = None
    refused: bool = False  # The server says no, so waiting for this watch is pointless.
    cut_off: bool = False  # It has failed, and nothing has made its objects current since.
    is_absent: bool = False  # The server does not serve its kind.


class Feed:
    """Each call names a watch by its number. A word from one that has been stopped is ignored."""

    def __init__(self, parts: Parts, wiring: Wiring) -> None:
        self._parts = parts
        self._wiring = wiring
        self._stores = parts.demand.started

    def event(self, watch: int, event: EventType, entry: Entry, now: float) -> None:
        self._parts.clock.now, overlay = now, self._parts.overlay
        if store := self._stores.get(watch):
            store.apply(event, entry, overlay.writer_of(store.resource_id, entry.version))
            if entry.key not in store.entries:
                overlay.removed(store, entry.uid)
            self.bookmark(watch, entry.version)

    @property
    def needs_step(self) -> bool:
        """Whether events have given the engine anything to do. Most echoes do not."""
        parts = self._parts
        is_asked = parts.scheduler.has_news or parts.clock.has_new_alarm or parts.jobs.waiting
        return bool(
            is_asked or parts.outbox or parts.demand.opened_or_closed or self._wiring.starting
        )

    def bookmark(self, watch: int, version: int) -> None:
        if store := self._stores.get(watch):
            store.position = version
            self._parts.overlay.advanced(store)

    def kept_of(self, watch: int, page: list[Entry]) -> dict[str, Entry]:
        """The part of a page to give to `listed`. What is unchanged costs no more memory."""
        store = self._stores.get(watch)
        kept = [store.reuse(entry) for entry in page if store.scope.keeps(entry)] if store else []
        return {entry.key: entry for entry in kept}

    def compress(self, watch: int, page: Sequence[Entry], fetched: int) -> Job[None]:
        """The steps that shrink a kept page. Its list has brought `fetched` objects so far."""
        if store := self._stores.get(watch):
            yield from self._parts.compression.pack_page(store, page, fetched)

    def listed(self, watch: int, entries: dict[str, Entry], version: int, now: float) -> None:
        """Merge in a whole list. Send nothing more of this watch until `Merged` comes."""
        self._parts.clock.now = now
        if store := self._stores.get(watch):
            self._parts.jobs.begin(self._merge_while_open(store, entries, version))

    def merge(self, watch: int, entries: dict[str, Entry], version: int) -> Job[None]:
        """The steps of `listed`, for a caller that takes them itself. The watch must be running."""
        parts, store = self._parts, self._stores[watch]
        # The versions that keys have seen in a member's predecessor mean nothing in this one.
        is_successor = not store.synced and store.scope.resource.cluster in parts.replaced_members
        yield from store.replace(entries, version)
        parts.jobs.begin(self._wake_for_unseen(store, parts.overlay.who_saw_more_than(store)))
        rewound = is_successor or 0 <= version < store.position
        store.position = version
        parts.overlay.listed(store, rewound=rewound)
        if rewound:
            parts.tracker.rewind(store)
        for subscriber in store.subscribers:
            subscriber.listed(store)
        store.was_missing = False

    def holds_exactly(self, watch: int, page: list[Entry]) -> bool:
        listed = {key: entry.version for key, entry in self.kept_of(watch, page).items()}
        store = self._stores.get(watch)
        if not store or len(listed) != len(store.entries):
            return False
        return all(listed.get(key) == entry.version for key, entry in store.entries.items())

    def has_event_handler(self, watch: int) -> bool:
        """Whether an object matters that has come and gone, and so is in no list."""
        store, every = self._stores.get(watch), self._wiring.controllers.values()
        return store is not None and any(one.backlog and one.is_woken_by(store) for one in every)

    def skip_to(self, watch: int, page: list[Entry], version: int, now: float) -> bool:
        """If nothing has changed from the cache to this short list, take on its version."""
        if not self.holds_exactly(watch, page):
            return False
        store = self._stores[watch]
        self._parts.clock.now = now
        finish(self.merge(watch, dict(store.entries), version))
        return True

    def set_health(self, watch: int, health: Health) -> None:
        if store := self._stores.get(watch):
            if store.cut_off and not health.cut_off:
                store.pause_ends = None
            store.problem, store.refused, store.cut_off, store.is_absent = health
            store.was_missing |= (health.refused and not store.synced) or health.is_absent

    def is_optional(self, watch: int) -> bool:
        """Whether this watch is declared, and only as optional."""
        store = self._stores.get(watch)
        specs = [one.spec for one in store.subscribers if isinstance(one, Source)] if store else []
        return bool(specs) and all(spec.optional for spec in specs)

    def throttled(self, watch: int, now: float) -> None:
        """The server asks for fewer requests, and runs would now read this kind live."""
        self._parts.clock.now = now
        if store := self._stores.get(watch):
            self._wiring.throttled(store)

    def schema_may_have_changed(self, watch: int) -> None:
        if store := self._stores.get(watch):
            store.forget_writes()

    def clear(self, watch: int) -> None:
        """Serve nothing of this watch until its next list."""
        if store := self._stores.get(watch):
            store.clear()

    def snapshot(self, watch: int) -> WatchSnapshot:
        if store := self._stores.get(watch):
            return WatchSnapshot(len(store.entries), store.position, store.synced, store.settling)
        return WatchSnapshot(0, -math.inf, synced=False, settling=False)

    def _merge_while_open(self, store: Store, entries: dict[str, Entry], version: int) -> Job[None]:
        for _ in self.merge(store.number, entries, version):
            yield
            if not store.subscribers:
                return
        self._parts.outbox.append(Merged(store.number))

    def _wake_for_unseen(self, store: Store, writers: list[Writer]) -> Job[None]:
        """What came and went between two lists shows in neither, yet these keys have seen it."""
        for step in steps(writers):
            for name, key in step:
                one = self._wiring.controllers.get(name)
                if one and not one.backlog and one.is_woken_by(store):
                    one.wake(key, ("relisted", store.resource_id, ""))
            yield
