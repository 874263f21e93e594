"""What every kind of controller has: its sources, its queue, and the gate between the two."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store, Writer
from reconciler.core.controllers.backlog import Backlog
from reconciler.core.controllers.groups import Groups
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.referrers import Referrers
from reconciler.core.instructions import LogLine
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.scheduling.queue import Cause, Item, Queue, backoff
from reconciler.core.scheduling.stats import History, Stats
from reconciler.core.watching.sources import Source
from reconciler.declared import ALL_NAMESPACES, ControllerSpec, WatchSpec
from reconciler.errors import BadRequest
from reconciler.log_once import LogOnce
from reconciler.objects.entry import Entry
from reconciler.objects.filters import group_of
from reconciler.objects.resource import ResourceType, split_key
from reconciler.routes import ToOwner, ToReferrers, ToSelecting
from reconciler.wire import Done, Read, Track
from reconciler.wire.work import Work

MAX_HELD = 10_000
MAX_CHECKED_RETRIES = 500


@dataclass(slots=True, eq=False)
class Running:
    id: int
    controller: "Controller"
    item: Item
    seat: int
    cause: Cause
    urgent: bool
    started: float
    shard: int = 0
    version: int = 0  # Of the object that it was given.
    is_stopping: bool = False
    change: Change | None = None  # What an events handler or a mapping function was given.
    # Triggers that came during the run. Each may yet turn out to be the run's own write.
    held: dict[Origin, tuple[Cause, float]] = field(default_factory=dict)
    # The trigger of another controller's failure, which counts only if this run succeeds.
    failure_of_other: Cause | None = None
    writes_under_way: int = 0  # Only a daemon announces its writes.
    has_hold_alarm: bool = False
    own: set[Origin] = field(default_factory=set)
    answered_ahead: list[Read] = field(default_factory=list)
    asked: list[Read] = field(default_factory=list)  # Those worth answering ahead next time.
    tracks: list[Track] = field(default_factory=list)
    # By a resource's name and an object's key. Kept only for a key that tracks objects.
    written: dict[tuple[str, str], Entry] = field(default_factory=dict)

    @property
    def writer(self) -> Writer:
        return self.controller.name, self.item.key


class Wanted(NamedTuple):
    """What a key's last whole run wanted of the kinds that it shares with other controllers."""

    version: int  # Of the object that the run was given.
    children: frozenset[tuple[str, str]]


@dataclass(slots=True, eq=False, kw_only=True)
class ControllerQueue(Queue):
    controller: "Controller"


