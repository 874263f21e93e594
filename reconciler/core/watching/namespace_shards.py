"""`--shard-by namespace`: which of its declared watches a replica needs, and where."""

from collections.abc import Callable, Sequence

from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.pacing.clock import Clock
from reconciler.core.scheduling.placement import ReplicaShards, shard_of_namespace
from reconciler.core.watching.demand import Demand
from reconciler.core.watching.watcher import Watcher
from reconciler.declared import ALL_NAMESPACES, WatchSpec
from reconciler.objects.resource import NAMESPACES, ResourceType
from reconciler.routes import ToFunction, ToKey

LINGER_SECONDS = 10


class NamespaceShards:
    """The namespaces of this replica's shards. With any other sharding, it narrows nothing."""

    def __init__(
        self, demand: Demand, shards: ReplicaShards, clock: Clock, changed: Callable[[], None]
    ) -> None:
        self._demand, self._shards, self._clock, self._changed = demand, shards, clock, changed
        self._names: frozenset[str] | None = frozenset()  # The operator's. None is all.
        self._all: Store | None = None  # Every Namespace, while that is what the operator watches.
        self._leaving: set[str] = set()
        self._ours: list[str] | None = None

    @property
    def awaits_namespaces(self) -> bool:
        return self._all is not None and not self._all.synced

    def set_namespaces(self, names: frozenset[str] | None) -> None:
        if not self._shards.by_namespace:
            return
        self._names, self._ours = names, None
        if names is None and self._all is None:
            scope = WatchScope(NAMESPACES, ALL_NAMESPACES, metadata_only=True)
            self._all = self._demand.subscribe(scope, self)
        elif names is not None and self._all:
            self._demand.unsubscribe(self._all, self)
            self._all = None

    def refresh(self) -> None:
        self._ours = None
        self._changed()

    def changed(self, store: Store, change: Change) -> None:
        if change.type == "DELETED":
            # The deletions of its objects come on other watches, and may be behind this one.
            self._leaving.add(change.entry.key)
            self._clock.set_alarm(LINGER_SECONDS, change.entry.key, self._drop)
        elif change.type == "ADDED" and not change.listed:
            self.refresh()

    def listed(self, store: Store) -> None:
        self.refresh()

    def narrow(
        self,
        watcher: Watcher,
        primary: ResourceType | None,
        watch: WatchSpec,
        watched: ResourceType,
        whole: Sequence[str],
    ) -> Sequence[str]:
        """`whole` is where the watch would look without shards."""
        if not self._shards.by_namespace:
            return whole
        count, ours = self._shards.count, self._shards.watched
        if not watcher.has_namespaced_keys(primary):
            return whole if 0 in ours else ()
        may_cross = isinstance(watch.route, ToKey | ToFunction) or watch.namespace is not None
        # Only the namespaces at home are known here.
        if not primary or primary.cluster or watched.cluster or may_cross or not watched.namespaced:
            return whole
        if self._ours is None:
            names = self._all.entries.keys() | self._leaving if self._all else self._names
            self._ours = sorted(it for it in names or () if shard_of_namespace(it, count) in ours)
        return self._ours

    def _drop(self, namespace: str) -> None:
        self._leaving.discard(namespace)
        self.refresh()
