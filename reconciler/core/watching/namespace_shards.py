"""`--shard-by namespace`: which of its declared watches a replica needs, and where."""

from collections.abc import Callable, Sequence

from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.controllers.parts import Parts
from reconciler.core.scheduling.placement import shard_of_namespace
from reconciler.declared import ALL_NAMESPACES, ControllerSpec, WatchSpec
from reconciler.objects.resource import NAMESPACES, ResourceType, split_key
from reconciler.routes import ToFunction, ToKey, ToNothing

LINGER_SECONDS = 10


class Division:
    def __init__(self, parts: Parts, changed: Callable[[], None]) -> None:
        self._parts = parts
        self._changed = changed
        self._names: frozenset[str] | None = frozenset()  # The operator's. None is all.
        self._all: Store | None = None  # Every Namespace, while that is what the operator watches.
        self._leaving: set[str] = set()
        self._ours: list[str] | None = None

    @property
    def awaits_namespaces(self) -> bool:
        return self._all is not None and not self._all.synced

    def set_namespaces(self, names: frozenset[str] | None) -> None:
        if not self._parts.ownership.by_namespace:
            return
        self._names, self._ours = names, None
        if names is None and self._all is None:
            scope = WatchScope(NAMESPACES, ALL_NAMESPACES, metadata_only=True)
            self._all = self._parts.cache.subscribe(scope, self)
        elif names is not None and self._all:
            self._parts.cache.unsubscribe(self._all, self)
            self._all = None

    def forget(self) -> None:
        self._ours = None

    def changed(self, store: Store, change: Change) -> None:
        if change.type == "DELETED":
            # The deletions of its objects come on other watches, and may be behind this one.
            self._leaving.add(change.entry.key)
            self._parts.alarms.set(self._parts.now + LINGER_SECONDS, change.entry.key, self._drop)
        elif change.type == "ADDED" and not change.listed:
            self.listed(store)

    def _drop(self, namespace: str) -> None:
        self._leaving.discard(namespace)
        self.forget()
        self._changed()

    def listed(self, store: Store) -> None:
        self.forget()
        self._changed()

    def narrow(
        self,
        controller: ControllerSpec,
        own: ResourceType | None,
        watch: WatchSpec,
        watched: ResourceType,
        whole: Sequence[str],
    ) -> Sequence[str]:
        """`own` is the controller's kind, and `whole` where the watch would look without shards."""
        if _has_no_namespaced_key(controller, own):
            return whole if 0 in self._parts.ownership.held else ()
        may_cross = isinstance(watch.route, ToKey | ToFunction) or watch.namespace is not None
        if own is None or may_cross or not watched.namespaced:
            return whole
        if self._ours is None:
            names = self._all.entries.keys() | self._leaving if self._all else self._names
            ownership = self._parts.ownership
            shards, held = ownership.shards, ownership.held
            self._ours = sorted(it for it in names or () if shard_of_namespace(it, shards) in held)
        return self._ours


def _has_no_namespaced_key(controller: ControllerSpec, own: ResourceType | None) -> bool:
    if own:
        return not own.namespaced
    if controller.mode == "hooks" or controller.each_replica:
        return False
    routes = (watch.route for watch in controller.watches)
    return all(
        isinstance(route, ToNothing) or (isinstance(route, ToKey) and not split_key(route.key)[0])
        for route in routes
    )
