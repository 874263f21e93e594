"""Why a key is, or is not, being reconciled, as far as the engine knows."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.scheduling.placement import ReplicaShards, seat_name, worker_of
from reconciler.core.scheduling.queue import Cause, Gate, Item, Lane
from reconciler.core.scheduling.stats import HISTORY_KEYS, NO_FAILURES, REPEATS
from reconciler.core.watching.sources import Source
from reconciler.declared import WatchSpec
from reconciler.errors import BadRequest
from reconciler.objects.fights import describe_fight
from reconciler.objects.resource import split_cluster, split_key
from reconciler.text import count, some, span

MAX_TROUBLES = 5
MAX_HASHED = 2000  # Keys whose shards are worked out only to report how many are ours.

_CAUSES = {
    "enqueued": "ctx.enqueue",
    "triggered": "reconciler trigger",
    "requeued": "its own Requeue",
    "namespaces": "a change of the watched namespaces",
    "members": "a change of the member clusters",
    "resync": "the resync period",
    "started": "the controller's start",
    "next event": "the object's next event",
    "retried": "a retry",
    "repeated": "the loss of its worker",
}
_OUTCOMES = {
    "success": "succeeded",
    "requeue": "asked to be requeued",
    "waiting": "raised Waiting",
    "paused": "found it paused",
    "error": "failed",
    "conflict": "met a conflict",
    "permanent": "raised Permanent",
    "timeout": "timed out",
    "crash": "lost its process",
}


class Outside(NamedTuple):
    """What only the dispatcher knows."""

    now: float
    stopping: bool
    reloading: bool
    boot_errors: Mapping[int, str]  # By seat.
    time_of_day_in: Callable[[float], str]


class KeySnapshot(NamedTuple):
    verdict: tuple[str, str] | None  # A state and its reason. None if it is another replica's.
    facts: list[tuple[str, str]]
    seat: int
    spare: int | None
    run: int | None
    is_unseen: bool  # It would be an object's key, and no such object is cached.


class Inquiry:
    """One question about one key."""

    def __init__(self, parts: Parts, wiring: Wiring, name: str, key: str, outside: Outside) -> None:
        controller = self._controller = wiring.controller(name)
        if not key:
            raise BadRequest("The key is empty. Give namespace/name, or a name.")
        controller.check_key(key)
        self._declared = parts.declared
        self._workers = parts.scheduler.workers
        self._outside = outside
        self._groups = parts.scheduler.groups
        self._now, self._stopping = outside.now, outside.stopping
        self._key = key
        self._item = controller.queue.items.get(key)
        self._run = controller.running.get(key)
        self._last = controller.history.get(key)
        self._entry = controller.primary.entry(key) if controller.primary else None
        self._unselected = controller.unselected(key)
        self._backlog = controller.backlog

    def snapshot(self) -> KeySnapshot:
        run, spare = self._run, self._controller.queue.spares.get(self._key)
        group = self._item.group if self._item else self._controller.group_of(self._key)
        home = worker_of(group or self._key, self._workers) if spare is None else spare
        is_unseen = bool(self._controller.primary and not self._entry)
        seat, number = (run.seat, run.id) if run else (home, None)
        return KeySnapshot(self._verdict(), list(self._facts()), seat, spare, number, is_unseen)

    def _verdict(self) -> tuple[str, str] | None:
        if self._run:
            return "running", self._controller.describe_run(self._run, self._now, self._stopping)
        if not self._controller.serves(self._key):
            return None
        item = self._item
        has_event = bool(item and self._backlog)  # It outlives its object.
        if not has_event and (unknown := self._unknown()):
            return unknown
        if item is None:
            return self._idle()
        if item.awaits_group:
            current = self._groups[item.group].current
            return "waiting", f"It waits for its turn in its group, which {current.key} has."
        return self._waiting(item, item.waiting_in) if item.waiting_in else self._delayed(item)

    def _facts(self) -> Iterator[tuple[str, str]]:
        current, last = self._run or self._item, self._last
        is_due = self._run or (self._item and self._item.waiting_in)
        is_timer = current and current.cause[0] in ("requeued", "resync") and not is_due
        if current and current.cause[0] not in REPEATS and not (is_timer and last):
            yield "Woken by", _describe(current.cause)
        elif last:
            yield "Woken by", _describe(last.cause)
        if last:
            ago, took = span(self._now - last.finished), span(last.seconds)
            yield "Last run", f"{_OUTCOMES[last.outcome]} {ago} ago, after {took}"
        for_good = self._controller.failing.for_good.get(self._key)
        if error := (self._item and self._item.error) or for_good or (last and last.error):
            is_past = last and last.outcome in NO_FAILURES
            yield "Past error" if is_past else "Last error", error
        if (entry := self._entry or self._unselected) and entry.deleting:
            finalizers = entry.finalizers()
            yield "Deletion", f"waits for {some(finalizers)}" if finalizers else "has begun"
            objects, key = self._controller.primary, self._key
            for daemon in self._controller.peers():
                if objects and key in daemon.running and daemon.delays_finalizing(objects, key):
                    yield "Daemon", f"{daemon.name} has not ended, and finalize= waits for that"
        if fight := self._controller.fights.of(self._key, self._now):
            yield (
                "Fight",
                describe_fight(fight.resource.kind, fight.key, fight.field, fight.manager),
            )
        if group := self._controller.group_of(self._key):
            yield "Group", group.partition("/")[2]
        if self._backlog and (events := self._backlog.changes.get(self._key)):
            yield "Backlog", count(len(events), "event")
        for trouble in list(dict.fromkeys(self._troubles()))[:MAX_TROUBLES]:
            yield "Warning", trouble

    def _unknown(self) -> tuple[str, str] | None:
        primary = self._controller.primary
        if primary is None:
            if self._item or self._last:
                return None
            if not self._controller.started:
                return "not synced", f"{self._controller.name} starts when its caches have synced."
            return "not known", "No watched object has mapped to this key lately."
        if primary.spec.in_members and (verdict := self._of_member(primary.spec)):
            return verdict
        return self._unseen(primary)

    def _of_member(self, spec: WatchSpec) -> tuple[str, str] | None:
        members, name = self._declared.members, split_cluster(self._key)[0]
        if not members.is_in(name, spec.clusters):
            return "out of scope", "Its key names no member. Write cluster:namespace/name."
        if problem := members.states[name].problem:
            return "not synced", f"Cluster {name} is unreachable: {problem}"
        primary = self._controller.primary
        if not (primary and any(one.cluster == name for one in primary.resources.values())):
            return "not found", f"Cluster {name} does not serve {spec.kind_name}."
        return None

    def _unseen(self, primary: Source) -> tuple[str, str] | None:
        declared, key = self._declared, self._key
        if declared.goes_without(primary.spec):
            return "not found", f"The optional kind {primary.spec.kind_name} is not installed."
        if primary.resource is None:
            return "not synced", declared.missing_kinds.get(
                primary.spec.kind, "Its kind is unknown."
            )
        store = primary.store_for(key)
        if store is None:
            if (namespaces := declared.namespace_store) and namespaces.trouble:
                return "not synced", namespaces.trouble
            selector = namespaces and namespaces.scope.labels
            why = f": it does not exist, or does not match {selector}" if selector else ""
            return "out of scope", f"Namespace {split_key(key)[0]} is not watched{why}."
        leaver = self._unselected
        if self._entry or (leaver and leaver.deleting):
            return None
        if store.trouble:
            return "not synced", store.trouble
        selectors = ",".join(filter(None, (store.scope.labels, store.scope.fields)))
        if leaver:
            return "out of scope", f"It no longer matches {selectors}. Deleting it finalizes it."
        if selectors:
            return "out of scope", f"It does not exist, or does not match {selectors}."
        return "not found", f"There is no such {primary.resource.kind} in the cluster."

    def _waiting(self, item: Item, lane: Lane) -> tuple[str, str]:
        queue, seat, name = item.queue, lane.seat, self._controller.name
        worker = f"worker {seat_name(seat.number)}"
        if self._stopping:
            why = "the operator is stopping, so its successor will run it"
        elif queue.gates:
            why = ", and ".join(one.value.format(name=name) for one in Gate if one in queue.gates)
        elif self._outside.reloading:
            why = "a reload changed the declarations, and waits for the old runs to end"
        elif error := self._outside.boot_errors.get(seat.number):
            why = f"{worker} cannot start: " + error.partition("\n")[0].rstrip(".")
        elif not seat.slots:
            why = f"{worker} is starting"
        elif queue.running >= queue.limit:
            why = f"{name} is at its concurrency limit of {queue.limit:g}"
        elif seat.slots_taken >= seat.slots and seat.number < 0:
            why = f"{worker} is busy, and runs one key at a time"
        elif seat.slots_taken >= seat.slots:
            why = f"every slot of {worker} is busy ({seat.slots}, from --threads)"
        else:
            why = "its turn is next"
        line = lane.high if item.urgent else lane.low
        before = list(line).index(item.key) + (0 if item.urgent else len(lane.high))
        waited = span(self._now - (item.due or self._now))
        return "waiting", f"Due for {waited}, behind {count(before, 'key')}: {why}."

    def _delayed(self, item: Item) -> tuple[str, str]:
        left = (item.due or self._now) - self._now
        when = f"at {self._outside.time_of_day_in(left)}, in {span(left)}"
        # A resync that comes before the end of the backoff takes the retry's place.
        if item.failures and item.cause[0] in ("retried", "resync"):
            has_events = self._backlog
            sequel = ". Its later events wait." if has_events else ", or as soon as it changes."
            failures = count(item.failures, "time")
            return "backing off", (
                f"It has failed {failures} in a row. The next attempt is {when}{sequel}"
            )
        if item.cause[0] == "requeued" and (wait := self._wait()):
            return wait[0], f"{wait[1]} It runs again {when} at the latest."
        if item.cause[0] == "resync":
            state, reason = self._idle()
            reason = "It is not retried." if state == "failed" else reason
            return state, f"{reason} Its next resync is {when}."
        why = "its handler asked" if item.cause[0] == "requeued" else "debounce= holds it till then"
        if self._controller.fights.rest_of(self._key) == item.due:
            why = "it rests, since someone keeps undoing what it writes"
        return "delayed", f"It runs {when}: {why}."

    def _wait(self) -> tuple[str, str] | None:
        waits = self._controller.waits
        if wait := waits.keys.get(self._key):
            return (
                "waiting",
                f"Its handler has waited for {span(self._now - wait.since)}: {wait.message}",
            )
        if (since := waits.paused.get(self._key)) is not None:
            annotation = self._controller.spec.paused_by
            return (
                "paused",
                f"It has had the annotation {annotation} for {span(self._now - since)}.",
            )
        return None

    def _idle(self) -> tuple[str, str]:
        if wait := self._wait():
            return wait
        last, primary = self._last, self._controller.primary
        has_failed = last and last.outcome not in NO_FAILURES
        if has_failed or self._key in self._controller.failing.for_good:
            if self._backlog:
                return "failed", "Its last event was dropped. The next one will be handled."
            return "failed", "It is not retried until something changes."
        store = primary and primary.store_for(self._key)
        if store and store.problem:
            return "not synced", f"{store.trouble} Changes are not seen meanwhile."
        reason = self._controller.describe_idle(self._key)
        if last is None:
            reason += f" Only the runs of the latest {HISTORY_KEYS:,} keys are remembered."
        if primary and (on := primary.spec.on) != "any":
            reason += f" Only updates of {on if isinstance(on, str) else ', '.join(on)} count."
        return "idle", reason

    def _troubles(self) -> Iterator[str]:
        """Whatever else may keep a change from reaching this key."""
        controller = self._controller
        if self._stopping:
            yield "The operator is stopping, and starts no more runs."
        is_in_member = controller.primary and controller.primary.spec.in_members
        for member in () if is_in_member else self._declared.members.states.values():
            if member.problem and controller.spec.cluster_sets.intersection(member.sets):
                yield f"Cluster {member.name} is unreachable: {member.problem}"
        for source in controller.sources.values():
            if source is controller.primary:
                store = source.store_for(self._key)
                stores = [store] if store and self._item and self._entry else []
            elif source.resource is None:
                stores = []
                yield from filter(None, [self._declared.missing_kinds.get(source.spec.kind)])
            else:
                near = controller.primary and source.store_for(self._key)
                stores = [near] if near else list(source.stores.values())
            yield from filter(None, (store.trouble for store in stores))
            mapper = controller.mappers.get(source)
            items = mapper.queue.items.values() if mapper else ()
            if unmapped := sum(not item.failures for item in items):
                changes = count(unmapped, "changed object")
                yield f"The to= function of {source.spec.kind_name} has yet to map {changes}."
            for key, _, error in islice(mapper.failing, MAX_TROUBLES) if mapper else ():
                yield f"The to= function fails on {source.spec.kind_name} {key}: {error}"


def describe_trigger_all(controller: Controller, shards: ReplicaShards) -> list[str]:
    primary, served, total = controller.primary, len(shards.served), shards.count
    which = "every key" if served == total else "this replica's keys"
    if primary:
        cached = sum(len(store.entries) for store in primary.stores.values())
        if served == total:
            which = count(cached, "key")
        elif cached <= MAX_HASHED:
            keys = (one.prefix + key for one in primary.stores.values() for key in one.entries)
            which = count(sum(map(shards.serves, keys)), "key")
    lines = [f"Triggered {which} of {controller.name}."]
    if served < total:
        lines.append(f"This replica serves {served} of {total} shards. Ask the others too.")
    if not controller.started:
        lines.append("It runs nothing until its caches have synced.")
    sources = [primary] if primary else controller.sources.values()
    troubles = (store.trouble for source in sources for store in source.stores.values())
    return lines + list(islice(filter(None, troubles), MAX_TROUBLES))


def _describe(cause: Cause) -> str:
    what, resource, key = cause
    if not resource:
        return _CAUSES.get(what, what)
    return f"{resource} {key} being {what}" if key else f"a new list of {resource}"
