"""Which controllers exist, what each of them watches and where, and when it may start."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from reconciler.core.cache.indexes import IndexName
from reconciler.core.cache.store import Change, Store, Subscriber, WatchScope
from reconciler.core.controllers.aggregate import AggregateController
from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.endless import DaemonController, TaskController
from reconciler.core.controllers.events import EventsController
from reconciler.core.controllers.hook_reads import HookReads
from reconciler.core.controllers.mapping import MappingController
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.reconcile import ReconcileController
from reconciler.core.instructions import LogLine
from reconciler.core.pacing.jobs import Job, Pace, finish
from reconciler.core.watching.namespace_shards import Division
from reconciler.core.watching.sources import Source
from reconciler.declared import (
    ALL_NAMESPACES,
    HOOK_READS,
    OWN_NAMESPACE,
    ControllerSpec,
    Mode,
    WatchSpec,
)
from reconciler.errors import BadRequest, SetupError
from reconciler.objects.catalog import Catalog, UnknownKind
from reconciler.objects.conditions import READY
from reconciler.objects.entry import Entry
from reconciler.objects.resource import NAMESPACES, ResourceType, is_built_in
from reconciler.routes import ToFinalize, ToFunction, ToOwner, ToSelecting
from reconciler.text import count, some

LONGEST_PAUSE = 120  # A kind whose conversion webhook is down gets 429 for ever.

_CLASSES: dict[Mode, type[Controller]] = {
    "reconcile": ReconcileController,
    "aggregate": AggregateController,
    "events": EventsController,
    "daemon": DaemonController,
    "task": TaskController,
    "hooks": HookReads,
}


class Wiring:
    def __init__(self, parts: Parts, sync_timeout: float) -> None:
        self.controllers: dict[str, Controller] = {}
        self.mappers: list[MappingController] = []  # Those of all controllers.
        self.daemons: list[DaemonController] = []
        self.owners: list[Controller] = []  # Those with `owns`.
        self.division = Division(parts, self._cover_soon)
        self.starting: list[Controller] = []
        self.namespaces: frozenset[str] | None = None  # None is all of them.
        self.namespace_store: Store | None = None  # Set while a selector picks the namespaces.
        self.kinds: dict[str, ResourceType] = {}  # By spelling.
        self.missing_kinds: dict[str, str] = {}  # Why each cannot be resolved.
        self._late_kinds: set[str] = set()  # Resources that the cluster lacked at first.
        self._sorted_namespaces = [ALL_NAMESPACES]
        # The stores that may pause a source's controller. Each step checks only the last of them.
        self._throttled: dict[Subscriber, dict[Store, float]] = {}
        self._own_namespace = "default"
        self._is_reloaded = False
        self._parts = parts
        self._sync_timeout = sync_timeout

    def declare(self, specs: Sequence[ControllerSpec], own_namespace: str) -> None:
        """Install these controllers. What stays the same keeps its queue and its watches."""
        self._own_namespace, self._is_reloaded = own_namespace, bool(self.controllers)
        before = self.all_controllers()
        sources = [source for one in before for source in one.sources.values()]
        earlier, self.controllers, self.mappers = self.controllers, {}, []
        for spec in specs:
            kept = earlier.get(spec.name)
            if not (kept and _same_keys(kept.spec, spec)):
                kept = None
            controller = self.controllers[spec.name] = kept or _CLASSES[spec.mode](
                spec, self._parts
            )
            self._connect(controller, spec)
            if kept:
                kept.reloaded()
        self.starting = [one for one in self.controllers.values() if not one.started]
        self.daemons = [it for it in self.controllers.values() if isinstance(it, DaemonController)]
        self.owners = [
            it
            for it in self.controllers.values()
            if any(type(watch.route) is ToOwner for watch in it.sources)
        ]
        finish(self._cover())
        # Only now, so that a store which is still wanted is not closed in between.
        remaining = {*self.all_controllers(), *self._sources()}
        for controller in before:
            if controller not in remaining:
                self._parts.scheduler.close(controller.queue)
        for source in sources:
            if source not in remaining:
                source.close()

    def controller(self, name: str) -> Controller:
        if not self.controllers:
            raise BadRequest("The operator is still starting. `reconciler status` shows how far.")
        if name not in self.controllers or name == HOOK_READS:
            choices = ", ".join(one.name for one in self.with_keys()) or "none"
            raise BadRequest(f"No controller named {name!r} is running. There are: {choices}.")
        return self.controllers[name]

    def ready_types(self, resource: ResourceType, entry: Entry) -> tuple[str, ...]:
        """The `ready=` of this object's controllers, if they speak for the object as a whole."""
        types = tuple(
            one.spec.ready
            for one in self.controllers.values()
            if one.spec.ready and one.primary and one.primary.selects(resource, entry)
        )
        return types if READY in types and not is_built_in(resource.group) else ()

    def with_keys(self) -> list[Controller]:
        return [one for one in self.controllers.values() if one.name != HOOK_READS]

    def all_controllers(self) -> list[Controller]:
        return [*self.controllers.values(), *self.mappers]

    def bind_kinds(self, catalog: Catalog) -> bool:
        """A kind that was once resolved stays so. True if one has turned out to be missing."""
        spellings = sorted({source.spec.kind for source in self._sources()})
        were_missing, self.missing_kinds, is_news = self.missing_kinds, {}, False
        for spelling in spellings:
            try:
                resource = catalog.resolve(spelling)
            except SetupError as error:
                if spelling not in self.kinds:
                    self.missing_kinds[spelling] = str(error)
                    is_news |= isinstance(error, UnknownKind) and spelling not in were_missing
                continue
            if spelling in were_missing:
                self._late_kinds.add(resource.name)
            self.bind(spelling, resource)
        return is_news

    def bind(self, spelling: str, resource: ResourceType) -> None:
        if self.kinds.get(spelling) != resource:
            self.kinds[spelling] = resource
            self._cover_soon()

    def set_namespaces(self, names: frozenset[str] | None) -> None:
        self.division.set_namespaces(names)
        if names != self.namespaces:
            self.namespaces = names
            self._sorted_namespaces = [ALL_NAMESPACES] if names is None else sorted(names)
            self._cover_soon()

    def follow_namespaces(self, selector: str) -> None:
        self.set_namespaces(frozenset())
        scope = WatchScope(NAMESPACES, ALL_NAMESPACES, selector, metadata_only=True)
        self.namespace_store = self._parts.cache.subscribe(scope, self)

    def changed(self, store: Store, change: Change) -> None:
        if not change.listed and change.type != "MODIFIED":
            self.listed(store)

    def listed(self, store: Store) -> None:
        self.set_namespaces(frozenset(store.entries))

    def namespaces_of(self, resource: ResourceType, pinned: str | None = None) -> Sequence[str]:
        if not resource.namespaced:
            return [ALL_NAMESPACES]
        if pinned is not None:
            return [self._own_namespace if pinned == OWN_NAMESPACE else pinned]
        return self._sorted_namespaces

    def is_covered(self) -> bool:
        """Whether every watch that the shards need has listed, or never will."""
        is_changing = self._parts.jobs.is_busy_with(self) or self.division.awaits_namespaces
        return not is_changing and all(source.settled for source in self._sources())

    def cover_shards(self) -> None:
        self.division.forget()
        self._cover_soon()

    def is_startup(self, store: Store) -> bool:
        has_run = any(controller.stats.outcomes for controller in self.controllers.values())
        return not (has_run or self._is_reloaded or store.scope.resource.name in self._late_kinds)

    def throttled(self, store: Store) -> None:
        if store.synced:
            store.pause_ends = store.pause_ends or self._parts.now + LONGEST_PAUSE
            for source in store.subscribers:
                self._throttled.setdefault(source, {})[store] = store.pause_ends

    def start_and_pause(self) -> None:
        """A controller starts when its caches have synced, or when it has waited long enough."""
        now = self._parts.now
        for controller in list(self.starting):
            if now >= controller.created + self._sync_timeout or self._settled(controller):
                self.starting.remove(controller)
                controller.start()
                if controller.name != HOOK_READS:
                    self._parts.outbox.append(_describe_start(controller))
        if self._throttled:
            for source, stores in list(self._throttled.items()):
                while stores and not _pauses(source, *next(reversed(stores.items())), now):
                    stores.popitem()
                if not stores:
                    del self._throttled[source]
            paused = self._throttled.keys()
            for one in self.controllers.values():
                one.queue.active = one.started and paused.isdisjoint(one.sources.values())

    def next_deadline(self) -> float:
        """When `start_and_pause` has something to do even if nothing else happens."""
        if not (self._throttled or self.starting):
            return math.inf
        pauses = [next(reversed(stores.values())) for stores in self._throttled.values()]
        return min(pauses + [one.created + self._sync_timeout for one in self.starting])

    def _sources(self) -> Iterator[Source]:
        for controller in self.controllers.values():
            yield from controller.sources.values()

    def _settled(self, controller: Controller) -> bool:
        if self.namespace_store and not self.namespace_store.synced:
            return False
        if self.division.awaits_namespaces:
            return False
        # A task that starts at once would let a cold replica take Leases.
        if controller.spec.mode == "task" and any(map(self._is_syncing, self.starting)):
            return False
        if self._parts.jobs.is_busy_with(self):
            return False  # It may have yet to get some of its stores.
        if controller.primary and controller.primary.resource is None:
            return False
        mapping = (item for one in controller.mappers.values() for item in one.queue.items.values())
        return all(
            source.settled if source.resource else source.spec.kind in self.missing_kinds
            for source in controller.sources.values()
        ) and all(item.failures for item in mapping)

    def _is_syncing(self, controller: Controller) -> bool:
        primary = controller.primary
        is_missing = primary and primary.spec.kind in self.missing_kinds
        return controller.spec.mode != "task" and not is_missing

    def _connect(self, controller: Controller, spec: ControllerSpec) -> None:
        """Give it exactly the sources and mappers of this spec, keeping those that it has."""
        controller.spec, controller.queue.limit = spec, spec.concurrency or math.inf
        controller.queue.group_of = controller.group_of if spec.group else None
        sources, mappers = controller.sources, controller.mappers
        controller.sources, controller.mappers = {}, {}
        for watch in dict.fromkeys(_watches_of(spec)):
            source = sources.get(watch) or Source(
                watch, self._parts, controller.changed, controller.kind_came
            )
            controller.sources[watch] = source
            if isinstance(watch.route, ToFunction):
                mapper = mappers.get(source)
                if not isinstance(mapper, MappingController):
                    mapper = MappingController(controller, source, watch.route.number, self._parts)
                mapper.spec = msgspec.structs.replace(mapper.spec, timeout=spec.timeout)
                controller.mappers[source] = mapper
                self.mappers.append(mapper)
        controller.primary = controller.sources[spec.primary] if spec.primary else None

    def _cover_soon(self) -> None:
        self._parts.jobs.coalesce(self, self._cover_until_redeclared, begin=True)

    def _cover_until_redeclared(self) -> Job[None]:
        controllers = self.controllers
        for _ in self._cover():
            yield
            if self.controllers is not controllers:
                return  # `declare` has done it all, and has closed sources that this still holds.

    def _cover(self) -> Job[None]:
        pace = Pace()
        for controller in self.controllers.values():
            primary, left = controller.primary, partial(self._left, controller)
            # Related objects map to keys only once it is known what a key looks like.
            if primary and primary.spec.kind not in self.kinds:
                continue
            for spec, source in controller.sources.items():
                if resource := self.kinds.get(spec.kind):
                    namespaces = self.namespaces_of(resource, spec.namespace)
                    if self._parts.ownership.by_namespace:
                        own = self.kinds[primary.spec.kind] if primary else None
                        namespaces = self.division.narrow(
                            controller.spec, own, spec, resource, namespaces
                        )
                    indexes = self._indexes_for(controller, resource) if source is primary else ()
                    is_late = (
                        controller.started
                        and source.resource is None
                        and resource.name in self._late_kinds
                    )
                    yield from source.cover(resource, namespaces, frozenset(indexes), left, pace)
                    if is_late:
                        controller.kind_came()

    def _indexes_for(self, controller: Controller, primary: ResourceType) -> Iterator[IndexName]:
        """What its routes look up among its own objects."""
        for spec, source in controller.sources.items():
            if source.indexed_path is not None and (watched := self.kinds.get(spec.kind)):
                by_namespace = watched.namespaced and primary.namespaced and not spec.namespace
                selects = isinstance(spec.route, ToSelecting)
                yield IndexName(source.indexed_path, by_namespace, selects)

    def _left(self, controller: Controller, source: Source, store: Store) -> None:
        self._parts.jobs.add(controller.stopped_watching(source, store))


