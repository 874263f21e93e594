"""Which controllers exist, which sources each of them has, and when it may run."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import msgspec

from reconciler.core.cache.store import Store, Subscriber
from reconciler.core.controllers.aggregate import AggregateController
from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.endless import DaemonController, TaskController
from reconciler.core.controllers.events import EventsController
from reconciler.core.controllers.mapping import MappingController
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.peers import Peers
from reconciler.core.controllers.reconcile import ReconcileController
from reconciler.core.instructions import LogLine
from reconciler.core.scheduling.queue import Gate
from reconciler.core.watching.declared import DeclaredWatches
from reconciler.core.watching.sources import Source
from reconciler.core.watching.watcher import Watcher
from reconciler.declared import ControllerSpec, Mode, WatchSpec
from reconciler.errors import BadRequest
from reconciler.routes import ToFinalize, ToFunction, ToOwner
from reconciler.text import count, some

LONGEST_PAUSE = 120  # A kind whose conversion webhook is down gets 429 for ever.

_CLASSES: dict[Mode, type[Controller]] = {
    "reconcile": ReconcileController,
    "aggregate": AggregateController,
    "events": EventsController,
    "daemon": DaemonController,
    "task": TaskController,
}


class Wiring:
    """Makes the controllers from their declarations, and starts and pauses them."""

    def __init__(self, parts: Parts, sync_timeout: float) -> None:
        self.controllers: dict[str, Controller] = {}
        self.mappers: list[MappingController] = []  # Those of all controllers.
        self.owners: list[Controller] = []  # Those with `owns`.
        self.starting: list[Watcher] = []
        self._hooks: Watcher | None = None
        # The stores that may pause a source's controller. Each step checks only the last of them.
        self._throttled: dict[Subscriber, dict[Store, float]] = {}
        self._is_reloaded = False
        self._parts = parts
        self._declared = parts.declared
        self._sync_timeout = sync_timeout

    def declare(
        self,
        specs: Sequence[ControllerSpec],
        hook_reads: Sequence[WatchSpec] | None,
        operator_namespace: str,
    ) -> None:
        """Install these controllers. What stays the same keeps its queue and its watches."""
        self._is_reloaded, before = bool(self._declared.watchers), self.all_controllers()
        earlier, self.controllers, self.mappers = self.controllers, {}, []
        for spec in specs:
            kept = earlier.get(spec.name)
            kept = kept if kept and _same_keys(kept.spec, spec) else None
            controller = kept or _CLASSES[spec.mode](spec, self._parts)
            self.controllers[spec.name] = controller
            self._configure(controller, spec)
            if kept:
                kept.reloaded()
        controllers = list(self.controllers.values())
        peers = Peers(controllers, self._parts.demand)
        for controller in controllers:
            controller.peers = partial(peers.of, controller)
        self.owners = [
            one for one in controllers if any(type(watch.route) is ToOwner for watch in one.sources)
        ]
        watchers: list[Watcher] = [*controllers]
        if hook_reads is None:
            self._hooks = None
        else:
            self._hooks = self._hooks or Watcher("<hooks>", self._parts.clock.now)
            self._connect(self._hooks, hook_reads)
            watchers.append(self._hooks)
        self.starting = [one for one in watchers if not one.started]
        self._declared.replace(watchers, operator_namespace)
        remaining = set(self.all_controllers())
        for controller in before:
            if controller not in remaining:
                self._parts.scheduler.close(controller.queue)

    def controller(self, name: str) -> Controller:
        if not self._declared.watchers:
            raise BadRequest("The operator is still starting. `reconciler status` shows how far.")
        if name not in self.controllers:
            choices = ", ".join(self.controllers) or "none"
            raise BadRequest(f"No controller named {name!r} is running. There are: {choices}.")
        return self.controllers[name]

    def all_controllers(self) -> list[Controller]:
        return [*self.controllers.values(), *self.mappers]

    def is_startup(self, store: Store) -> bool:
        has_run = any(controller.stats.outcomes for controller in self.controllers.values())
        is_late = store.prefix or store.resource_id in self._declared.late_kinds
        return not (has_run or self._is_reloaded or is_late)

    def throttled(self, store: Store) -> None:
        if store.synced and not store.prefix:  # One busy member must not pause the others' keys.
            store.pause_ends = store.pause_ends or self._parts.clock.now + LONGEST_PAUSE
            for source in store.subscribers:
                self._throttled.setdefault(source, {})[store] = store.pause_ends

    def start_and_pause(self) -> None:
        """A controller starts when its caches have synced, or when it has waited long enough."""
        now = self._parts.clock.now
        for watcher in list(self.starting):
            if now >= watcher.created + self._sync_timeout or self._may_start(watcher):
                self.starting.remove(watcher)
                watcher.start()
                if watcher is not self._hooks:
                    self._parts.outbox.append(_describe_start(watcher, self._declared))
        if self._throttled:
            for source, stores in list(self._throttled.items()):
                while stores and not _pauses(source, *next(reversed(stores.items())), now):
                    stores.popitem()
                if not stores:
                    del self._throttled[source]
            for one in self.controllers.values():
                is_spared = self._throttled.keys().isdisjoint(one.sources.values())
                one.queue.set_gate(Gate.THROTTLED, is_shut=not is_spared)

    def next_deadline(self) -> float:
        """When `start_and_pause` has something to do even if nothing else happens."""
        if not (self._throttled or self.starting):
            return math.inf
        pauses = [next(reversed(stores.values())) for stores in self._throttled.values()]
        return min(pauses + [one.created + self._sync_timeout for one in self.starting])

    def _may_start(self, watcher: Watcher) -> bool:
        declared = self._declared
        syncing = (one for one in self.starting if not declared.is_absent(one.primary))
        return declared.has_synced(watcher) and watcher.may_start(syncing)

    def _connect(self, watcher: Watcher, watches: Iterable[WatchSpec]) -> None:
        """Give it exactly these sources, keeping those that it has."""
        parts = self._parts
        watcher.sources = {
            watch: watcher.sources.get(watch)
            or Source(watch, watcher, parts.demand, parts.jobs, parts.shards)
            for watch in dict.fromkeys(watches)
        }

    def _configure(self, controller: Controller, spec: ControllerSpec) -> None:
        controller.spec, controller.queue.limit = spec, spec.concurrency or math.inf
        controller.queue.group_of = controller.group_of if spec.group else None
        self._connect(controller, _watches_of(spec))
        controller.primary = controller.sources[spec.primary] if spec.primary else None
        mappers, controller.mappers = controller.mappers, {}
        for watch, source in controller.sources.items():
            if isinstance(watch.route, ToFunction):
                mapper = mappers.get(source)
                if not isinstance(mapper, MappingController):
                    mapper = MappingController(controller, source, watch.route.number, self._parts)
                mapper.spec = msgspec.structs.replace(mapper.spec, timeout=spec.timeout)
                controller.mappers[source] = mapper
                self.mappers.append(mapper)


def _pauses(source: Subscriber, store: Store, until: float, now: float) -> bool:
    return store.cut_off and until > now and source in store.subscribers


def _describe_start(watcher: Watcher, declared: DeclaredWatches) -> LogLine:
    if watcher.primary and declared.goes_without(watcher.primary.spec):
        text = f"Controller {watcher.name} started, and rests until its kind is installed."
        return LogLine(text, is_warning=False)
    # A member that is late or lacks a kind gets a line of its own.
    unbound = (
        spec for spec, one in watcher.sources.items() if not (one.resource or spec.in_members)
    )
    if watcher.primary and watcher.primary.spec.in_members and not watcher.primary.resource:
        return LogLine(f"Controller {watcher.name} started, with no member yet.", is_warning=False)
    lacking = [spec.kind_name for spec in unbound if not declared.goes_without(spec)]
    stores = [store for source in watcher.sources.values() for store in source.stores.values()]
    lacking += [str(store.scope) for store in stores if not store.synced]
    if lacking:
        listed = some(list(dict.fromkeys(lacking)))
        return LogLine(f"Controller {watcher.name} started, still without {listed}.")
    cached = count(sum(len(store.entries) for store in set(stores)), "object")
    return LogLine(f"Controller {watcher.name} started, with {cached} cached.", is_warning=False)


def _same_keys(old: ControllerSpec, new: ControllerSpec) -> bool:
    kinds = [one and (one.kind, one.in_members) for one in (old.primary, new.primary)]
    return old.mode == new.mode and kinds[0] == kinds[1]


def _watches_of(spec: ControllerSpec) -> Iterator[WatchSpec]:
    if primary := spec.primary:
        yield primary
        for finalizer in spec.finalizers if primary.labels or primary.fields else ():
            # Selectors hide an object that left them, though it may still carry our finalizer.
            route = ToFinalize(finalizer)
            yield msgspec.structs.replace(
                primary, route=route, labels="", fields="", on="any", metadata_only=True
            )
    yield from spec.watches
