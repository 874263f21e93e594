"""One controller's state, and the runs that it has in flight."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.core.backlog import Backlog, MappingBacklog
from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store, Writer
from reconciler.core.queue import Cause, Item, Queue
from reconciler.core.stats import Stats
from reconciler.errors import BadRequest
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, split_key
from reconciler.wire import ALL_NAMESPACES, ControllerSpec, Track, WatchSpec

if TYPE_CHECKING:
    from reconciler.core.sources import Source


@dataclass(slots=True, eq=False)
class ControllerQueue(Queue):
    controller: "Controller" = field(init=False)


class Controller:
    """A declared controller, or the hidden one that runs a source's mapping function."""

    def __init__(self, spec: ControllerSpec, created: float) -> None:
        self.spec = spec
        self.name = spec.name
        self.created = created
        self.started = False
        self.queue = ControllerQueue()
        self.queue.controller = self
        self.backlog: Backlog | None = None
        if spec.mode in ("events", "mapping"):
            self.backlog = Backlog() if spec.mode == "events" else MappingBacklog()
        self.sources: dict[WatchSpec, Source] = {}
        self.primary: Source | None = None
        self.running: dict[str, Running] = {}
        # The error of each key whose last run failed and is not retried. The queue knows the rest.
        self.failed_for_good: dict[str, str] = {}
        self.stats = Stats()
        self.maps_for: Source | None = None

    def check_key(self, key: str) -> None:
        resource = self.primary and self.primary.resource
        if resource and resource.namespaced != bool(split_key(key)[0]):
            form = "namespace/name" if resource.namespaced else "a name without a namespace"
            raise BadRequest(f"{key!r} is not a key of {self.name}. Its keys are {form}.")

    def owned_namespaces(self, resource: ResourceType) -> list[str]:
        return sorted({namespace for one in self.owning(resource) for namespace in one.stores})

    def owned_stores(self, resource: ResourceType, namespace: str) -> list[Store]:
        found = (
            source.stores.get(ALL_NAMESPACES) or source.stores.get(namespace)
            for source in self.owning(resource)
        )
        return list(dict.fromkeys(filter(None, found)))

    def owning(self, resource: ResourceType) -> "list[Source]":
        """The sources that `owns` declares for this kind."""
        return [
            source
            for spec, source in self.sources.items()
            if spec.route == "owner" and source.resource and source.resource.name == resource.name
        ]

    def has_object(self, key: str) -> bool:
        """Whether the key's object is still there. An aggregate's keys have none to lose."""
        own = [one for spec, one in self.sources.items() if spec.route in ("self", "finalizer")]
        sources = [self.maps_for] if self.maps_for else own
        stores = (source.store_for(key) for source in sources)
        return not sources or any(store and key in store.entries for store in stores)

    def failing(self) -> Iterator[tuple[str, int, str]]:
        """Each key whose last run failed, with its failures in a row and its error."""
        for key, item in self.queue.items.items():
            if item.failures:
                yield key, item.failures, item.error
        for key, error in self.failed_for_good.items():
            yield key, 1, error

    def is_woken_by(self, store: Store) -> bool:
        return any(
            spec.route != "none" and source.stores.get(store.scope.namespace) is store
            for spec, source in self.sources.items()
        )


@dataclass(slots=True, eq=False)
class Running:
    id: int
    controller: Controller
    item: Item
    shard: int
    cause: Cause
    urgent: bool
    started: float
    change: Change | None = None  # What an events handler or a mapping function was given.
    # Triggers that came during the run. Each may yet turn out to be the run's own write.
    held: dict[Origin, tuple[Cause, float]] = field(default_factory=dict)
    own: set[Origin] = field(default_factory=set)
    tracks: list[Track] = field(default_factory=list)
    # By a resource's name and an object's key. Kept only for a key that tracks objects.
    written: dict[tuple[str, str], Entry] = field(default_factory=dict)

    @property
    def writer(self) -> Writer:
        return self.controller.name, self.item.key
