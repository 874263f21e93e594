"""`ctx.track`: baselines of deployed objects, compared with shared watches of their kinds."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.pacing.jobs import AT_ONCE, SMALL_OBJECT_BYTES, Job, Jobs, Pace
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.demand import Demand
from reconciler.declared import ALL_NAMESPACES
from reconciler.objects.entry import Entry
from reconciler.objects.filters import On, fingerprint
from reconciler.objects.resource import ResourceType, split_key
from reconciler.wire import Track, Within


class Wakeable(Hashable, Protocol):
    """What tracking needs of a controller."""

    name: str

    @property
    def running(self) -> Collection[str]: ...

    def wake(self, key: str, cause: Cause) -> None: ...


Tracking = tuple[Wakeable, str]  # A controller and its key.
Target = tuple[str, str, On]  # A resource's id, an object's key and the filter.


@dataclass(slots=True, eq=False)
class Baseline:
    who: Tracking
    store: Store
    key: str
    on: On
    version: int = 0
    applied: tuple[int, ...] = ()  # For a watch that started after those applies.
    state: tuple[str, bool, bytes] | None = None  # None while the object is known to be gone.
    # What the key itself has written since. A fingerprint is dear, so it waits for a comparison.
    unread: Entry | None = None

    def state_of(self, entry: Entry | None) -> tuple[str, bool, bytes] | None:
        return (entry.uid, entry.deleting, fingerprint(self.on, entry)) if entry else None

    def move_to(self, entry: Entry) -> None:
        self.version, self.applied, self.unread = entry.version, entry.applied, entry


class Tracker:
    """Each baseline is in both tables, and a store is watched for as long as it has one."""

    def __init__(self, demand: Demand, jobs: Jobs) -> None:
        self._demand = demand
        self._jobs = jobs
        self.by_key: dict[Tracking, dict[Target, Baseline]] = {}
        self._by_object: dict[Store, dict[str, set[Baseline]]] = {}

    def finished(
        self,
        who: Tracking,
        reports: Iterable[Track],
        writes: Mapping[tuple[str, str], Entry],
        *,
        succeeded: bool,
        everywhere: bool,
    ) -> None:
        """A success replaces the key's set and a failure adds to it. Its writes are no drift."""
        earlier = self.by_key.pop(who, {})
        current = {} if succeeded else dict(earlier)
        tracks = {(one.resource.id, one.entry.key, one.on): one for one in reports}
        for target, track in tracks.items():
            current[target] = self._add(who, track, everywhere)
        for target, baseline in earlier.items():
            if current.get(target) is not baseline:
                self._remove(baseline)
            elif written := writes.get(target[:2]):
                baseline.move_to(written)
        if current:
            self.by_key[who] = current
        if _is_too_much_at_once(current.values()):
            self._jobs.coalesce((self, who), partial(self._compare_tracked, who))
        else:
            for baseline in current.values():
                self._compare(baseline, baseline.store.position)

    def forget(self, controller: Wakeable, key: str) -> None:
        for baseline in self.by_key.pop((controller, key), {}).values():
            self._remove(baseline)

    def changed(self, store: Store, change: Change) -> None:
        if change.listed:
            return
        key = change.entry.key
        baselines = self._by_object[store].get(key, ())
        if _is_too_much_at_once(baselines):
            self._jobs.coalesce((self, store, key), partial(self._compare_objects, store, [key]))
        else:
            for baseline in baselines:
                self._compare(baseline, change.entry.version)

    def listed(self, store: Store) -> None:
        objects = self._by_object[store]
        self._jobs.coalesce((self, store), partial(self._compare_objects, store, objects))

    def rewind(self, store: Store) -> None:
        """The server went back in time, so no baseline is newer than this store."""
        for baselines in self._by_object.get(store, {}).values():
            for baseline in baselines:
                baseline.version = 0

    def _compare_objects(self, store: Store, keys: Iterable[str]) -> Job[None]:
        objects = self._by_object.get(store, {})
        return self._compare_each(one for key in list(keys) for one in list(objects.get(key, ())))

    def _compare_tracked(self, who: Tracking) -> Job[None]:
        return self._compare_each(list(self.by_key.get(who, {}).values()))

    def _compare_each(self, baselines: Iterable[Baseline]) -> Job[None]:
        pace = Pace()
        for baseline in baselines:
            store, key = baseline.store, baseline.key
            entry = baseline.unread or store.entries.get(key)
            if baseline in self._by_object.get(store, {}).get(key, ()):  # Still.
                self._compare(baseline, store.position)
            if pace.is_due_after(entry) if entry else pace.is_due():
                yield

    def _compare(self, baseline: Baseline, position: float) -> None:
        store, (controller, key) = baseline.store, baseline.who
        if baseline.unread:
            baseline.state, baseline.unread = baseline.state_of(baseline.unread), None
        # A running key is compared when it ends, against what it tracks by then.
        if not store.synced or store.settling or key in controller.running:
            return
        if position < baseline.version and baseline.version > 0:
            return
        entry = store.entries.get(baseline.key)
        earlier, baseline.state = baseline.state, baseline.state_of(entry)
        if entry and entry.version == baseline.version:
            if earlier == baseline.state:
                entry.note_applied(baseline.applied)
        elif earlier != baseline.state:
            cause = ("drifted", store.resource_id, baseline.key)
            controller.wake(key, cause)

    def _add(self, who: Tracking, track: Track, everywhere: bool) -> Baseline:
        entry, key = track.entry, track.entry.key
        scope = scope_of(track.resource, split_key(key)[0], track.within, everywhere)
        store = self._demand.subscribe(scope, self)
        state = entry.uid, entry.deleting, track.fingerprint
        baseline = Baseline(who, store, key, track.on, entry.version, entry.applied, state)
        self._by_object.setdefault(store, {}).setdefault(key, set()).add(baseline)
        return baseline

    def _remove(self, baseline: Baseline) -> None:
        store = baseline.store
        objects = self._by_object[store]
        objects[baseline.key].remove(baseline)
        if not objects[baseline.key]:
            del objects[baseline.key]
        if not objects:
            del self._by_object[store]
            self._demand.unsubscribe(store, self)


def scope_of(
    resource: ResourceType, namespace: str, within: Within, everywhere: bool
) -> WatchScope:
    """`everywhere` if the operator watches all namespaces, so that one watch serves every key."""
    where = ALL_NAMESPACES if everywhere and not within.is_pinned else namespace
    return WatchScope(resource, where, within.labels, within.fields)


def _is_too_much_at_once(baselines: Collection[Baseline]) -> bool:
    if len(baselines) > AT_ONCE:
        return True
    entries = (one.unread or one.store.entries.get(one.key) for one in baselines)
    return sum(entry.size for entry in entries if entry) > AT_ONCE * SMALL_OBJECT_BYTES