def _pauses(source: Subscriber, store: Store, until: float, now: float) -> bool:
    return store.cut_off and until > now and source in store.subscribers


def _describe_start(controller: Controller) -> LogLine:
    lacking = [spec.kind_name for spec, one in controller.sources.items() if not one.resource]
    stores = [store for source in controller.sources.values() for store in source.stores.values()]
    lacking += [str(store.scope) for store in stores if not store.synced]
    if lacking:
        return LogLine(f"Controller {controller.name} started, still without {some(lacking)}.")
    cached = count(sum(len(store.entries) for store in set(stores)), "object")
    return LogLine(f"Controller {controller.name} started, with {cached} cached.", is_warning=False)


def _same_keys(old: ControllerSpec, new: ControllerSpec) -> bool:
    kinds = [spec.primary and spec.primary.kind for spec in (old, new)]
    return old.mode == new.mode and kinds[0] == kinds[1]


def _watches_of(spec: ControllerSpec) -> Iterator[WatchSpec]:
    if primary := spec.primary:
        yield primary
        if spec.finalizer and (primary.labels or primary.fields):
            # Selectors hide an object that left them, though it may still carry our finalizer.
            route = ToFinalize(spec.finalizer)
            yield WatchSpec(
                kind=primary.kind, route=route, namespace=primary.namespace, metadata_only=True
            )
    yield from spec.watches
