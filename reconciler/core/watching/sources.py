"""One declared watch of one watcher, and its store in each cluster and namespace."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Protocol, cast

from reconciler.core.cache.indexes import Index, IndexName
from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.selections import SelectorIndex
from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.pacing.jobs import Job, Jobs, Pace, finish
from reconciler.core.scheduling.placement import ReplicaShards
from reconciler.core.watching.demand import Demand
from reconciler.declared import ALL_NAMESPACES, WatchSpec
from reconciler.objects.entry import Entry
from reconciler.objects.filters import counts
from reconciler.objects.paths import canonical
from reconciler.objects.resource import ResourceType, cluster_prefix, split_cluster, split_key
from reconciler.objects.selectors import labels_match
from reconciler.routes import KeySet, ToFinalize, ToNothing

SomeShards = frozenset[int] | None  # None is all of them.


class SourceListener(Protocol):
    def changed(self, source: "Source", store: Store, change: Change) -> None: ...

    def kind_came_or_went(self) -> None: ...


class Source:
    """Its listener hears of each object's existence before it hears of a change to it.

    A key that is given to it has a cluster exactly if its watch is `in_members`.
    """

    def __init__(
        self,
        spec: WatchSpec,
        listener: SourceListener,
        demand: Demand,
        jobs: Jobs,
        shards: ReplicaShards,
    ) -> None:
        self.spec = spec
        self.route = spec.route
        self.wakes = not isinstance(spec.route, ToNothing)
        self.resource: ResourceType | None = (
            None  # As any of its clusters serves it, once one does.
        )
        self.resources: dict[str, ResourceType] = {}  # As each of them does, by id.
        self.stores: dict[str, Store] = {}  # By place.
        self.bad_selector: tuple[str, str] | None = None  # A key and why, until that is logged.
        self._listener, self._demand, self._jobs, self._shards = listener, demand, jobs, shards
        # Cached objects that this controller has yet to hear of, if they are in those shards.
        self._unannounced: dict[Store, dict[SomeShards, dict[str, None]]] = {}
        self._wishes: dict[str, object] = {}  # By member, what `subscribe` has last carried out.
        self._awaited: Store | None = None  # What kept it from being settled when last asked.

    @property
    def settled(self) -> bool:
        """Nothing is left that start-up should wait for."""
        one = self._awaited
        if not (one and self.stores.get(one.place) is one and _is_awaited(one)):
            # Lists are made in order, so the last store is likely to be the answer for longest.
            self._awaited = next(filter(_is_awaited, reversed(self.stores.values())), None)
        return not (self._awaited or self._unannounced)

    def store_for(self, key: str) -> Store | None:
        if not self.spec.in_members:
            return self.stores.get(ALL_NAMESPACES) or self.stores.get(split_key(key)[0])
        cluster, key = split_cluster(key)
        return self.store_in(cluster, split_key(key)[0])

    def store_in(self, cluster: str, namespace: str) -> Store | None:
        prefix = cluster_prefix(cluster)
        return self.stores.get(prefix + ALL_NAMESPACES) or self.stores.get(prefix + namespace)

    def entry(self, key: str) -> Entry | None:
        store = self.store_for(key)
        return store.entries.get(key.removeprefix(store.prefix)) if store else None

    def subscribe(
        self,
        resource: ResourceType,
        namespaces: Collection[str],
        indexes: frozenset[IndexName],
        left: Callable[["Source", Store], None],
        pace: Pace,
    ) -> Job[None]:
        """Watch exactly these namespaces of the resource's cluster, with these indexes."""
        if resource.cluster:  # Else each member that joins would cost a look at all the others.
            wish = resource, list(namespaces), indexes
            if self._wishes.get(resource.cluster) == wish:
                return
            self._wishes.pop(resource.cluster, None)
        self.resource, path, prefix = resource, resource.path(), cluster_prefix(resource.cluster)
        others = {at: one for at, one in self.resources.items() if one.cluster != resource.cluster}
        self.resources = others | {resource.id: resource}
        self._demand.bindings += 1
        unwanted = {place for place in self.stores if place.startswith(prefix)}
        for namespace in namespaces:
            unwanted.discard(place := prefix + namespace)
            earlier = store = self.stores.get(place)
            if store is None or store.scope.resource.path() != path:
                store = self.stores[place] = self._join(resource, namespace)
                if earlier:
                    self._leave(earlier)
                    left(self, earlier)
            store.pin_indexes(self, indexes)
            for name in indexes:
                self._index(store, name)
            if pace.is_due(0.5 if store is earlier else 2 + len(store.entries) / 100):
                yield
        for place in sorted(unwanted):
            store = self.stores.pop(place)
            self._leave(store)
            left(self, store)
            if pace.is_due(2 + len(store.entries) / 100):
                yield

        if resource.cluster:
            self._wishes[resource.cluster] = wish

    def unsubscribe(self, left: Callable[["Source", Store], None], pace: Pace) -> Job[None]:
        """Its kind has gone."""
        return self.keep_only((), left, pace)

    def keep_only(
        self, clusters: Collection[str], left: Callable[["Source", Store], None], pace: Pace
    ) -> Job[None]:
        for resource in [one for one in self.resources.values() if one.cluster not in clusters]:
            yield from self.subscribe(resource, (), frozenset(), left, pace)
            self._wishes.pop(resource.cluster, None)
            del self.resources[resource.id]
            self._demand.bindings += 1
            self.resource = next(iter(self.resources.values()), None)

    def close(self) -> None:
        for store in self.stores.values():
            self._leave(store)
        self.stores = {}

    def replay(self, shards: SomeShards = None) -> None:
        """Announce every cached object as if first listed, for all or some replica shards."""
        for store in self.stores.values():
            self._replay(store, shards)

    def has_keys_of(self, other: "Source") -> bool:
        """Whether a key means the same object in both."""
        return not self.resources.keys().isdisjoint(other.resources)

    def selects(self, other: "Source", key: str, entry: Entry) -> bool:
        """Whether the other's object is within these selectors, even if this watch is behind."""
        if not self.has_keys_of(other):
            return False
        if self.spec.labels and not labels_match(self.spec.labels, entry.labels()):
            return False
        return not self.spec.fields or self.entry(key) is not None

    def listed(self, store: Store) -> None:
        if store.was_missing and not self.route.is_primary:
            self._listener.kind_came_or_went()

    def changed(self, store: Store, change: Change) -> None:
        if self._unannounced and self._take_unannounced(store, change.entry.key) and change.old:
            self.announce(store, change.old)
        if self.wakes:
            self._listener.changed(self, store, change)

    def announce(self, store: Store, entry: Entry) -> None:
        self.changed(
            store,
            Change(
                "ADDED",
                entry,
                listed=True,
                initial=True,
                prefix=store.prefix,
                resource_id=store.resource_id,
            ),
        )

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
        is_deletion = old and old.deleting != new.deleting
        return None if is_deletion else (change.resource_id, new.version)

    def find(self, path: str, value: str, namespace: str) -> list[str]:
        """The keys of the objects that have this value at this path, as seen from a namespace."""
        within, stores = self._stores_seen_from(namespace)
        name, pace = IndexName(path, bool(within)), Pace()
        indexes = (finish(store.whole_index(name, pace)) for store in stores)
        return [key for index in indexes for key in index.find(within, canonical(value))]

    def referring(self, path: str, name: str, namespace: str) -> list[KeySet]:
        within, stores = self._stores_seen_from(namespace)
        term, index_name = canonical(name), IndexName(path, bool(within))
        return self._key_sets(stores, index_name, lambda index: [index.find(within, term)])

    def selecting(self, path: str, watched: Entry, namespace: str) -> list[KeySet]:
        def search(index: Index) -> Iterable[Collection[str]]:
            index = cast(SelectorIndex, index)
            self.bad_selector, index.spoilt = index.spoilt or self.bad_selector, None
            return index.selecting(within, labels)

        within, stores = self._stores_seen_from(namespace)
        labels = watched.labels() if path else {}
        return self._key_sets(stores, IndexName(path, bool(within), True), search)

    def _key_sets(
        self,
        stores: list[Store],
        name: IndexName,
        search: Callable[[Index], Iterable[Collection[str]]],
    ) -> list[KeySet]:
        found = []
        for store in stores:
            index = self._index(store, name)
            # An index is filled only when every key is replayed anyway, so few runs are needless.
            sets = [store.entries] if index.pending else search(index)
            found += [KeySet(store.prefix, keys) for keys in sets if keys]
        return found

    def _index(self, store: Store, name: IndexName) -> Index:
        if (index := store.index(name)).pending:
            self._jobs.coalesce((store, name), partial(_fill, store, name))
        return index

    def _stores_seen_from(self, namespace: str) -> tuple[str, list[Store]]:
        if not (namespace and self.resource and self.resource.namespaced):
            return "", list(self.stores.values())
        stores = (self.store_in(one.cluster, namespace) for one in self.resources.values())
        return namespace, list(filter(None, stores))

    def _join(self, resource: ResourceType, namespace: str) -> Store:
        spec = self.spec
        kept = self.route.finalizer if isinstance(self.route, ToFinalize) else ""
        scope = WatchScope(resource, namespace, spec.labels, spec.fields, spec.metadata_only, kept)
        store = self._demand.subscribe(scope, self)
        self._replay(store, None)
        return store

    def _leave(self, store: Store) -> None:
        self._unannounced.pop(store, None)
        self._demand.unsubscribe(store, self)

    def _replay(self, store: Store, shards: SomeShards) -> None:
        if not (store.entries and self.wakes):
            return
        if not self.route.is_primary or len(shards or ()) == self._shards.count:
            shards = None
        self._unannounced.setdefault(store, {})[shards] = dict.fromkeys(store.entries)
        self._jobs.coalesce(self, self._announce_rest)

    def _take_unannounced(self, store: Store, key: str) -> bool:
        """Whether this key was waiting to be announced. It waits no longer."""
        was_waiting = False
        for shards, keys in self._unannounced.get(store, {}).items():
            if key in keys:
                del keys[key]
                was_waiting |= self._is_in(shards, store.prefix + key)
        return was_waiting

    def _is_in(self, shards: SomeShards, key: str) -> bool:
        return shards is None or self._shards.shard_of(key) in shards

    def _announce_rest(self) -> Job[None]:
        pace = Pace()
        for store in list(self._unannounced):
            while replays := self._unannounced.get(store):
                shards, keys = next(iter(replays.items()))
                if not keys:
                    del replays[shards]
                    continue
                entry = store.entries.get(keys.popitem()[0])
                if entry and self._is_in(shards, store.prefix + entry.key):
                    self.announce(store, entry)
                if pace.is_due_after(entry) if entry else pace.is_due():
                    yield
            self._unannounced.pop(store, None)


def _is_awaited(store: Store) -> bool:
    return store.state == "syncing"


def _fill(store: Store, name: IndexName) -> Job[None]:
    yield from store.whole_index(name, Pace())
