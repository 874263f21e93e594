"""Read your writes: what each key has written or read live, until the watches catch up with it.

The rule: a key never reads a state that is older than one which it has written or read.
Three means keep it, and each costs more than the one before.

1. A *pending write* is served to its key in place of the cached object, until every store
   that may hold the object has reached its version. For a deletion it is a tombstone, which
   lasts until that UID has left those stores.
2. A *minimum version* comes from a live read. A store below it does not answer this key.
3. When we cannot tell which version to wait for, as after a crash or a write that got no
   answer, the key *needs a list*: it reads that kind live, until a list gives a minimum version.

Pending writes are bounded. Past the bound, a write is kept by the second or the third means.
"""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.store import Store, Writer
from reconciler.core.pacing.shrinking import shrink
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key
from reconciler.wire import Missed, Saw, Wrote

Origin = tuple[str, int]  # A resource's id and a version: one change in one cluster.

MAX_AWAITED = 50_000  # Pending writes, counted once for each store that lacks them.
ALWAYS_AWAITED = 100  # For each store, so that one stalled watch does not cost the others theirs.


@dataclass(slots=True, eq=False)
class PendingWrite:
    writer: Writer
    resource: ResourceType
    entry: Entry
    gone: bool
    is_sole_change: bool  # Its echo holds nobody else's change.
    lagging: int = 0  # Stores that do not show it yet.


@dataclass(slots=True, eq=False)
class KeyView:
    """How one key's picture of the cluster is newer than the cache."""

    # By resource, then key.
    written: dict[str, dict[str, PendingWrite]] = field(default_factory=dict)
    # By resource, the position that a store must reach before it may answer this key.
    min_versions: dict[str, float] = field(default_factory=dict)
    # By resource. A minimum version must still hold when this is dropped, so they are separate.
    list_needed: dict[str, bool] = field(default_factory=dict)
    rest_need_list: bool = False  # For the resources that `list_needed` does not name.

    def min_version(self, resource: ResourceType) -> float:
        known = self.min_versions.get(resource.id, -math.inf)
        return math.inf if self.needs_list(resource) else known

    def is_ahead_of(self, store: Store) -> bool:
        """Whether this key knows too much for the store to answer it."""
        return self is not _PLAIN_VIEW and store.position < self.min_version(store.scope.resource)

    def needs_list(self, resource: ResourceType) -> bool:
        return self.list_needed.get(resource.id, self.rest_need_list)

    def require_version(self, resource: ResourceType, version: int) -> None:
        name = resource.id
        self.min_versions[name] = max(self.min_versions.get(name, version), version)

    def lookup(self, store: Store, key: str) -> Entry | None:
        """The store's entry, or what this key wrote if that is newer."""
        cached = store.entries.get(key)
        if not self.written:
            return cached
        written = self.written.get(store.resource_id, {}).get(key)
        if written is None:
            return cached
        ours = written.entry
        if written.gone:
            replaced = cached and cached.uid != ours.uid and cached.version > ours.version
            return cached if replaced else None
        if ours.version <= store.position or (cached and cached.version >= ours.version):
            return cached
        return ours


_PLAIN_VIEW = KeyView()


