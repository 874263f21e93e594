"""Whoever declares watches: each controller, and all the hooks together."""

from collections.abc import Iterable

from reconciler.core.cache.store import Change, Store
from reconciler.core.pacing.jobs import Job
from reconciler.core.watching.sources import Source
from reconciler.declared import WatchSpec
from reconciler.objects.resource import ResourceType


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
