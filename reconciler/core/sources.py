"""One declared watch of one controller: its stores, and the keys that a change wakes."""

from collections.abc import Collection, Iterable

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Scope, Store
from reconciler.core.controller import Controller
from reconciler.core.jobs import STEP, Job, finish, steps
from reconciler.core.placement import replica_shard_of
from reconciler.core.triggers import Triggers
from reconciler.objects.entry import Entry
from reconciler.objects.filters import counts
from reconciler.objects.paths import canonical
from reconciler.objects.resource import ResourceType, object_key, split_key
from reconciler.wire import ALL_NAMESPACES, WatchSpec


class Source:
    def __init__(
        self, controller: Controller, spec: WatchSpec, cache: Cache, triggers: Triggers
    ) -> None:
        self.controller = controller
        self.spec = spec
        self.resource: ResourceType | None = None
        self.stores: dict[str, Store] = {}  # By namespace.
        self.mapper: Controller | None = None
        self._cache = cache
        self._triggers = triggers
        # Cached objects that this controller has yet to hear of.
        self._unannounced: dict[Store, dict[str, None]] = {}

    @property
    def settled(self) -> bool:
        """Nothing is left that start-up should wait for."""
        if self._unannounced or not all(one.synced or one.refused for one in self.stores.values()):
            return False
        return not self.mapper or all(item.failures for item in self.mapper.queue.items.values())

    def store_for(self, key: str) -> Store | None:
        return self.stores.get(ALL_NAMESPACES) or self.stores.get(split_key(key)[0])

    def cover(self, resource: ResourceType, namespaces: Collection[str]) -> None:
        """Watch exactly these namespaces, leaving alone the stores that stay."""
        same = self.resource is not None and self.resource.path() == resource.path()
        self.resource, earlier, self.stores = resource, self.stores, {}
        for namespace in namespaces:
            kept = earlier.pop(namespace, None) if same else None
            self.stores[namespace] = kept or self._join(resource, namespace)
        for store in earlier.values():
            self._leave(store)
            self._triggers.jobs.append(self._farewell(store))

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
        spec, key = self.spec, change.entry.key
        if self._unannounced and key in self._unannounced.get(store, ()):
            del self._unannounced[store][key]
            if change.old:
                self._announce(store, change.old)
        if spec.route == "none":
            return
        if change.type == "MODIFIED" and spec.on != "any" and not self._counts(change):
            self.controller.stats.filtered += 1
            return
        if change.initial and not self._needs_first_list():
            return
        what = "listed" if change.initial else change.type.lower()
        cause = (what, store.scope.resource.name, key)
        if self.mapper or self.controller.backlog:
            self._triggers.deliver(self.mapper or self.controller, change, cause)
            return
        origin = self.origin_of(change)
        for target in self._targets(change):
            self._triggers.wake(
                self.controller,
                target,
                cause,
                urgent=not change.initial,
                origin=origin,
                writer=change.writer,
            )

    def origin_of(self, change: Change) -> Origin | None:
        """Which write a change came from, unless it must wake even the key that made it."""
        old, new = change.old, change.entry
        if change.listed or change.type == "DELETED" or self.resource is None:
            return None
        if old and old.deleting != new.deleting:
            return None
        if old and self.spec.route == "self":
            # Until now, changes of what it newly refers to could not find this key.
            references = tuple(
                other.argument for other in self.controller.sources if other.route == "reference"
            )
            if references and counts(references, old, new):
                return None
        return self.resource.name, new.version

    def _counts(self, change: Change) -> bool:
        if self.spec.metadata_only and self.spec.on == "generation" and not change.entry.generation:
            return True  # Whatever changed is in the part that we do not see.
        if change.old is None or counts(self.spec.on, change.old, change.entry):
            return True
        # For the keys that gain or lose this object, it is created or deleted.
        if self.spec.route in ("owner", "label"):
            return self.keys_of(change.old) != self.keys_of(change.entry)
        # A finalizer that someone stripped must be put back.
        finalizer = self.controller.spec.finalizer if self.spec.route == "self" else None
        return finalizer is not None and finalizer not in change.entry.finalizers()

    def _needs_first_list(self) -> bool:
        # Before a reconciler starts, each of its keys is waiting anyway.
        is_related = self.spec.route not in ("self", "finalizer")
        return not (is_related and self.controller.primary and not self.controller.started)

    def _targets(self, change: Change) -> Iterable[str]:
        keys = self.keys_of(change.entry)
        if change.old and self.spec.route in ("owner", "label"):
            return dict.fromkeys(keys + self.keys_of(change.old))
        return keys

    def keys_of(self, entry: Entry) -> list[str]:
        match self.spec.route:
            case "self":
                return [entry.key]
            case "fixed":
                return [self.spec.argument]
            case "finalizer":
                return [entry.key] if entry.deleting else []
            case "label":
                return self._beside(entry, entry.labels().get(self.spec.argument))
            case "owner":
                return self._beside(entry, self._owner_name(entry))
            case "reference":
                return self._referrers(entry)
        return []

    def _beside(self, entry: Entry, name: str | None) -> list[str]:
        """The key of that name in the entry's namespace."""
        if not name:
            return []
        primary = self.controller.primary
        if primary and primary.resource and not primary.resource.namespaced:
            return [name]
        return [object_key(split_key(entry.key)[0], name)]

    def _owner_name(self, entry: Entry) -> str | None:
        primary, owner = self.controller.primary, entry.controller()
        if not (owner and primary and primary.resource):
            return None
        group = owner.get("apiVersion", "").rpartition("/")[0]
        ours = (group, owner.get("kind")) == (primary.resource.group, primary.resource.kind)
        return owner.get("name") if ours else None

    def _referrers(self, entry: Entry) -> list[str]:
        primary = self.controller.primary
        assert primary is not None and primary.resource is not None
        namespace, name = split_key(entry.key)
        within = namespace if self._refers_within_namespace() else ""
        stores = [primary.store_for(entry.key)] if within else list(primary.stores.values())
        keys: list[str] = []
        for store in filter(None, stores):
            index = finish(store.index(self.spec.argument, by_namespace=bool(within)))
            keys += index.find(within, canonical(name))
        return keys

    def prepare_index(self) -> None:
        """Index the referring objects ahead of the first change that needs them."""
        primary = self.controller.primary
        if self.spec.route == "reference" and primary and self.resource:
            for store in primary.stores.values():
                self._triggers.jobs.append(self._build_index(store))

    def _build_index(self, store: Store) -> Job[None]:
        yield from store.index(self.spec.argument, by_namespace=self._refers_within_namespace())

    def _refers_within_namespace(self) -> bool:
        sources = (self, self.controller.primary)
        return all(one and one.resource and one.resource.namespaced for one in sources)

    def _join(self, resource: ResourceType, namespace: str) -> Store:
        spec = self.spec
        finalizer = spec.argument if spec.route == "finalizer" else ""
        scope = Scope(resource, namespace, spec.labels, spec.fields, spec.metadata_only, finalizer)
        store = self._cache.subscribe(scope, self)
        self._replay(store, None)
        return store

    def _leave(self, store: Store) -> None:
        self._unannounced.pop(store, None)
        self._cache.unsubscribe(store, self)

    def _farewell(self, store: Store) -> Job[None]:
        """Leaving scope is not deletion: only aggregates, whose picture shrank, run for it."""
        finalizer = self.controller.spec.finalizer if self.spec.route == "self" else None
        left = 0
        for step in steps(list(store.entries.values())):
            for entry in step:
                if finalizer and not self.store_for(entry.key):
                    left += finalizer in entry.finalizers()
                if self.controller.spec.mode == "aggregate":
                    self._announce(store, entry)
            yield
        if left:
            self._triggers.warnings.append(
                f"{store.scope} are no longer watched, and {left} of them still carry the "
                f"finalizer {finalizer}. Deleting one will hang until it is watched again or "
                "the finalizer is removed."
            )

    def _replay(self, store: Store, shards: Collection[int] | None) -> None:
        if not store.entries or self.spec.route == "none":
            return
        keys: Iterable[str] = store.entries
        if shards is not None and self.spec.route in ("self", "finalizer"):
            count = self._triggers.replica_shards
            if len(shards) < count:
                keys = (key for key in keys if replica_shard_of(key, count) in shards)
        self._unannounced.setdefault(store, {}).update(dict.fromkeys(keys))
        self._triggers.jobs.append(self._announce_rest(store))

    def _announce_rest(self, store: Store) -> Job[None]:
        while keys := self._unannounced.get(store):
            for _ in range(min(STEP, len(keys))):
                if entry := store.entries.get(keys.popitem()[0]):
                    self._announce(store, entry)
            yield
        self._unannounced.pop(store, None)

    def _announce(self, store: Store, entry: Entry) -> None:
        self.changed(store, Change("ADDED", entry, listed=True, initial=True))
