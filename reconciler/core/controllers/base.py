"""What every kind of controller has: its sources, its queue, and the way from one to the other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store, Writer
from reconciler.core.controllers.backlog import Backlog
from reconciler.core.controllers.fanout import Fanout
from reconciler.core.controllers.guessing import Example
from reconciler.core.controllers.owners import owners_woken_by
from reconciler.core.controllers.parts import Parts
from reconciler.core.instructions import LogLine, StartRun
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.pacing.shrinking import shrink
from reconciler.core.scheduling.failing import FailingKeys
from reconciler.core.scheduling.fights import Fights
from reconciler.core.scheduling.queue import Cause, Gate, Item, Queue, backoff
from reconciler.core.scheduling.stats import History, Stats
from reconciler.core.scheduling.waits import Waits
from reconciler.core.watching.sources import Source
from reconciler.core.watching.watcher import Watcher
from reconciler.declared import ControllerSpec
from reconciler.errors import BadRequest
from reconciler.log_once import LogOnce
from reconciler.objects.entry import Entry
from reconciler.objects.filters import group_of
from reconciler.objects.resource import ResourceType, cluster_prefix, split_cluster, split_key
from reconciler.routes import KeySet, ToFinalize, ToOwner, ToSearched
from reconciler.text import span
from reconciler.wire import Done, Read, Run, Track, TrackList
from reconciler.wire.work import Work

MAX_DEFERRED = 10_000
MAX_READS_AHEAD = 32


@dataclass(slots=True, eq=False)
class Running:
    """One run, from its start until its end."""

    id: int
    controller: "Controller"
    item: Item
    seat: int
    cause: Cause
    urgent: bool
    started: float
    shard: int = 0
    version: int = 0  # Of the object that it was given.
    lost_members: tuple[
        str, ...
    ] = ()  # What it reports of these may be of a cluster that has left.
    change: Change | None = None  # What an events handler or a mapping function was given.
    # Triggers that came during the run. Each may yet turn out to be the run's own write.
    deferred: dict[Origin, tuple[Cause, float]] = field(default_factory=dict)
    # The trigger of another controller's failure, which counts only if this run succeeds.
    failure_of_other: Cause | None = None
    own_writes: set[Origin] = field(default_factory=set)
    answered_ahead: list[Read] = field(default_factory=list)
    asked: list[Read] = field(default_factory=list)  # Those worth answering ahead next time.
    tracks: list[Track] = field(default_factory=list)
    tracked_lists: list[TrackList] = field(default_factory=list)
    # By a resource's id and an object's key. Kept only for a key that tracks objects.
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


class Controller(Watcher, ABC):
    """Turns changes into runs of keys. Each mode overrides the policies in which it differs."""

    backlog: Backlog | None = None  # If it has one, only an event can wake a key.

    def __init__(self, spec: ControllerSpec, parts: Parts) -> None:
        super().__init__(spec.name, parts.clock.now)
        self.spec = spec
        self.queue = ControllerQueue(controller=self, gates={Gate.SYNCING})
        self.peers: Callable[[], Sequence[Controller]] = tuple  # Those of its kind, itself too.
        self.mappers: dict[Source, Controller] = {}  # For each source with a to= function.
        self.running: dict[str, Running] = {}
        self.failing = FailingKeys(self.queue)
        self.waits = Waits()
        self.fights = Fights()
        self.last_reads: dict[str, tuple[Read, ...]] = {}  # By key.
        self.example: Example | None = None  # For the keys that have none of those.
        self.last_wanted: dict[str, Wanted] = {}
        self.awaited_by: dict[str, set[str]] = {}  # Who must prune again when that changes.
        self.stats = Stats()
        self.history = History()
        self._parts = parts
        self._warned = LogOnce()
        self._fanout = Fanout(parts.jobs, self.running, self.wake)

    # What wakes a key.

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        """Act on a change that has passed the filter."""
        origin, urgent = self.origin_of(source, change), not change.initial
        if isinstance(source.route, ToSearched):
            self._fanout.wake(self.key_sets(source.route, change), change, cause, origin)
            return
        if self.spec.children_finalizer and type(source.route) is ToOwner:
            keys = owners_woken_by(source, self.primary, change)
        else:
            prefix = self.prefix_for(change)
            keys = [prefix + key for key in source.keys_woken_by(change, self.primary)]
        for key in keys:
            self.wake(key, cause, urgent=urgent, origin=origin, writer=change.writer)

    def key_sets(self, route: ToSearched, change: Change) -> list[KeySet]:
        primary, old, new = self.primary, change.old, change.entry
        assert primary is not None
        sets = route.key_sets(new, primary)
        sets += route.former_key_sets(old, new, primary) if old else []
        if primary.bad_selector:
            (key, why), primary.bad_selector = primary.bad_selector, None
            text = f"Controller {self.name}: {route.path} of {key} selects nothing. {why}"
            self.warn_once(f"selector {key}", text)
        prefix = self.prefix_for(change)  # An object at home concerns the keys of every member.
        return [one for one in sets if one.prefix == prefix] if prefix else sets

    def origin_of(self, source: Source, change: Change) -> Origin | None:
        return source.origin_of(change)

    def passes_filter(self, source: Source, change: Change) -> bool:
        return source.passes_filter(change, self.primary)

    def start(self) -> None:
        super().start()
        self.queue.set_gate(Gate.SYNCING, is_shut=False)

    def may_start(self, syncing: Iterable[Watcher]) -> bool:
        mapping = (item for one in self.mappers.values() for item in one.queue.items.values())
        return all(item.failures for item in mapping)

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

    def kind_came_or_went(self) -> None:
        if self.started:
            self.trigger_all()

    def shards_lost(self) -> None:
        """Some keys belong to another replica now."""

    def resized(self) -> None:
        """Some keys belong to another worker now."""

    def defers(self, run: Running) -> bool:
        """Whether a trigger must wait, since the run may yet report it as its own write."""
        return True

    # What a run is given, and what its end means.

    @abstractmethod
    def work_for(self, run: Running) -> Work | None:
        """What the run is to do, or None if there is nothing to run."""

    def begin(self, run: Running, message: Run) -> StartRun:
        return StartRun(message, run.seat, run.started, message.timeout)

    def end(self, run: Running) -> None:
        del self.running[run.item.key]
        if run.deferred:
            self._release_deferred(run)

    def note_own_write(self, run: Running, origin: Origin) -> None:
        run.own_writes.add(origin)

    def write_begins(self, run: Running) -> None:
        """Only endless runs announce their writes."""

    def write_ended(self, run: Running) -> None:
        """A write that the run announced has been reported, or has failed."""

    def accepts_enqueue(self, target: "Controller", key: str) -> bool:
        """False if its run's `ctx.enqueue` of this key is to be passed over without an error."""
        return True

    def note_outcome(self, run: Running, done: Done) -> None:
        """Remember what the key read, to answer that ahead of its next run."""
        if run.asked or done.unread or (run.answered_ahead and run.item.key not in self.last_reads):
            used = [one for at, one in enumerate(run.answered_ahead) if at not in done.unread]
            if questions := tuple(dict.fromkeys(used + run.asked))[:MAX_READS_AHEAD]:
                self.last_reads[run.item.key] = questions
                self.example = Example(run.item.key, questions)
            else:
                self.last_reads.pop(run.item.key, None)
                self.example = None

    def note_death(self, run: Running) -> None:
        """Its worker has died, and nobody has been blamed yet."""

    def retry_delay(self, item: Item) -> float:
        return backoff(item.failures, *self.spec.backoff or ())

    def gives_up(self, run: Running, done: Done) -> bool:
        return False

    def go_on_after(self, run: Running, done: Done) -> None:
        """The run will not be repeated."""

    # Its keys.

    def grouped_state(self, key: str) -> Entry | None:
        """The state of the object that the key's next run would get."""
        return None

    def group_of(self, key: str) -> str:
        entry = self.grouped_state(key)
        group = group_of(self.spec.group, entry) if entry and self.spec.group else ""
        return group and self.prefix_of(key) + group

    def prefix_of(self, key: str) -> str:
        """The part of this key that names its cluster."""
        in_members = self.primary and self.primary.spec.in_members
        return cluster_prefix(split_cluster(key)[0]) if in_members else ""

    def prefix_for(self, change: Change) -> str:
        """A member's object names keys of that member, unless the controller's are at home."""
        return change.prefix and self.prefix_of(change.prefix)

    def has_namespaced_keys(self, primary: ResourceType | None) -> bool:
        return primary is not None and primary.namespaced

    def shard_of(self, key: str) -> int:
        return self._parts.shards.shard_of(key)

    def serves(self, key: str) -> bool:
        return self._parts.shards.serves(key)

    def may_run(self, key: str) -> bool:
        return self.serves(key)

    def has_object(self, key: str) -> bool:
        return any(one.entry(key) for one in self.sources.values() if one.route.is_primary)

    def is_gone(self, key: str) -> bool:
        """Whether what is remembered for this key can be dropped."""
        return key not in self.queue.items and not (self.primary and self.primary.entry(key))

    def unselected(self, key: str) -> Entry | None:
        """The metadata of an object that carries our finalizer, even outside the selectors."""
        sources = (one for one in self.sources.values() if isinstance(one.route, ToFinalize))
        return next(filter(None, (source.entry(key) for source in sources)), None)

    def delays_finalizing(self, objects: Source, key: str) -> bool:
        return False

    def tidy(self) -> Job[None]:
        """Drop what is remembered for keys that left without a last run."""
        yield from self.failing.tidy(lambda key: self.serves(key) and self.has_object(key))
        self.fights.forget_ended(self._parts.clock.now)
        tables = (
            self.fights.keys,
            self.last_reads,
            self.last_wanted,
            self.awaited_by,
            self.waits.keys,
            self.waits.paused,
        )
        for table in tables:
            for keys in steps(list(table)):
                for key in keys:
                    if not self.serves(key) or self.is_gone(key):
                        table.pop(key, None)
                yield
        shrink(*tables, self.queue.items, self.queue.spares)
        for lane in self.queue.lanes.values():
            shrink(lane.high, lane.low)

    # From "something happened" to the queue.

    def changed(self, source: Source, store: Store, change: Change) -> None:
        is_filtered = change.type == "MODIFIED" and source.spec.on != "any"
        if is_filtered and not self.passes_filter(source, change):
            self.stats.filtered += 1
        elif change.initial and self.primary and not (self.started or source.route.is_primary):
            return  # Before it starts, each of its keys is waiting anyway.
        else:
            what = "listed" if change.initial else change.type.lower()
            cause = (what, store.resource_id, change.entry.key)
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
        self.wake_valid(key, cause, urgent, origin, writer)

    def wake_valid(
        self, key: str, cause: Cause, urgent: bool, origin: Origin | None, writer: Writer | None
    ) -> None:
        """For a key that is known to have the right form."""
        if not self.serves(key):
            return
        if origin is not None:
            run = self.running.get(key)
            if writer == (self.name, key) or (run and origin in run.own_writes):
                self.stats.echoes += 1
                return
            if run and len(run.deferred) < MAX_DEFERRED and self.defers(run):
                run.deferred.setdefault(origin, (cause, self._parts.clock.now))
                return
        self._request(key, cause, self._parts.clock.now, urgent)

    def _release_deferred(self, run: Running) -> None:
        """The run has reported all its writes, so what is still deferred came from someone else."""
        for cause, since in run.deferred.values():
            self._request(run.item.key, cause, since, True)
        run.deferred.clear()

    def schedule(self, key: str, why: str, *, delay: float = 0, urgent: bool = True) -> None:
        """Ask for a run that is no trigger, so it is neither debounced nor counted."""
        now, scheduler = self._parts.clock.now, self._parts.scheduler
        scheduler.request(self.queue, key, (why, "", ""), at=now + delay, now=now, urgent=urgent)

    def _request(self, key: str, cause: Cause, since: float, urgent: bool) -> None:
        at, now = since + self.spec.debounce if urgent else since, self._parts.clock.now
        if self.fights.keys:
            at = max(at, self.fights.rest_of(key))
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
        if resource and resource.cluster:
            cluster, key = split_cluster(key)
            if not cluster:
                return "a cluster's name, a colon and an object's key"
        if not resource or resource.namespaced == bool(split_key(key)[0]):
            return None
        return "namespace/name" if resource.namespaced else "a name without a namespace"

    def describe_run(self, run: Running, now: float, is_stopping: bool) -> str:
        """For `explain`. `is_stopping` if the operator is."""
        text = f"Attempt {run.item.failures + 1} has run for {span(now - run.started)}."
        if run.item.due is not None and not is_stopping:
            return f"{text} It was woken meanwhile, so one more run follows."
        if run.deferred and not is_stopping:
            return (
                f"{text} Something changed meanwhile. Unless it wrote that, one more run follows."
            )
        return text

    def describe_idle(self, key: str) -> str:
        return "Nothing has woken it since its last run."
