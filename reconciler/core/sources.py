"""One declared watch of one controller, and its store in each namespace that it covers."""

from collections.abc import Callable, Collection, Iterable

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.jobs import STEP, Job, finish
from reconciler.core.parts import Parts
from reconciler.core.placement import replica_shard_of
from reconciler.objects.entry import Entry
from reconciler.objects.filters import counts
from reconciler.objects.paths import canonical
from reconciler.objects.resource import ResourceType, split_key
from reconciler.routes import ToFinalize, ToNothing
from reconciler.wire import ALL_NAMESPACES, WatchSpec


class Source:
    """Its controller hears of each object's existence before it hears of a change to it."""

    def __init__(
        self, spec: WatchSpec, parts: Parts, tell: Callable[["Source", Store, Change], None]
    ) -> None:
        self.spec = spec
        self.route = spec.route
        self.wakes = not isinstance(spec.route, ToNothing)
        self.resource: ResourceType | None = None  # Until the cluster is known to serve the kind.
        self.stores: dict[str, Store] = {}  # By namespace.
        self._parts = parts
        self._tell = tell
        # Cached objects that this controller has yet to hear of.
        self._unannounced: dict[Store, dict[str, None]] = {}

    @property
    def settled(self) -> bool:
        """Nothing is left that start-up should wait for."""
        stores = self.stores.values()
        return not self._unannounced and all(one.synced or one.refused for one in stores)

    def store_for(self, key: str) -> Store | None:
        return self.stores.get(ALL_NAMESPACES) or self.stores.get(split_key(key)[0])

    def entry(self, key: str) -> Entry | None:
        store = self.store_for(key)
        return store.entries.get(key) if store else None

    def cover(self, resource: ResourceType, namespaces: Collection[str]) -> list[Store]:
        """Watch exactly these namespaces, leaving alone the stores that stay. Returns the rest."""
        same = self.resource is not None and self.resource.path() == resource.path()
        self.resource, earlier, self.stores = resource, self.stores, {}
        for namespace in namespaces:
            kept = earlier.pop(namespace, None) if same else None
            self.stores[namespace] = kept or self._join(resource, namespace)
        for store in earlier.values():
            self._leave(store)
        return list(earlier.values())

    def close(self) -> None:
        for store in self.stores.values():
            self._leave(store)
        self.stores = {}

    def replay(self, shards: Collection[int] | None = None) -> None:
        """Announce every cached object as if first listed, for all or some replica shards."""
        for store in self.stores.values():
            self._replay(store, shards)

    def listed(self, store: Store) -> None:
        pass

    def changed(self, store: Store, change: Change) -> None:
        if self._unannounced and change.entry.key in self._unannounced.get(store, ()):
            del self._unannounced[store][change.entry.key]
            if change.old:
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
        if old is None or counts(spec.on, old, new):
            return True
        # For the keys that gain or lose this object, it is created or deleted.
        route = self.route
        return route.can_move and route.keys(old, primary) != route.keys(new, primary)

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
        within = namespace if self.resource and self.resource.namespaced else ""
        stores = [self.store_for(f"{within}/")] if within else list(self.stores.values())
        keys: list[str] = []
        for store in filter(None, stores):
            index = finish(store.index(path, by_namespace=bool(within)))
            keys += index.find(within, canonical(value))
        return keys

    def build_index(self, path: str, watched: ResourceType) -> Job[None]:
        """Prepare for `find`, ahead of the first change of a watched object that needs it."""
        for store in list(self.stores.values()):
            by_namespace = watched.namespaced and store.scope.resource.namespaced
            if store.subscribers:
                yield from store.index(path, by_namespace=by_namespace)
                yield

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

    def _replay(self, store: Store, shards: Collection[int] | None) -> None:
        if not (store.entries and self.wakes):
            return
        keys: Iterable[str] = store.entries
        count = self._parts.ownership.shards
        if shards is not None and self.route.is_primary and len(shards) < count:
            keys = (key for key in keys if replica_shard_of(key, count) in shards)
        self._unannounced.setdefault(store, {}).update(dict.fromkeys(keys))
        self._parts.jobs.add(self._announce_rest(store))

    def _announce_rest(self, store: Store) -> Job[None]:
        while keys := self._unannounced.get(store):
            for _ in range(min(STEP, len(keys))):
                if entry := store.entries.get(keys.popitem()[0]):
                    self.announce(store, entry)
            yield
        self._unannounced.pop(store, None)
