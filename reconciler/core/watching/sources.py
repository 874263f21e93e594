"""One declared watch of one controller, and its store in each namespace that it covers."""

from collections.abc import Callable, Collection, Iterable, Set
from functools import partial
from typing import cast

from reconciler.core.cache.indexes import IndexName
from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.selections import SelectorIndex
from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.controllers.parts import Parts
from reconciler.core.pacing.jobs import Job, Pace, finish
from reconciler.declared import ALL_NAMESPACES, WatchSpec
from reconciler.objects.entry import Entry
from reconciler.objects.filters import counts
from reconciler.objects.paths import canonical
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.selectors import labels_match
from reconciler.routes import ToFinalize, ToNothing

Shards = frozenset[int] | None  # None is all of them.


class Source:
    """Its controller hears of each object's existence before it hears of a change to it."""

    def __init__(
        self,
        spec: WatchSpec,
        parts: Parts,
        tell: Callable[["Source", Store, Change], None],
        tell_arrival: Callable[[], None],
    ) -> None:
        self.spec = spec
        self.route = spec.route
        self.indexed_path = spec.route.indexed_path
        self.wakes = not isinstance(spec.route, ToNothing)
        self.resource: ResourceType | None = None  # Until the cluster is known to serve the kind.
        self.stores: dict[str, Store] = {}  # By namespace.
        self.bad_selector: tuple[str, str] | None = None  # A key and why, until that is logged.
        self._parts = parts
        self._tell = tell
        self._tell_arrival = tell_arrival
        # Cached objects that this controller has yet to hear of, if they are in those shards.
        self._unannounced: dict[Store, dict[Shards, dict[str, None]]] = {}
        self._awaited: Store | None = None  # What kept it from being settled when last asked.

    @property
    def settled(self) -> bool:
        """Nothing is left that start-up should wait for."""
        one = self._awaited
        if not (one and self.stores.get(one.scope.namespace) is one and _is_awaited(one)):
            # Lists are made in order, so the last store is likely to be the answer for longest.
            self._awaited = next(filter(_is_awaited, reversed(self.stores.values())), None)
        return not (self._awaited or self._unannounced)

    def store_for(self, key: str) -> Store | None:
        return self.stores.get(ALL_NAMESPACES) or self.stores.get(split_key(key)[0])

    def entry(self, key: str) -> Entry | None:
        store = self.store_for(key)
        return store.entries.get(key) if store else None

    def cover(
        self,
        resource: ResourceType,
        namespaces: Collection[str],
        indexes: frozenset[IndexName],
        left: Callable[["Source", Store], None],
        pace: Pace,
    ) -> Job[None]:
        """Watch exactly these namespaces, with these indexes. Stores that stay are left alone."""
        self.resource, path = resource, resource.path()
        for namespace in namespaces:
            earlier = store = self.stores.get(namespace)
            if store is None or store.scope.resource.path() != path:
                store = self.stores[namespace] = self._join(resource, namespace)
                if earlier:
                    self._leave(earlier)
                    left(self, earlier)
            store.pin_indexes(self, indexes)
            for name in indexes:
                if store.index(name).pending:
                    self._parts.jobs.coalesce((store, name), partial(_fill, store, name))
            if pace.is_due(0.5 if store is earlier else 2 + len(store.entries) / 100):
                yield
        for namespace in sorted(self.stores.keys() - namespaces):
            store = self.stores.pop(namespace)
            self._leave(store)
            left(self, store)
            if pace.is_due(2 + len(store.entries) / 100):
                yield

    def close(self) -> None:
        for store in self.stores.values():
            self._leave(store)
        self.stores = {}

    def replay(self, shards: Shards = None) -> None:
        """Announce every cached object as if first listed, for all or some replica shards."""
        for store in self.stores.values():
            self._replay(store, shards)

    def selects(self, resource: ResourceType, entry: Entry) -> bool:
        """Whether this object is within its selectors, even if its own watch is behind."""
        if not (self.resource and self.resource.name == resource.name):
            return False
        if self.spec.labels and not labels_match(self.spec.labels, entry.labels()):
            return False
        return not self.spec.fields or self.entry(entry.key) is not None

    def listed(self, store: Store) -> None:
        if store.was_missing and not self.route.is_primary:
            self._tell_arrival()

    def changed(self, store: Store, change: Change) -> None:
        if self._unannounced and self._take_unannounced(store, change.entry.key) and change.old:
            self.announce(store, change.old)
        if self.wakes:
            self._tell(self, store, change)

    def announce(self, store: Store, entry: Entry) -> None:
        self.changed(store, Change("ADDED", entry, listed=True, initial=True))

    def passes_filter(self, change: Change, primary: "Source | None") -> bool:
        """Whether `on=` counts this update."""
        spec, old, new = self.spec, change.old, change.entry
        if spec.metadata_only and spec.on == "generation" and not new.generation:
            return True  # Whatever changed is in the part that we do not see.
        return old is None or counts(spec.on, old, new) or self.route.has_moved(old, new, primary)

    def keys_woken_by(self, change: Change, primary: "Source | None") -> Iterable[str]:
        keys = self.route.keys(change.entry, primary)
        if change.old and self.route.can_move:
            return dict.fromkeys(keys + self.route.keys(change.old, primary))
        return keys

    def origin_of(self, change: Change) -> Origin | None:
        """Which write a change came from, unless it must wake even the key that made it."""
        old, new = change.old, change.entry
        if change.listed or change.type == "DELETED" or self.resource is None:
            return None
        return None if old and old.deleting != new.deleting else (self.resource.name, new.version)

    def find(self, path: str, value: str, namespace: str) -> list[str]:
        return finish(self.search(path, value, namespace))

    def search(self, path: str, value: str, namespace: str) -> Job[list[str]]:
        """The keys of the objects that have this value at this path, as seen from a namespace."""
        within, stores = self._stores_seen_from(namespace)
        keys: list[str] = []
        pace = Pace()
        for store in stores:
            index = yield from store.whole_index(IndexName(path, bool(within)), pace)
            keys += index.find(within, canonical(value))
            if pace.is_due():
                yield
        return keys

    def peek(self, path: str, value: str, namespace: str) -> list[Set[str]] | None:
        """What `search` would give, without copying it. None while an index is being filled."""
        within, stores = self._stores_seen_from(namespace)
        name, term, found = IndexName(path, bool(within)), canonical(value), []
        for store in stores:
            index = store.index(name)
            if index.pending:
                return None
            if keys := index.find(within, term):
                found.append(keys)
        return found

    def selecting(self, path: str, watched: Entry, namespace: str) -> list[Collection[str]]:
        """Groups of the keys whose selector at this path matches. They are not copies."""
        within, stores = self._stores_seen_from(namespace)
        name, labels = IndexName(path, bool(within), True), watched.labels() if path else {}
        groups: list[Collection[str]] = []
        for store in stores:
            index = cast(SelectorIndex, store.index(name))
            # While the index is being filled, a needless run is better than a missed one.
            groups += [store.entries] if index.pending else index.selecting(within, labels)
            self.bad_selector, index.spoilt = index.spoilt or self.bad_selector, None
        return groups

    def _stores_seen_from(self, namespace: str) -> tuple[str, list[Store]]:
        if namespace and self.resource and self.resource.namespaced:
            store = self.store_for(f"{namespace}/")
            return namespace, [store] if store else []
        return "", list(self.stores.values())

    def _join(self, resource: ResourceType, namespace: str) -> Store:
        spec = self.spec
        kept = self.route.finalizer if isinstance(self.route, ToFinalize) else ""
        scope = WatchScope(resource, namespace, spec.labels, spec.fields, spec.metadata_only, kept)
        store = self._parts.cache.subscribe(scope, self)
        self._replay(store, None)
        return store

    def _leave(self, store: Store) -> None:
        self._unannounced.pop(store, None)
        self._parts.cache.unsubscribe(store, self)

    def _replay(self, store: Store, shards: Shards) -> None:
        if not (store.entries and self.wakes):
            return
        if not self.route.is_primary or len(shards or ()) == self._parts.ownership.shards:
            shards = None
        self._unannounced.setdefault(store, {})[shards] = dict.fromkeys(store.entries)
        self._parts.jobs.coalesce(self, self._announce_rest)

    def _take_unannounced(self, store: Store, key: str) -> bool:
        """Whether this key was waiting to be announced. It waits no longer."""
        was_waiting = False
        for shards, keys in self._unannounced.get(store, {}).items():
            if key in keys:
                del keys[key]
                was_waiting |= self._is_in(shards, key)
        return was_waiting

    def _is_in(self, shards: Shards, key: str) -> bool:
        return shards is None or self._parts.ownership.shard_of(key) in shards

    def _announce_rest(self) -> Job[None]:
        pace = Pace()
        for store in list(self._unannounced):
            while replays := self._unannounced.get(store):
                shards, keys = next(iter(replays.items()))
                if not keys:
                    del replays[shards]
                    continue
                entry = store.entries.get(keys.popitem()[0])
                if entry and self._is_in(shards, entry.key):
                    self.announce(store, entry)
                if pace.is_due_after(entry) if entry else pace.is_due():
                    yield
            self._unannounced.pop(store, None)


def _is_awaited(store: Store) -> bool:
    return not (store.synced or store.refused)


def _fill(store: Store, name: IndexName) -> Job[None]:
    yield from store.whole_index(name, Pace())
