"""Which cached objects are compressed, and when.

Only those of a kind that takes much memory. What a list brings is compressed at once, before the
next page comes. What an event brings waits until it has gone quiet, so a burst pays nothing.
"""

from collections.abc import Sequence

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.store import Store
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.objects.entry import Entry
from reconciler.objects.packing import SAMPLES, Packer

SMALL_KIND_BYTES = 4 * 2**20
# A list is sorted by name, so the objects of one page resemble each other most.
LEAST_FOR_OWN_DICTIONARY = 400
WORK_OF_PACKING = 4  # As many as this look at an object in the time that it takes.


class Compression:
    """Keeps one dictionary for each large kind, and packs that kind's entries with it."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.packers: dict[str, Packer] = {}  # By the resource's id.
        # Each store's latest change at the last two sweeps.
        self._marks: dict[Store, tuple[float, float]] = {}

    def pack_page(self, store: Store, page: Sequence[Entry], fetched: int) -> Job[None]:
        """`fetched` counts the objects of this list so far, which are not in the store yet."""
        page = [entry for entry in page if not entry.is_packed]
        if len(page) >= LEAST_FOR_OWN_DICTIONARY:
            self.packers.pop(store.resource_id, None)
        if packer := self._packer_for(store, page, fetched):
            pace = Pace()
            for entry in page:
                entry.pack(packer)
                if pace.is_due_after(entry, WORK_OF_PACKING):
                    yield

    def sweep(self) -> Job[None]:
        """Compress what has not changed since the last sweep."""
        stores, pace = list(self._cache.stores.values()), Pace()
        watched = {store.resource_id for store in stores}
        self.packers = {name: one for name, one in self.packers.items() if name in watched}
        earlier, self._marks = self._marks, {}
        for store in stores:
            done_until, quiet_until = earlier.get(store, (-1, -1))
            self._marks[store] = quiet_until, store.changed_at
            if done_until != quiet_until:
                yield from self._pack_until(store, quiet_until, pace)
            if pace.is_due():
                yield

    def _pack_until(self, store: Store, version: float, pace: Pace) -> Job[None]:
        entries = list(store.entries.values())
        if packer := self._packer_for(store, entries, 0):
            for entry in entries:
                if entry.is_packed or entry.version > version:
                    is_due = pace.is_due(0.02)
                else:
                    entry.pack(packer)
                    is_due = pace.is_due_after(entry, WORK_OF_PACKING)
                if is_due:
                    yield
        elif pace.is_due(len(self._cache.stores_of(store.scope.resource)) / 100):
            yield

    def _packer_for(self, store: Store, entries: Sequence[Entry], fetched: int) -> Packer | None:
        resource = store.scope.resource
        if resource.id not in self.packers and entries:
            samples = entries[:: max(len(entries) // SAMPLES, 1)][:SAMPLES]
            count = fetched + sum(len(one.entries) for one in self._cache.stores_of(resource))
            if count * sum(one.size for one in samples) / len(samples) > SMALL_KIND_BYTES:
                self.packers[resource.id] = Packer([one.as_sample() for one in samples])
        return self.packers.get(resource.id)
