"""The one cache: stores shared by scope, for as long as anything subscribes to them."""

from collections import defaultdict, deque

import msgspec

from reconciler.core.cache.store import Store, Subscriber, WatchScope
from reconciler.declared import ALL_NAMESPACES
from reconciler.objects.resource import ResourceType


class Cache:
    def __init__(self) -> None:
        self.stores: dict[WatchScope, Store] = {}
        self.opened_or_closed: deque[Store] = deque()  # Until the engine has acted on that.
        self._count = 0
        self._by_place: dict[tuple[str, str], list[Store]] = {}
        self._by_resource: dict[str, list[Store]] = defaultdict(list)

    def subscribe(self, scope: WatchScope, subscriber: Subscriber) -> Store:
        # A subresource that comes or goes changes nothing for a watch.
        bare = msgspec.structs.replace(scope.resource, has_status=False, has_scale=False)
        scope = scope._replace(resource=bare)
        store = self.stores.get(scope)
        if store is None:
            store = self.stores[scope] = Store(self._count, scope)
            self._by_place.setdefault((scope.resource.name, scope.namespace), []).append(store)
            self._by_resource[scope.resource.name].append(store)
            self._count += 1
            self.opened_or_closed.append(store)
        # A new list, because the old one may be in the middle of an announcement.
        store.subscribers = [*store.subscribers, subscriber]
        return store

    def unsubscribe(self, store: Store, subscriber: Subscriber) -> None:
        store.subscribers = [other for other in store.subscribers if other is not subscriber]
        store.pin_indexes(subscriber, frozenset())
        if store.subscribers:
            return
        name, namespace = store.scope.resource.name, store.scope.namespace
        del self.stores[store.scope]
        self._by_place[name, namespace].remove(store)
        if not self._by_place[name, namespace]:
            del self._by_place[name, namespace]
        self._by_resource[name].remove(store)
        self.opened_or_closed.append(store)

    def watches(self, resource: ResourceType) -> bool:
        return bool(self.stores_of(resource))

    def stores_of(self, resource: ResourceType) -> list[Store]:
        return self._by_resource.get(resource.name, [])

    def covering(self, resource: ResourceType, namespace: str) -> list[Store]:
        """The stores that may hold objects of this resource, in any version, in a namespace."""
        everywhere = self._by_place.get((resource.name, ALL_NAMESPACES), [])
        if namespace == ALL_NAMESPACES:
            return everywhere
        return everywhere + self._by_place.get((resource.name, namespace), [])