class Controller(ABC):
    backlog: Backlog | None = None  # If it has one, only an event can wake a key.
    mapped: WatchSpec | None = None  # The watch whose to= function it runs, if it has no handler.

    def __init__(self, spec: ControllerSpec, parts: Parts) -> None:
        self.spec = spec
        self.name = spec.name
        self.created = parts.now
        self.started = False
        self.queue = ControllerQueue(controller=self)
        self.sources: dict[WatchSpec, Source] = {}
        self.primary: Source | None = None  # The source of its own objects, if it has any.
        self.mappers: dict[Source, Controller] = {}  # For each source with a to= function.
        self.running: dict[str, Running] = {}
        # The error of each key whose last run failed and is not retried. The queue knows the rest.
        self.failed_for_good: dict[str, str] = {}
        # Keys whose last run failed and is retried, and a few that have since left without a run.
        self._retried: dict[str, None] = {}
        self.last_reads: dict[str, tuple[Read, ...]] = {}  # By key.
        self.last_wanted: dict[str, Wanted] = {}
        self.awaited_by: dict[str, set[str]] = {}  # Who must prune again when that changes.
        self.stats = Stats()
        self.history = History()
        self._parts = parts
        self._warned = LogOnce()
        self._referrers = Referrers(parts.jobs, self.running, self.wake)
        self._groups = Groups(parts.jobs, self.running, self.wake)

    # What differs between the kinds of controller.

    @property
    def declared_name(self) -> str:
        """The name under which a worker finds the function to call."""
        return self.name

    @abstractmethod
    def work_for(self, run: Running) -> Work | None:
        """What the run is to do, or None if there is nothing to run."""

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        """Act on a change that has passed the filter."""
        origin, urgent = self.origin_of(source, change), not change.initial
        if isinstance(source.route, ToSelecting):
            self._groups.wake(self.groups_woken_by(source.route, change), change, cause, origin)
            return
        if isinstance(source.route, ToReferrers) and self.primary:
            self._referrers.wake(self.primary, source.route, change, cause, origin)
            return
        for key in source.keys_woken_by(change, self.primary):
            self.wake(key, cause, urgent=urgent, origin=origin, writer=change.writer)

    def groups_woken_by(self, route: ToSelecting, change: Change) -> list[Collection[str]]:
        primary, old, new = self.primary, change.old, change.entry
        assert primary is not None
        groups = route.groups(new, primary)
        if old and route.path and old.labels() != new.labels():
            groups += route.groups(old, primary)
        if primary.bad_selector:
            (key, why), primary.bad_selector = primary.bad_selector, None
            text = f"Controller {self.name}: {route.path} of {key} selects nothing. {why}"
            self.warn_once(f"selector {key}", text)
        return groups

    def origin_of(self, source: Source, change: Change) -> Origin | None:
        return source.origin_of(change)

    def passes_filter(self, source: Source, change: Change) -> bool:
        return source.passes_filter(change, self.primary)

    def start(self) -> None:
        self.started = self.queue.active = True

    def replay(self, shards: frozenset[int] | None = None) -> None:
        """Wake its keys as at its start, in all or some replica shards."""
        for source in self.sources.values():
            if source.route.is_primary:
                source.replay(shards)

    def reloaded(self) -> None:
        self.last_wanted.clear()
        self.replay()  # New code should see every key.

    def trigger_all(self) -> None:
        self.replay()

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        """A namespace has left. That deletes nothing, so by default nothing runs."""
        yield

    def grouped_state(self, key: str) -> Entry | None:
        """The state of the object that the key's next run would get."""
        return None

    def group_of(self, key: str) -> str:
        entry = self.grouped_state(key)
        return group_of(self.spec.group, entry) if entry and self.spec.group else ""

    def holds(self, run: Running) -> bool:
        """Whether a trigger must wait, since the run may yet report it as its own write."""
        return True

    def write_ended(self, run: Running) -> None:  # noqa: B027
        """A write that the run announced has been reported, or has failed."""

    def kind_came(self) -> None:
        """A related kind can be read now. Runs so far have had to do without it."""
        if self.started and not (self.backlog or self.spec.lasts or self.spec.mode == "hooks"):
            self.trigger_all()

    def shard_of(self, key: str) -> int:
        return self._parts.ownership.shard_of(key)

    def serves(self, key: str) -> bool:
        return self._parts.ownership.owns(key)

    def may_run(self, key: str) -> bool:
        return self.serves(key)

    def has_object(self, key: str) -> bool:
        return any(one.entry(key) for one in self.sources.values() if one.route.is_primary)

    def is_gone(self, key: str) -> bool:
        """Whether what is remembered for this key can be dropped."""
        return key not in self.queue.items and not (self.primary and self.primary.entry(key))

    def retry_delay(self, item: Item) -> float:
        return backoff(item.failures, *self.spec.backoff or ())

    def gives_up(self, run: Running, done: Done) -> bool:
        return False

    def go_on_after(self, run: Running, done: Done) -> None:  # noqa: B027
        """The run will not be repeated."""

    # The gate between "something happened" and the queue.

    def changed(self, source: Source, store: Store, change: Change) -> None:
        is_filtered = change.type == "MODIFIED" and source.spec.on != "any"
        if is_filtered and not self.passes_filter(source, change):
            self.stats.filtered += 1
        elif change.initial and self.primary and not (self.started or source.route.is_primary):
            return  # Before it starts, each of its keys is waiting anyway.
        else:
            what = "listed" if change.initial else change.type.lower()
            cause = (what, store.resource_name, change.entry.key)
            self.mappers.get(source, self).receive(source, change, cause)

    def wake(
        self,
        key: str,
        cause: Cause,
        *,
        urgent: bool = True,
        origin: Origin | None = None,
        writer: Writer | None = None,
    ) -> None:
        """Ask for a run. Give `origin` only for a change that may be the key's own write."""
        if form := self._expected_form(key):
            self.warn_once(
                "to=",
                f"A to= of controller {self.name} gave {key!r}, which is no key of it and "
                f"wakes nothing. Its keys are {form}.",
            )
        if not self.serves(key):
            return
        if origin is not None:
            run = self.running.get(key)
            if writer == (self.name, key) or (run and origin in run.own):
                self.stats.echoes += 1
                return
            if run and len(run.held) < MAX_HELD and self.holds(run):
                run.held.setdefault(origin, (cause, self._parts.now))
                return
        self._request(key, cause, self._parts.now, urgent)

    def release_held(self, run: Running) -> None:
        """The run has reported all its writes, so what is still held came from someone else."""
        for cause, since in run.held.values():
            self._request(run.item.key, cause, since, True)

    def schedule(self, key: str, why: str, *, delay: float = 0, urgent: bool = True) -> None:
        """Ask for a run that is no trigger, so it is neither debounced nor counted."""
        now, scheduler = self._parts.now, self._parts.scheduler
        scheduler.request(self.queue, key, (why, "", ""), at=now + delay, now=now, urgent=urgent)

    def _request(self, key: str, cause: Cause, since: float, urgent: bool) -> None:
        at, now = since + self.spec.debounce if urgent else since, self._parts.now
        if self._parts.scheduler.request(self.queue, key, cause, at=at, now=now, urgent=urgent):
            self.stats.adds += 1
        else:
            self.stats.merged += 1

    # Facts about it.

    def warn_once(self, topic: str, text: str) -> None:
        if self._warned.is_due(topic):
            self._parts.outbox.append(LogLine(text))

    def check_key(self, key: str) -> None:
        if form := self._expected_form(key):
            raise BadRequest(f"{key!r} is not a key of {self.name}. Its keys are {form}.")

    def _expected_form(self, key: str) -> str | None:
        """What its keys look like, if this one looks otherwise."""
        resource = self.primary and self.primary.resource
        if not resource or resource.namespaced == bool(split_key(key)[0]):
            return None
        return "namespace/name" if resource.namespaced else "a name without a namespace"

    def owning(self, resource: ResourceType) -> list[Source]:
        """The sources that `owns` declares for this kind."""
        owned = (one for one in self.sources.values() if isinstance(one.route, ToOwner))
        return [one for one in owned if one.resource and one.resource.name == resource.name]

    def owned_kinds(self) -> set[str]:
        owned = (one for one in self.sources.values() if isinstance(one.route, ToOwner))
        return {one.resource.name for one in owned if one.resource}

    def owned_stores(self, resource: ResourceType, namespace: str) -> list[Store]:
        found = (
            source.stores.get(ALL_NAMESPACES) or source.stores.get(namespace)
            for source in self.owning(resource)
        )
        return list(dict.fromkeys(filter(None, found)))

    def failing(self) -> Iterator[tuple[str, int, str]]:
        """Each key whose last run failed, with its failures in a row and its error."""
        for key in self._retried:
            if item := self._retry_of(key):
                yield key, item.failures, item.error
        for key, error in self.failed_for_good.items():
            yield key, 1, error

    def count_failing(self) -> int:
        """Of very many, some may have left since `forget_dropped_retries`."""
        retried = len(self._retried)
        if retried <= MAX_CHECKED_RETRIES:
            retried = sum(1 for key in self._retried if self._retry_of(key))
        return retried + len(self.failed_for_good)

    def note_end(self, key: str, *, is_retried: bool) -> None:
        if is_retried:
            self._retried[key] = None
        else:
            self._retried.pop(key, None)

    def forget_dropped_retries(self) -> Job[None]:
        for keys in steps(list(self._retried)):
            for key in keys:
                if not self._retry_of(key):
                    self._retried.pop(key, None)
            yield

    def _retry_of(self, key: str) -> Item | None:
        item = self.queue.items.get(key)
        return item if item and item.failures else None

    def is_woken_by(self, store: Store) -> bool:
        namespace = store.scope.namespace
        return any(
            one.wakes and one.stores.get(namespace) is store for one in self.sources.values()
        )
