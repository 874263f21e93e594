"""The one owner of watches. Declarations, hooks and `ctx.track` all ask it for theirs."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache

import msgspec

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.store import Store, Subscriber, WatchScope
from reconciler.core.instructions import StartWatch, StopWatch
from reconciler.core.pacing.jobs import STEP
from reconciler.objects.resource import ResourceType


class Demand:
    """Each scope has one store and one watch, for exactly as long as anything subscribes to it."""

    def __init__(self, cache: Cache) -> None:
        self.started: dict[int, Store] = {}  # From their StartWatch until their StopWatch.
        self.opened_or_closed: deque[Store] = deque()  # Until the dispatcher has been told.
        self.bindings = 0  # It is raised whenever a source may have gained or lost a resource.
        self._cache = cache

    def subscribe(self, scope: WatchScope, subscriber: Subscriber) -> Store:
        """Asking again changes nothing."""
        scope = WatchScope(_without_subresources(scope.resource), *scope[1:])
        store = self._cache.stores.get(scope)
        if store is None:
            store = self._cache.open(scope)
            self.opened_or_closed.append(store)
        if subscriber not in store.subscribers:
            # The list is a new one, because the old one may be in the middle of an announcement.
            store.subscribers = [*store.subscribers, subscriber]
        return store

    def unsubscribe(self, store: Store, subscriber: Subscriber) -> None:
        store.subscribers = [other for other in store.subscribers if other is not subscriber]
        store.pin_indexes(subscriber, frozenset())
        if not store.subscribers:
            self._cache.close(store)
            self.opened_or_closed.append(store)

    def instructions(self, is_startup: Callable[[Store], bool]) -> Iterator[StartWatch | StopWatch]:
        """One step's share of the watches to start and to stop."""
        for _ in range(min(STEP, len(self.opened_or_closed))):
            store = self.opened_or_closed.popleft()
            if store.subscribers:
                self.started[store.number] = store
                yield StartWatch(store.number, store.scope, is_startup(store))
            elif self.started.pop(store.number, None):
                yield StopWatch(store.number)


@lru_cache(maxsize=256)
def _without_subresources(resource: ResourceType) -> ResourceType:
    """A subresource that comes or goes changes nothing for a watch."""
    return msgspec.structs.replace(resource, has_status=False, has_scale=False)
