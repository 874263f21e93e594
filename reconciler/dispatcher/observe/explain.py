"""Why a key is, or is not, being reconciled."""

import time
from collections.abc import Iterator

from reconciler.control.reports import Explanation
from reconciler.core.cache.store import Store
from reconciler.core.controller import Controller
from reconciler.core.placement import replica_shard_of, worker_of
from reconciler.core.queue import CULPRITS, Cause, Item, Lane
from reconciler.core.stats import HISTORY_KEYS, REPEATS
from reconciler.dispatcher import clock
from reconciler.dispatcher.observe.status import Observer
from reconciler.dispatcher.pool.worker import seat_name
from reconciler.errors import BadRequest
from reconciler.objects.entry import Entry
from reconciler.objects.resource import split_key
from reconciler.text import count, some, span

MAX_TROUBLES = 5

_CAUSES = {
    "enqueued": "ctx.enqueue",
    "triggered": "reconciler trigger",
    "requeued": "its own Requeue",
    "resync": "the resync period",
    "started": "the controller's start",
    "next event": "the object's next event",
    "retried": "a retry",
    "repeated": "the loss of its worker",
}
_OUTCOMES = {
    "success": "succeeded",
    "requeue": "asked to be requeued",
    "error": "failed",
    "conflict": "met a conflict",
    "permanent": "raised Permanent",
    "timeout": "timed out",
    "crash": "lost its process",
}


def explain(observer: Observer, name: str, key: str) -> Explanation:
    controller = observer.dispatcher.engine.controller(name)
    if not key:
        raise BadRequest("The key is empty. Give namespace/name, or a name.")
    controller.check_key(key)
    inquiry = _Inquiry(observer, controller, key)
    return Explanation(*inquiry.verdict(), list(inquiry.facts()))


