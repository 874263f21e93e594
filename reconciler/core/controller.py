"""One controller's state, and the runs that it has in flight."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.core.backlog import Backlog, MappingBacklog
from reconciler.core.queue import Cause, Item, Queue
from reconciler.core.stats import Stats
from reconciler.core.store import Change, Store, Writer
from reconciler.core.writes import Origin
from reconciler.kube.objects import Entry
from reconciler.kube.resource import ResourceType, split_key
from reconciler.wire import ControllerSpec, Track, WatchSpec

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
        self.stats = Stats()
        self.maps_for: Source | None = None

    def check_key(self, key: str) -> None:
        resource = self.primary and self.primary.resource
        if resource and resource.namespaced != bool(split_key(key)[0]):
            form = "namespace/name" if resource.namespaced else "a name without a namespace"
            raise ValueError(f"{key!r} is not a key of {self.name}. Its keys are {form}.")

    def owned_namespaces(self, resource: ResourceType) -> list[str]:
        owning = (source for spec, source in self.sources.items() if spec.route == "owner")
        stores = (store for source in owning for store in source.stores.values())
        scopes = (store.scope for store in stores if store.scope.resource.name == resource.name)
        return sorted({scope.namespace for scope in scopes})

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
