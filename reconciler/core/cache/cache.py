"""The one cache: every store, by its scope and by what it may hold."""

from collections import defaultdict

from reconciler.core.cache.store import Store, WatchScope
from reconciler.declared import ALL_NAMESPACES
from reconciler.objects.resource import ResourceType


class Cache:
    """Only `watching/demand.py` opens and closes stores."""

    def __init__(self) -> None:
        self.stores: dict[WatchScope, Store] = {}
        self._count = 0
        self._by_place: dict[tuple[str, str], list[Store]] = {}
        self._by_resource: dict[str, list[Store]] = defaultdict(list)

    def open(self, scope: WatchScope) -> Store:
        store = self.stores[scope] = Store(self._count, scope)
        self._by_place.setdefault((store.resource_id, scope.namespace), []).append(store)
        self._by_resource[store.resource_id].append(store)
        self._count += 1
        return store

    def close(self, store: Store) -> None:
        place = store.resource_id, store.scope.namespace
        del self.stores[store.scope]
        self._by_place[place].remove(store)
        if not self._by_place[place]:
            del self._by_place[place]
        self._by_resource[store.resource_id].remove(store)

    def watches(self, resource: ResourceType) -> bool:
        return bool(self.stores_of(resource))

    def stores_of(self, resource: ResourceType) -> list[Store]:
        return self._by_resource.get(resource.id, [])

    def stores_in(self, resource: ResourceType, namespace: str) -> list[Store]:
        """The stores that may hold objects of this resource, in any version, in a namespace."""
        everywhere = self._by_place.get((resource.id, ALL_NAMESPACES), [])
        if namespace == ALL_NAMESPACES:
            return everywhere
        return everywhere + self._by_place.get((resource.id, namespace), [])
