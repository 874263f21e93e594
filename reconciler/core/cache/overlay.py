"""What each key has written or read live, kept until the watches have caught up with it."""

import heapq
import math
from dataclasses import dataclass, field

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.store import Store, Writer
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key
from reconciler.wire import Missed, Saw, Wrote

Origin = tuple[str, int]  # A resource's name and a version: one change in the cluster.


@dataclass(slots=True, eq=False)
class Written:
    writer: Writer
    resource: ResourceType
    entry: Entry
    gone: bool
    own: bool  # Its echo holds nobody else's change.
    lagging: int = 0  # Stores that do not show it yet.


@dataclass(slots=True, eq=False)
class View:
    """How one key's picture of the cluster is ahead of the cache."""

    written: dict[str, dict[str, Written]] = field(default_factory=dict)  # By resource, then key.
    # By resource, the position that a store must reach before it may answer this key.
    floors: dict[str, float] = field(default_factory=dict)
    # Apart from the floors, which must still hold when a doubt is dropped.
    doubted: dict[str, bool] = field(default_factory=dict)
    doubts_the_rest: bool = False

    def floor(self, resource: ResourceType) -> float:
        return math.inf if self.doubts(resource) else self.floors.get(resource.name, -math.inf)

    def doubts(self, resource: ResourceType) -> bool:
        return self.doubted.get(resource.name, self.doubts_the_rest)

    def raise_floor(self, resource: ResourceType, version: int) -> None:
        self.floors[resource.name] = max(self.floors.get(resource.name, version), version)

    def lookup(self, store: Store, key: str) -> Entry | None:
        """The store's entry, or what this key wrote if that is newer."""
        cached = store.entries.get(key)
        if not self.written:
            return cached
        written = self.written.get(store.scope.resource.name, {}).get(key)
        if written is None:
            return cached
        ours = written.entry
        if written.gone:
            replaced = cached and cached.uid != ours.uid and cached.version > ours.version
            return cached if replaced else None
        if ours.version <= store.position or (cached and cached.version >= ours.version):
            return cached
        return ours


_PLAIN_VIEW = View()