class Overlay:
    """The view of each key that knows more than the cache, and the echoes that are yet to come."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.views: dict[Writer, KeyView] = {}
        self._echoes: dict[Origin, Writer] = {}  # Writes whose event must not wake their writer.
        self._awaited: dict[Store, list[tuple[int, int, PendingWrite]]] = {}  # Heaps by version.
        # Deleted, yet cached, by UID.
        self._tombstones: dict[Store, dict[str, list[PendingWrite]]] = {}
        self._count = 0
        self._sizes: Counter[Store] = Counter()  # Its writes in `_awaited` and `_tombstones`.
        self.pending = 0  # Their sum.
        self._unkept: dict[Store, int] = {}  # The latest version that the bound kept out.

    def view(self, writer: Writer) -> KeyView:
        return self.views.get(writer, _PLAIN_VIEW)

    def writer_of(self, resource_id: str, version: int) -> Writer | None:
        return self._echoes.get((resource_id, version)) if self._echoes else None

    def wrote(self, writer: Writer, report: Wrote) -> Store | None:
        """Returns the store that is too far behind for one more pending write, if there is one."""
        resource, entry = report.resource, report.entry
        stores = self._cache.stores_in(resource, split_key(entry.key)[0])
        full = self.pending >= MAX_AWAITED and [
            store for store in stores if self._sizes[store] >= ALWAYS_AWAITED and not store.refused
        ]
        if not full:
            self._keep(writer, report, stores)
            return None
        if report.gone or entry.version < 0:
            self.require_list(writer, resource)
        else:
            self._view_to_change(writer).require_version(resource, entry.version)
        for store in stores:
            self._unkept[store] = max(self._unkept.get(store, 0), entry.version)
        return full[0]

    def _keep(self, writer: Writer, report: Wrote, stores: list[Store]) -> None:
        resource, entry = report.resource, report.entry
        if not stores:
            return
        if entry.version < 0:
            self.require_list(writer, resource)
            return
        view = self._view_to_change(writer)
        if any(one.refused or one.scope.resource.version != resource.version for one in stores):
            if report.gone:
                self.require_list(writer, resource)
                return
            view.require_version(resource, entry.version)
            # A refused watch may never catch up, and writes must not pile up behind it.
            stores = [store for store in stores if not store.refused]
            if not stores:
                return
        by_key = view.written.setdefault(resource.id, {})
        earlier = by_key.get(entry.key)
        if report.gone and earlier and earlier.entry.uid == entry.uid:
            # A deletion knows only the version that its caller held, which may be older.
            entry.version = max(entry.version, earlier.entry.version)
        written = PendingWrite(
            writer, resource, entry, report.gone, report.is_own_change, len(stores)
        )
        # Concurrent writes of one async run may be reported out of order.
        if earlier is None or _supersedes(written, earlier):
            by_key[entry.key] = written
            if earlier:  # It is never served again, yet a quiet watch may await it for a minute.
                earlier.entry = earlier.entry.identity_only()
        if written.is_sole_change:
            self._echoes[resource.id, entry.version] = writer
        for store in stores:
            self._count += 1
            self.pending += 1
            self._sizes[store] += 1
            heap = self._awaited.setdefault(store, [])
            heapq.heappush(heap, (entry.version, self._count, written))
            self.advanced(store)

    def saw(self, writer: Writer, report: Saw) -> None:
        resource, listed = report.resource, report.list_version
        if not self._cache.watches(resource):
            return
        view = self._view_to_change(writer)
        if report.version < 0:
            view.list_needed[resource.id] = True
        elif view.needs_list(resource) and listed is not None and listed >= 0:
            view.min_versions[resource.id], view.list_needed[resource.id] = listed, False
        else:
            view.require_version(resource, report.version)

    def missed(self, writer: Writer, report: Missed) -> None:
        """The cache must not bring back an object that this key has seen to be gone."""
        stores = self._cache.stores_in(report.resource, split_key(report.key)[0])
        # A write that was not kept may have made the object, which a store would yet come to show.
        may_come = any(
            store.position < self._unkept.get(store, -math.inf) and not store.refused
            for store in stores
        )
        if may_come or any(self.view(writer).lookup(store, report.key) for store in stores):
            self.require_list(writer, report.resource)

    def require_list(self, writer: Writer, resource: ResourceType) -> None:
        if self._cache.watches(resource):
            self._view_to_change(writer).list_needed[resource.id] = True

    def require_writes_of(self, writer: Writer, reader: Writer) -> None:
        for by_key in self.view(writer).written.values():
            for written in by_key.values():
                if written.gone:
                    self.require_list(reader, written.resource)
                else:
                    self._view_to_change(reader).require_version(
                        written.resource, written.entry.version
                    )

    def require_all_lists(self, writer: Writer) -> None:
        """A run died, and may have written anything without telling."""
        view = self._view_to_change(writer)
        view.list_needed, view.rest_need_list = {}, True

    def who_saw_more_than(self, store: Store) -> list[Writer]:
        """The keys that may know of an object which this store has not held."""
        name = store.resource_id
        writers = [
            writer
            for writer, view in self.views.items()
            if view.min_versions.get(name, -math.inf) > store.position
        ]
        for _, _, written in self._awaited.get(store, ()):
            if not written.gone and written.entry.key not in store.entries:
                writers.append(written.writer)
        return writers

    def advanced(self, store: Store) -> None:
        heap = self._awaited.get(store)
        while heap and heap[0][0] <= store.position:
            written = heapq.heappop(heap)[2]
            ours, cached = written.entry, store.entries.get(written.entry.key)
            if cached and written.gone and cached.uid == ours.uid:
                self._tombstones.setdefault(store, {}).setdefault(ours.uid, []).append(written)
                continue
            if cached and cached.version == ours.version and ours.applied:
                cached.note_applied(ours.applied)
            self._caught_up(store, written)

    def removed(self, store: Store, uid: str) -> None:
        for written in self._tombstones.get(store, {}).pop(uid, ()):
            self._caught_up(store, written)

    def listed(self, store: Store, *, rewound: bool) -> None:
        if rewound:
            self._forget_versions(store)
        for uid, tombstones in list(self._tombstones.get(store, {}).items()):
            cached = store.entries.get(tombstones[0].entry.key)
            if cached is None or cached.uid != uid:
                self.removed(store, uid)
        self.advanced(store)

    def drop_closed_stores(self) -> None:
        for store in [one for one in (*self._awaited, *self._unkept) if not one.subscribers]:
            self._release(store)

    def shrink(self) -> None:
        shrink(self.views, self._echoes, *self._tombstones.values())

    def retire(self, writer: Writer, lowest_positions: dict[str, float], *, gone: bool) -> None:
        """Drop minimum versions that all stores have passed. A key that is gone needs no list."""
        view = self.views.get(writer)
        if view is None:
            return
        if gone:
            view.list_needed, view.rest_need_list = {}, False
        elif not view.rest_need_list:
            view.list_needed = {name: True for name, needed in view.list_needed.items() if needed}
        view.min_versions = {
            name: version
            for name, version in view.min_versions.items()
            if version > lowest_positions.get(name, math.inf)
        }
        self._drop_if_plain(writer, view)

    def check_invariants(self) -> None:
        tombstones = (len(some) for by_uid in self._tombstones.values() for some in by_uid.values())
        kept = sum(map(len, self._awaited.values())) + sum(tombstones)
        assert len(self._echoes) <= kept == self.pending == self._sizes.total()

    def _forget_versions(self, store: Store) -> None:
        """The server went back in time, so the versions that we hold will never be reached."""
        self._release(store)
        name = store.resource_id
        for view in self.views.values():
            if view.min_versions.pop(name, None) is not None:
                view.list_needed[name] = True

    def _release(self, store: Store) -> None:
        for _, _, written in self._awaited.pop(store, ()):
            self._caught_up(store, written)
        for tombstones in self._tombstones.pop(store, {}).values():
            for written in tombstones:
                self._caught_up(store, written)
        self._sizes.pop(store, None)
        self._unkept.pop(store, None)

    def _caught_up(self, store: Store, written: PendingWrite) -> None:
        self.pending -= 1
        self._sizes[store] -= 1
        written.lagging -= 1
        if written.lagging:
            return
        name, key = written.resource.id, written.entry.key
        if written.is_sole_change:
            self._echoes.pop((name, written.entry.version), None)
        view = self.views.get(written.writer)
        if view and view.written.get(name, {}).get(key) is written:
            del view.written[name][key]
            if not view.written[name]:
                del view.written[name]
            self._drop_if_plain(written.writer, view)

    def _view_to_change(self, writer: Writer) -> KeyView:
        view = self.views.get(writer)
        if view is None:
            view = self.views[writer] = KeyView()
        return view

    def _drop_if_plain(self, writer: Writer, view: KeyView) -> None:
        if not (view.written or view.min_versions or view.list_needed or view.rest_need_list):
            del self.views[writer]


def _supersedes(later: PendingWrite, earlier: PendingWrite) -> bool:
    if later.entry.uid == earlier.entry.uid and (later.gone or earlier.gone):
        return later.gone
    return later.entry.version >= earlier.entry.version
