"""Which controllers exist, what each of them watches and where, and when it may start."""

import math
from collections.abc import Iterator, Sequence

import msgspec

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.store import Change, Scope, Store
from reconciler.core.controller import Controller
from reconciler.core.sources import Source
from reconciler.core.triggers import Triggers
from reconciler.objects.resource import ResourceType
from reconciler.wire import AGGREGATE_KEY, ALL_NAMESPACES, OWN_NAMESPACE, ControllerSpec, WatchSpec

NAMESPACES = ResourceType("", "v1", "namespaces", "Namespace", namespaced=False)


class Wiring:
    def __init__(self, cache: Cache, triggers: Triggers) -> None:
        self.controllers: dict[str, Controller] = {}
        self.starting: list[Controller] = []
        self.namespaces: frozenset[str] | None = None  # None is all of them.
        self.namespace_store: Store | None = None  # Set while a selector picks the namespaces.
        self.kinds: dict[str, ResourceType] = {}  # By spelling.
        self.missing_kinds: dict[str, str] = {}  # Why each cannot be resolved.
        self.mappers: list[Source] = []
        self._cache = cache
        self._triggers = triggers
        self.own_namespace = "default"

    def declare(self, specs: Sequence[ControllerSpec]) -> None:
        """Install these controllers. What stays the same keeps its queue and its watches."""
        earlier, self.controllers = self.controllers, {}
        unused: list[Source] = []
        for spec in specs:
            controller = earlier.get(spec.name)
            if controller and _same_keys(controller.spec, spec):
                del earlier[spec.name]
                unused += self._redeclare(controller, spec)
                if spec.mode != "events":
                    self.replay(controller)  # New code should see every key.
            else:
                controller = Controller(spec, self._triggers.now)
                self._redeclare(controller, spec)
            self.controllers[spec.name] = controller
        self.starting = [one for one in self.controllers.values() if not one.started]
        self.mappers = [source for source in self.sources() if source.mapper]
        self._cover()
        # Only now, so that a store which is still wanted is not closed in between.
        for controller in earlier.values():
            self._triggers.scheduler.close(controller.queue)
            unused += controller.sources.values()
        for source in unused:
            source.close()
            if source.mapper:
                self._triggers.scheduler.close(source.mapper.queue)

    def all_controllers(self) -> list[Controller]:
        """With the hidden ones of mapping functions."""
        return [*self.controllers.values(), *filter(None, (one.mapper for one in self.mappers))]

    def sources(self) -> Iterator[Source]:
        for controller in self.controllers.values():
            yield from controller.sources.values()

    def bind(self, spelling: str, resource: ResourceType) -> None:
        self.missing_kinds.pop(spelling, None)
        if self.kinds.get(spelling) != resource:
            self.kinds[spelling] = resource
            self._cover()

    def set_namespaces(self, names: frozenset[str] | None) -> None:
        if names != self.namespaces:
            self.namespaces = names
            self._cover()

    def follow_namespaces(self, selector: str) -> None:
        self.set_namespaces(frozenset())
        scope = Scope(NAMESPACES, ALL_NAMESPACES, selector, metadata_only=True)
        self.namespace_store = self._cache.subscribe(scope, self)

    def changed(self, store: Store, change: Change) -> None:
        if not change.listed and change.type != "MODIFIED":
            self.listed(store)

    def listed(self, store: Store) -> None:
        self.set_namespaces(frozenset(store.entries))

    def namespaces_of(self, resource: ResourceType, pinned: str | None = None) -> list[str]:
        if not resource.namespaced:
            return [ALL_NAMESPACES]
        if pinned is not None:
            return [self.own_namespace if pinned == OWN_NAMESPACE else pinned]
        return [ALL_NAMESPACES] if self.namespaces is None else sorted(self.namespaces)

    def start_ready(self, *, sync_timeout: float) -> list[Controller]:
        """Start the controllers whose caches have synced, or that have waited long enough."""
        now = self._triggers.now
        ready = [
            controller
            for controller in self.starting
            if now >= controller.created + sync_timeout or self._settled(controller)
        ]
        for controller in ready:
            self.starting.remove(controller)
            controller.started = controller.queue.active = True
            self._wake_fixed_keys(controller)
        return ready

    def replay(self, controller: Controller, shards: frozenset[int] | None = None) -> None:
        """Wake its keys as at its start, in all or some replica shards."""
        for source in controller.sources.values():
            if controller.primary is None or source.spec.route in ("self", "finalizer"):
                source.replay(shards)
        if controller.started:
            self._wake_fixed_keys(controller)

    def _wake_fixed_keys(self, controller: Controller) -> None:
        if controller.spec.mode != "aggregate":
            return
        routed = [spec for spec in controller.sources if spec.route != "none"]
        keys = [spec.argument for spec in routed if spec.route == "fixed"]
        for key in dict.fromkeys(keys if routed else [AGGREGATE_KEY]):
            self._triggers.wake(controller, key, ("started", "", ""), urgent=False)

    def _settled(self, controller: Controller) -> bool:
        namespaces = self.namespace_store
        if namespaces and not namespaces.synced:
            return False
        if controller.primary and controller.primary.resource is None:
            return False
        return all(
            source.settled if source.resource else source.spec.kind in self.missing_kinds
            for source in controller.sources.values()
        )

    def _redeclare(self, controller: Controller, spec: ControllerSpec) -> list[Source]:
        """Returns the sources that the controller no longer has."""
        controller.spec = spec
        controller.queue.limit = spec.concurrency or math.inf
        earlier, controller.sources = controller.sources, {}
        for watch in dict.fromkeys(_watches_of(spec)):
            source = earlier.pop(watch, None) or self._new_source(controller, watch)
            controller.sources[watch] = source
            if mapper := source.mapper:
                mapper.spec = msgspec.structs.replace(mapper.spec, timeout=spec.timeout)
        controller.primary = controller.sources[spec.primary] if spec.primary else None
        return list(earlier.values())

    def _new_source(self, controller: Controller, watch: WatchSpec) -> Source:
        source = Source(controller, watch, self._cache, self._triggers)
        if watch.route == "function":
            name = f"{controller.name}/to-{watch.argument}"
            spec = ControllerSpec(name=name, mode="mapping")
            mapper = source.mapper = Controller(spec, self._triggers.now)
            mapper.maps_for = source
            mapper.started = mapper.queue.active = True
        return source

    def _cover(self) -> None:
        for controller in self.controllers.values():
            # Related objects map to keys only once it is known what a key looks like.
            if controller.spec.primary and controller.spec.primary.kind not in self.kinds:
                continue
            for spec, source in controller.sources.items():
                if resource := self.kinds.get(spec.kind):
                    source.cover(resource, self.namespaces_of(resource, spec.namespace))
                    source.prepare_index()


def _same_keys(old: ControllerSpec, new: ControllerSpec) -> bool:
    kinds = [spec.primary and spec.primary.kind for spec in (old, new)]
    return old.mode == new.mode and kinds[0] == kinds[1]


def _watches_of(spec: ControllerSpec) -> Iterator[WatchSpec]:
    if primary := spec.primary:
        yield primary
        if spec.finalizer and (primary.labels or primary.fields):
            # Selectors hide an object that left them, though it may still carry our finalizer.
            yield msgspec.structs.replace(
                primary,
                route="finalizer",
                argument=spec.finalizer,
                labels="",
                fields="",
                on="any",
                metadata_only=True,
            )
    yield from spec.watches