class Writes:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self.views: dict[Writer, View] = {}
        self._echoes: dict[Origin, Writer] = {}
        self._awaited: dict[Store, list[tuple[int, int, Written]]] = {}  # Heaps by version.
        self._graves: dict[Store, dict[str, list[Written]]] = {}  # Deleted, yet cached, by UID.
        self._count = 0

    def view(self, writer: Writer) -> View:
        return self.views.get(writer, _PLAIN_VIEW)

    def writer_of(self, resource: ResourceType, version: int) -> Writer | None:
        return self._echoes.get((resource.name, version)) if self._echoes else None

    def wrote(self, writer: Writer, report: Wrote) -> None:
        resource, entry = report.resource, report.entry
        stores = self._cache.covering(resource, split_key(entry.key)[0])
        if not stores:
            return
        if entry.version < 0:
            self.doubt(writer, resource)
            return
        view = self._own_view(writer)
        if any(one.refused or one.scope.resource.version != resource.version for one in stores):
            if report.gone:
                self.doubt(writer, resource)
                return
            view.raise_floor(resource, entry.version)
            # A refused watch may never catch up, and writes must not pile up behind it.
            stores = [store for store in stores if not store.refused]
            if not stores:
                return
        by_key = view.written.setdefault(resource.name, {})
        earlier = by_key.get(entry.key)
        if report.gone and earlier and earlier.entry.uid == entry.uid:
            # A deletion knows only the version that its caller held, which may be older.
            entry.version = max(entry.version, earlier.entry.version)
        own = report.is_own_change
        written = Written(writer, resource, entry, report.gone, own, lagging=len(stores))
        # Concurrent writes of one async run may be reported out of order.
        if earlier is None or _supersedes(written, earlier):
            by_key[entry.key] = written
            if earlier:  # It is never served again, yet a quiet watch may await it for a minute.
                earlier.entry = earlier.entry.identity_only()
        if own:
            self._echoes[resource.name, entry.version] = writer
        for store in stores:
            self._count += 1
            heap = self._awaited.setdefault(store, [])
            heapq.heappush(heap, (entry.version, self._count, written))
            self.advanced(store)

    def saw(self, writer: Writer, report: Saw) -> None:
        resource = report.resource
        if not self._cache.watches(resource):
            return
        view = self._own_view(writer)
        if report.version < 0:
            view.doubted[resource.name] = True
        elif view.doubts(resource) and report.list_version is not None and report.list_version >= 0:
            view.floors[resource.name], view.doubted[resource.name] = report.list_version, False
        else:
            view.raise_floor(resource, report.version)

    def missed(self, writer: Writer, report: Missed) -> None:
        """The cache must not bring back an object that this key has seen to be gone."""
        stores = self._cache.covering(report.resource, split_key(report.key)[0])
        if any(self.view(writer).lookup(store, report.key) for store in stores):
            self.doubt(writer, report.resource)

    def doubt(self, writer: Writer, resource: ResourceType) -> None:
        if self._cache.watches(resource):
            self._own_view(writer).doubted[resource.name] = True

    def doubt_everything(self, writer: Writer) -> None:
        """A run died, and may have written anything without telling."""
        view = self._own_view(writer)
        view.doubted, view.doubts_the_rest = {}, True

    def ahead_of(self, store: Store) -> list[Writer]:
        """The keys that may know of an object which this store has not held."""
        name = store.scope.resource.name
        writers = [
            writer
            for writer, view in self.views.items()
            if view.floors.get(name, -math.inf) > store.position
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
                self._graves.setdefault(store, {}).setdefault(ours.uid, []).append(written)
                continue
            if cached and cached.version == ours.version and ours.applied:
                cached.note_applied(ours.applied)
            self._caught_up(written)

    def removed(self, store: Store, uid: str) -> None:
        for written in self._graves.get(store, {}).pop(uid, ()):
            self._caught_up(written)

    def listed(self, store: Store, *, rewound: bool) -> None:
        if rewound:
            self._forget_versions(store)
        for uid, graves in list(self._graves.get(store, {}).items()):
            cached = store.entries.get(graves[0].entry.key)
            if cached is None or cached.uid != uid:
                self.removed(store, uid)
        self.advanced(store)

    def drop_closed_stores(self) -> None:
        for store in [one for one in self._awaited if not self._cache.is_open(one)]:
            self._release(store)

    def retire(self, writer: Writer, lowest_positions: dict[str, float], *, gone: bool) -> None:
        """Drop the floors that every store has passed, and the doubts of a key that is gone."""
        view = self.views.get(writer)
        if view is None:
            return
        if gone:
            view.doubted, view.doubts_the_rest = {}, False
        elif not view.doubts_the_rest:
            view.doubted = {name: True for name, doubted in view.doubted.items() if doubted}
        view.floors = {
            name: floor
            for name, floor in view.floors.items()
            if floor > lowest_positions.get(name, math.inf)
        }
        self._drop_if_plain(writer, view)

    def _forget_versions(self, store: Store) -> None:
        """The server went back in time, so the versions that we hold will never be reached."""
        self._release(store)
        name = store.scope.resource.name
        for view in self.views.values():
            if view.floors.pop(name, None) is not None:
                view.doubted[name] = True

    def _release(self, store: Store) -> None:
        for _, _, written in self._awaited.pop(store, ()):
            self._caught_up(written)
        for graves in self._graves.pop(store, {}).values():
            for written in graves:
                self._caught_up(written)

    def _caught_up(self, written: Written) -> None:
        written.lagging -= 1
        if written.lagging:
            return
        name, key = written.resource.name, written.entry.key
        if written.own:
            self._echoes.pop((name, written.entry.version), None)
        view = self.views.get(written.writer)
        if view and view.written.get(name, {}).get(key) is written:
            del view.written[name][key]
            if not view.written[name]:
                del view.written[name]
            self._drop_if_plain(written.writer, view)

    def _own_view(self, writer: Writer) -> View:
        view = self.views.get(writer)
        if view is None:
            view = self.views[writer] = View()
        return view

    def _drop_if_plain(self, writer: Writer, view: View) -> None:
        if not (view.written or view.floors or view.doubted or view.doubts_the_rest):
            del self.views[writer]


def _supersedes(later: Written, earlier: Written) -> bool:
    if later.entry.uid == earlier.entry.uid and (later.gone or earlier.gone):
        return later.gone
    return later.entry.version >= earlier.entry.version
