"""Whoever declares watches: each controller, and all the hooks together."""

from collections.abc import Iterable

from reconciler.core.cache.store import Change, Store
from reconciler.core.pacing.jobs import Job
from reconciler.core.watching.sources import Source
from reconciler.declared import WatchSpec
from reconciler.objects.resource import ResourceType
from reconciler.routes import ToOwner


class Watcher:
    """By itself it only keeps the cache filled, which is all that the hooks' `reads=` need."""

    def __init__(self, name: str, now: float) -> None:
        self.name = name
        self.created = now
        self.started = False
        self.sources: dict[WatchSpec, Source] = {}
        self.primary: Source | None = None  # The source of the objects that are its keys, if any.

    def has_namespaced_keys(self, primary: ResourceType | None) -> bool:
        """If not, only the first namespace shard needs its watches. Hooks run on every replica."""
        return True

    def may_start(self, syncing: Iterable["Watcher"]) -> bool:
        """Asked once its watches have synced. `syncing` are those that have yet to start."""
        return True

    def start(self) -> None:
        self.started = True

    def changed(self, source: Source, store: Store, change: Change) -> None:
        """An object of a source that wakes keys has changed."""

    def kind_came_or_went(self) -> None:
        """A related kind can be read now, or no longer. Runs so far have seen otherwise."""

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        """A namespace has left. That deletes nothing, so by default nothing runs."""
        yield

    def owning(self, resource: ResourceType) -> list[Source]:
        """The sources that `owns` declares for this kind."""
        owned = (one for one in self.sources.values() if isinstance(one.route, ToOwner))
        return [one for one in owned if resource.id in one.resources]

    def owned_kinds(self) -> set[str]:
        owned = (one for one in self.sources.values() if isinstance(one.route, ToOwner))
        return {kind for one in owned for kind in one.resources}

    def owned_stores(self, resource: ResourceType, namespace: str) -> list[Store]:
        found = (source.store_in(resource.cluster, namespace) for source in self.owning(resource))
        return list(dict.fromkeys(filter(None, found)))

    def is_woken_by(self, store: Store) -> bool:
        return any(it.wakes and it.stores.get(store.place) is store for it in self.sources.values())