class _Inquiry:
    def __init__(self, observer: Observer, controller: Controller, key: str) -> None:
        self._stopping = observer.stopping
        self._dispatcher = observer.dispatcher
        self._engine = observer.dispatcher.engine
        self._controller = controller
        self._key = key
        self._item = controller.queue.items.get(key)
        self._run = controller.running.get(key)
        self._last = controller.stats.history.get(key)
        self._now = clock.now()

    def verdict(self) -> tuple[str, str]:
        if run := self._run:
            # A trigger that is only held may yet turn out to be the run's own write.
            is_due = run.item.due is not None
            again = (
                " It was woken meanwhile, so one more run follows."
                if is_due
                else " Something changed meanwhile. Unless it wrote that, one more run follows."
            )
            follows = (is_due or run.held) and not self._stopping
            return "running", (
                f"Attempt {run.item.failures + 1} has run for {span(self._now - run.started)}."
                + (again if follows else "")
            )
        if not self._engine.triggers.owns(self._key):
            return self._elsewhere()
        item = self._item
        has_event = bool(item and self._controller.backlog)  # It outlives its object.
        if not has_event and (unknown := self._unknown()):
            return unknown
        if item is None:
            return self._idle()
        return self._waiting(item, item.waiting_in) if item.waiting_in else self._delayed(item)

    def facts(self) -> Iterator[tuple[str, str]]:
        if self._run or self._engine.triggers.owns(self._key):
            yield "Worker", self._worker()
        if self._dispatcher.replica:
            yield "Replica", self._replica()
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
        lasting = self._controller.failed_for_good.get(self._key)
        if error := (self._item and self._item.error) or lasting or (last and last.error):
            is_past = last and last.outcome in ("success", "requeue")
            yield "Past error" if is_past else "Last error", error
        if (entry := self._entry("self", "finalizer")) and entry.deleting:
            finalizers = entry.finalizers()
            yield "Deletion", f"waits for {some(finalizers)}" if finalizers else "has begun"
        if (backlog := self._controller.backlog) and (events := backlog.changes.get(self._key)):
            yield "Backlog", count(len(events), "event")
        for trouble in list(dict.fromkeys(self._troubles()))[:MAX_TROUBLES]:
            yield "Warning", trouble

    def _elsewhere(self) -> tuple[str, str]:
        holder, state = self._holder()
        if state:
            return "changing hands", f"This replica holds its Lease, and is {state}."
        replica = self._dispatcher.replica
        problem = replica and replica.election.problem
        if holder and problem:
            return "on another replica", f"Replica {holder} last held its Lease, but: {problem}."
        if holder:
            return "on another replica", f"Replica {holder} holds its Lease. Ask there."
        if not any(one.started for one in self._engine.wiring.controllers.values()):
            problem = "this one reads the Leases only once its caches have synced"
        return "without a replica", "No replica is known to hold its Lease" + (
            f": {problem}." if problem else " yet."
        )

    def _unknown(self) -> tuple[str, str] | None:
        primary, wiring, key = self._controller.primary, self._engine.wiring, self._key
        if primary is None:
            if self._item or self._last:
                return None
            if not self._controller.started:
                return "not synced", f"{self._controller.name} starts when its caches have synced."
            return "not known", "No watched object has mapped to this key lately."
        if primary.resource is None:
            return "not synced", wiring.missing_kinds.get(primary.spec.kind, "Its kind is unknown.")
        store = primary.store_for(key)
        if store is None:
            if (namespaces := wiring.namespace_store) and (trouble := trouble_of(namespaces)):
                return "not synced", trouble
            selector = self._dispatcher.settings.namespace_selector
            why = f": it does not exist, or does not match {selector}" if selector else ""
            return "out of scope", f"Namespace {split_key(key)[0]} is not watched{why}."
        leaver = self._entry("finalizer")
        if key in store.entries or (leaver and leaver.deleting):
            return None
        if trouble := trouble_of(store):
            return "not synced", trouble
        selectors = ",".join(filter(None, (store.scope.labels, store.scope.fields)))
        if leaver:
            return "out of scope", f"It no longer matches {selectors}. Deleting it finalizes it."
        if selectors:
            return "out of scope", f"It does not exist, or does not match {selectors}."
        return "not found", f"There is no such {primary.resource.kind} in the cluster."

    def _entry(self, *routes: str) -> Entry | None:
        for spec, source in self._controller.sources.items():
            store = source.store_for(self._key) if spec.route in routes else None
            if store and self._key in store.entries:
                return store.entries[self._key]
        return None

    def _waiting(self, item: Item, lane: Lane) -> tuple[str, str]:
        queue, shard, name = item.queue, lane.shard, self._controller.name
        worker = f"worker {seat_name(shard.number)}"
        if self._stopping:
            why = "the operator is stopping, so its successor will run it"
        elif not self._controller.started:
            why = f"{name} starts when its caches have synced"
        elif not queue.active:
            why = f"the server answers a watch of {name} with 429, and runs would add to its load"
        elif self._dispatcher.pool.declared is None:
            why = "a reload changed the declarations, and waits for the old runs to end"
        elif error := self._dispatcher.pool.boot_errors.get(shard.number):
            why = f"{worker} cannot start: " + error.partition("\n")[0].rstrip(".")
        elif not shard.slots:
            why = f"{worker} is starting"
        elif queue.running >= queue.limit:
            why = f"{name} is at its concurrency limit of {queue.limit:g}"
        elif shard.running >= shard.slots and shard.number < 0:
            why = f"{worker} is busy, and runs one key at a time"
        elif shard.running >= shard.slots:
            why = f"every slot of {worker} is busy ({shard.slots}, from --threads)"
        else:
            why = "its turn is next"
        line = lane.fresh if item.urgent else lane.backlog
        ahead = list(line).index(item.key) + (0 if item.urgent else len(lane.fresh))
        waited = span(self._now - (item.due or self._now))
        return "waiting", f"Due for {waited}, behind {count(ahead, 'key')}: {why}."

    def _delayed(self, item: Item) -> tuple[str, str]:
        left = (item.due or self._now) - self._now
        clock = time.strftime("%H:%M:%S %Z", time.localtime(time.time() + left))
        when = f"at {clock}, in {span(left)}"
        # A resync that comes before the end of the backoff takes the retry's place.
        if item.failures and item.cause[0] in ("retried", "resync"):
            has_events = self._controller.backlog
            sequel = ". Its later events wait." if has_events else ", or as soon as it changes."
            failures = count(item.failures, "time")
            return "backing off", (
                f"It has failed {failures} in a row. The next attempt is {when}{sequel}"
            )
        if item.cause[0] == "resync":
            state, reason = self._idle()
            reason = "It is not retried." if state == "failed" else reason
            return state, f"{reason} Its next resync is {when}."
        why = "its handler asked" if item.cause[0] == "requeued" else "debounce= holds it till then"
        return "delayed", f"It runs {when}: {why}."

    def _idle(self) -> tuple[str, str]:
        last, primary = self._last, self._controller.primary
        has_failed = last and last.outcome not in ("success", "requeue")
        if has_failed or self._key in self._controller.failed_for_good:
            if self._controller.backlog:
                return "failed", "Its last event was dropped. The next one will be handled."
            return "failed", "It is not retried until something changes."
        store = primary and primary.store_for(self._key)
        if store and store.problem:
            return "not synced", f"{trouble_of(store)} Changes are not seen meanwhile."
        reason = "Nothing has woken it since its last run."
        if last is None:
            reason += f" Only the runs of the latest {HISTORY_KEYS:,} keys are remembered."
        if primary and (on := primary.spec.on) != "any":
            reason += f" Only updates of {on if isinstance(on, str) else ', '.join(on)} count."
        return "idle", reason

    def _worker(self) -> str:
        apart = self._item.apart if self._item else None
        home = worker_of(self._key, self._engine.scheduler.workers) if apart is None else apart
        seat = self._run.shard if self._run else home
        worker = self._dispatcher.pool.seats.get(seat)
        if run := self._run:  # After a reload, it is still in the old process.
            processes = self._dispatcher.processes.workers.values()
            worker = next((one for one in processes if run.id in one.runs), worker)
        text = seat_name(seat) + (f" (process {worker.pid})" if worker else "")
        if apart is None:
            return text
        why = "crashed or hung one" if apart == CULPRITS else "was in one that died"
        return f"{text}, apart from other keys because it {why}"

    def _replica(self) -> str:
        shards = self._engine.triggers.replica_shards
        holder, state = self._holder()
        who = f"{holder} (this one)" if state else holder or "none"
        shard = replica_shard_of(self._key, shards)
        return f"{who}, for shard {shard} of {shards}" if shards > 1 else who

    def _holder(self) -> tuple[str, str]:
        """Who holds the key's Lease, and what we do with it if that is us."""
        if self._dispatcher.replica is None:
            return "", ""
        election = self._dispatcher.replica.election
        shard = replica_shard_of(self._key, len(election.names))
        if holding := election.tenure.holdings.get(shard):
            return election.identity, holding.state
        lease = election.seen.get(election.names[shard])
        return lease.holder if lease and lease.holder != election.identity else "", ""

    def _troubles(self) -> Iterator[str]:
        """Whatever else may keep a change from reaching this key."""
        controller = self._controller
        if self._stopping:
            yield "The operator is stopping, and starts no more runs."
        for source in controller.sources.values():
            if source is controller.primary:
                store = source.store_for(self._key)
                stores = [store] if store and self._item and self._key in store.entries else []
            elif source.resource is None:
                stores = []
                yield from filter(None, [self._engine.wiring.missing_kinds.get(source.spec.kind)])
            else:
                near = controller.primary and source.store_for(self._key)
                stores = [near] if near else list(source.stores.values())
            yield from filter(None, map(trouble_of, stores))
            items = source.mapper.queue.items.values() if source.mapper else ()
            if unmapped := sum(not item.failures for item in items):
                changes = count(unmapped, "changed object")
                yield f"The to= function of {source.spec.kind_name} has yet to map {changes}."
            for key, _, error in source.mapper.failing() if source.mapper else ():
                yield f"The to= function fails on {source.spec.kind_name} {key}: {error}"


def trouble_of(store: Store) -> str | None:
    if store.problem:
        return f"Cannot watch {store.scope}: {store.problem}."
    return None if store.synced else f"The first list of {store.scope} has not finished."


def _describe(cause: Cause) -> str:
    what, resource, key = cause
    if not resource:
        return _CAUSES.get(what, what)
    return f"{resource} {key} being {what}" if key else f"a new list of {resource}"
