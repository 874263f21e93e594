"""Order, convergence, no wasted work and read-your-writes, under any interleaving."""

import math
import sys
from collections import Counter, defaultdict, deque
from copy import copy
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from reconciler.api.run.ahead import AnswersAhead
from reconciler.core.cache import compression
from reconciler.core.pacing.jobs import finish
from reconciler.core.scheduling.blame import Death
from reconciler.core.scheduling.placement import CULPRITS, SPARE_SEATS, worker_of
from reconciler.routes import ToFunction, ToOwner
from reconciler.wire import Done, Get, List, Saw, Track, UnknownWrite, Wrote
from unit.core.model_cluster import Cluster
from unit.core.rig import KINDS, MAPS, SECRETS, SERVICES, WIDGETS, Rig, controller, watch

KEYS = ("ns/a", "ns/b", "ns/c")
SLOTS, LIMIT = 2, 2
READ = (WIDGETS, MAPS, SECRETS)
SEEN = Counter()  # Shows that the machine reaches these paths.
picks = st.integers(0, 11)
some_keys = st.sampled_from(KEYS)
often = st.sampled_from([True, True, False])


def pick(choices, number):
    choices = list(choices)
    return choices[number % len(choices)] if choices else None


class Promises(RuleBasedStateMachine):
    """A widget owns the ConfigMap, maps from the Secret and tracks the Service of its name."""

    rig = None

    @initialize(two_watches=st.booleans(), debounce=st.sampled_from([0, 0, 1]))
    def begin(self, two_watches, debounce):
        owns = watch(MAPS, ToOwner(), metadata_only=two_watches)
        watches = (owns, watch(MAPS), watch(SECRETS, ToFunction(0, "f")))
        main = controller(*watches, concurrency=LIMIT, debounce=debounce)
        self.rig = Rig(main, controller(name="audit", mode="events"), slots=SLOTS)
        self.engine, self.cluster = self.rig.engine, Cluster()
        for number in (1, 2, *SPARE_SEATS):
            self.engine.set_slots(number, 1 if number == CULPRITS else SLOTS)
        self.workers = 1
        self.cursors, self.merging = {}, {}
        self.runs, self.seats, self.unsent = {}, self.rig.seats, defaultdict(list)
        self.justified = set()  # Keys that have a reason for one more run.
        self.known = {}  # The version that a key's reads of an object may not fall behind.
        self.last_read = {}
        self.ahead = {}  # By run, as a worker keeps them.
        self.late_readers = set()  # Runs that read at their end, when much may have happened.
        self.events = defaultdict(deque)
        self.listed_secrets = set()
        for key in KEYS:
            for kind in (WIDGETS, SERVICES):
                self.cluster.change(kind, key)
        self.catch_up()

    # The cluster and its watches.

    @rule(kind=st.sampled_from(KINDS), key=some_keys, keep=often, prompt=st.booleans())
    def foreign_change(self, kind, key, keep, prompt):
        self.cluster.change(kind, key, delete=not keep)
        if prompt:
            self.catch_up(kind)

    @rule(which=picks, count=st.integers(1, 4))
    def watch_delivers(self, which, count):
        store = pick(self.rig.stores(), which)
        for _ in range(count):
            self.feed(store)

    @rule(which=picks)
    def watch_expires(self, which):
        store = pick(self.rig.stores(), which)
        if store not in self.merging:
            self.relist(store)

    def relist(self, store):
        kind, version = store.scope.resource, self.cluster.version
        listed = {key: store.reuse(copy(one)) for key, one in self.cluster.listing(kind).items()}
        for key in KEYS if kind == WIDGETS else ():
            old, new = store.entries.get(key), listed.get(key)
            same = old and new and old.uid == new.uid
            if old and not same:
                self.events[key].append(("DELETED", old.version))
            if new and not (same and old.version == new.version):
                self.events[key].append(("MODIFIED" if same else "ADDED", new.version))
        if kind == SECRETS:
            self.listed_secrets |= {one.version for one in listed.values()}
        finish(self.engine.compress(store.number, list(listed.values()), len(listed)))
        # Not as one of the engine's jobs, so that anything can happen between its steps.
        self.merging[store] = self.engine._merge(store, listed, version)
        self.cursors[store] = version

    def feed(self, store):
        """One step of a list, one event, or a bookmark. False when there is nothing more."""
        if store not in self.cursors:
            self.relist(store)
        elif store in self.merging:
            self.justified.update(KEYS)
            with patch("reconciler.core.pacing.jobs.STEP", 1):
                if next(self.merging[store], "ended"):
                    del self.merging[store]
        elif pending := self.cluster.after(store.scope.resource, self.cursors[store]):
            record, key = pending[0], pending[0].entry.key
            if record.kind == WIDGETS:
                self.events[key].append((record.type, record.entry.version))
            if record.author != key and record.kind != SECRETS:
                self.justified.add(key)
            self.cursors[store] = record.entry.version
            self.engine.event(store.number, record.type, copy(record.entry), self.rig.now)
        else:
            self.cursors[store] = self.cluster.version
            self.engine.bookmark(store.number, self.cluster.version)
            return False
        return True

    def catch_up(self, kind=None):
        for store in self.rig.stores():
            while kind in (None, store.scope.resource) and self.feed(store):
                pass

    # Handlers.

    def main_run(self, which):
        runs = self.runs.values()
        return pick((run for run in runs if run.event is None), which)

    @rule(
        which=picks,
        kind=st.sampled_from(READ),
        how=st.sampled_from(["guarded", "guarded", "blind", "no-op", "delete", "unknown"]),
        order=st.sampled_from(["report", "echo first", "later"]),
    )
    def own_write(self, which, kind, how, order):
        if not (run := self.main_run(which)):
            return
        old, record = self.cluster.objects.get((kind, run.key)), None
        if how == "no-op" and old:
            report = Wrote(run.id, kind, copy(old), old.version)
        elif how == "delete" and old:
            held = self.read(run, kind)
            if held is None:
                return
            if held.uid == old.uid:
                record = self.cluster.change(kind, run.key, delete=True)
            report = Wrote(run.id, kind, copy(held), gone=True)
        else:
            record = self.cluster.change(kind, run.key)
            base = None if how == "blind" else old.version if old else 0
            report = Wrote(run.id, kind, copy(record.entry), base)
            if how == "unknown":
                report = UnknownWrite(run.id, kind)
            elif base is not None:
                record.author = run.key
        self.ahead[run.id].void(kind)
        self.unsent[run.id].append((report, record))
        if order == "echo first":
            self.catch_up(kind)
        if order != "later":
            self.send_reports(run)

    def send_reports(self, run):
        for report, record in self.unsent.pop(run.id, ()):
            self.rig.report(report)
            if isinstance(report, Wrote):
                self.learn(run.key, report.resource, (record or report).entry.version)
            elif self.rig.parts.overlay.view(("main", run.key)).needs_list(report.resource):
                self.read(run, report.resource, at_least=record.entry.version)
            else:
                raise AssertionError("A write of unknown outcome left the cache trusted.")

    def learn(self, key, kind, version):
        self.known[key, kind] = max(version, self.known.get((key, kind), 0))

    def read_live(self, run, kind, needs_list):
        found, now = self.cluster.objects.get((kind, run.key)), self.cluster.version
        self.ahead[run.id].void(kind)
        if found or needs_list:
            self.rig.report(
                Saw(run.id, kind, found.version if found else now, now if needs_list else None)
            )
        return found

    def read(self, run, kind, at_least=0):
        self.send_reports(run)
        version = max(at_least, self.known.get((run.key, kind), 0))
        questions = [Get(kind, run.key)]
        # A list would wait for the merge to end.
        if not any(store.settling for store in self.rig.parts.cache.stores_of(kind)):
            questions.insert(0, List(kind, "ns"))
        for question in questions:
            one = self.answer(run, question)
            if one.live:
                seen = self.read_live(run, kind, one.needs_list)
            else:
                seen = next((found for found in one.entries if found.key == run.key), None)
            assert self.cluster.is_as_new_as(kind, run.key, seen, version), "a stale read"
            if seen:
                assert seen.decode()["metadata"]["resourceVersion"] == str(seen.version)
                version = max(version, seen.version)
                self.learn(run.key, kind, version)
        return seen

    def answer(self, run, question):
        ahead, kind = self.ahead[run.id], question.resource
        if answer := ahead.take(question):
            SEEN["answered ahead"] += 1
            SEEN["compressed"] += any(one.is_packed for one in answer.entries)
            return answer
        ahead.void(kind)
        if isinstance(question, Get):
            return self.rig.get(run, kind, question.key)
        return self.rig.list(run, kind, namespace=question.namespace)

    @rule(which=picks, kind=st.sampled_from(READ))
    def handler_reads(self, which, kind):
        if run := self.main_run(which):
            self.read(run, kind)

    def begin_reconcile(self, run):
        key = run.key
        assert key in self.justified, "a run that nothing asked for"
        self.justified.remove(key)
        self.ahead[run.id] = AnswersAhead(run.ahead, math.inf)
        widget = self.read_live(run, WIDGETS, True) if run.live else run.entry
        known = self.known.get((key, WIDGETS), 0)
        assert self.cluster.is_as_new_as(WIDGETS, key, widget, known), "an older object"
        self.last_read[key] = {WIDGETS: widget}
        if widget:
            self.learn(key, WIDGETS, widget.version)
            if run.id % 2:
                self.late_readers.add(run.id)
            else:
                self.read_related(run)
            if service := self.cluster.objects.get((SERVICES, key)):
                self.last_read[key][SERVICES] = service
                self.rig.report(Track.of(run.id, SERVICES, copy(service), "any"))

    def read_related(self, run):
        self.last_read[run.key] |= {kind: self.read(run, kind) for kind in (MAPS, SECRETS)}

    @rule(
        which=picks,
        outcome=st.sampled_from(["success"] * 4 + ["requeue", "error", "permanent", "timeout"]),
    )
    def run_ends(self, which, outcome):
        if run := pick(self.runs.values(), which):
            self.end(run, outcome)

    @rule()
    def all_runs_succeed(self):
        for run in list(self.runs.values()):
            self.end(run, "success")

    def end(self, run, outcome):
        self.send_reports(run)
        if run.id in self.late_readers:
            self.read_related(run)
        mapped, unread = [], self.ahead[run.id].unread() if run.id in self.ahead else []
        if run.mapper is not None:
            outcome = "success" if outcome == "success" else "error"
            if outcome == "success":
                mapped, version = [run.key], run.entry.version
                author = self.cluster.after(SECRETS, version - 1)[0].author
                if not author or run.event == "DELETED" or version in self.listed_secrets:
                    self.justified.add(run.key)
            else:
                self.mapping_failed(run)
        elif outcome in ("success", "permanent"):
            if run.event:
                self.events[run.key].popleft()
        elif not run.event:
            self.justified.add(run.key)
        del self.runs[run.id]
        self.rig.end([run], outcome, after=run.id % 2 * 5, keys=mapped, unread=unread)

    def mapping_failed(self, run):
        """Its two states are tried again one by one, as if listed, so neither is an echo."""
        if run.mapper is not None and run.old:
            self.listed_secrets |= {run.old.version, run.entry.version}

    @rule(which=picks, how=st.sampled_from(["killed by us", "told", "untold", "untold", "frozen"]))
    def worker_dies(self, which, how):
        seat = pick((self.seats[number] for number in self.runs), which)
        victims = [run for run in self.runs.values() if self.seats[run.id] == seat]
        for run in victims:
            del self.runs[run.id]
            for _, record in self.unsent.pop(run.id, ()):
                if record:
                    record.author = None
            if not run.event:
                self.justified.add(run.key)
        numbers = [run.id for run in victims]
        if how == "killed by us" or not victims:
            for number in numbers:
                self.engine.abandon(number, self.rig.now)
            return
        named, frozen_by = numbers[: how == "told"], numbers if how == "frozen" else ()
        culprits = self.engine.worker_died(Death(numbers, named, frozen_by), self.rig.now)
        for run in victims:
            if run.id in culprits:
                self.mapping_failed(run)
                self.engine.charge(Done(run.id, "crash"), self.rig.now)

    @rule(offered=often)
    def spares_can_start(self, offered):
        self.engine.offer_trial_seats(offered)

    @rule(workers=st.integers(1, 3))
    def resize(self, workers):
        self.workers = workers
        self.engine.resize(workers)

    @rule(seconds=st.sampled_from([0.01, 1, 40]))
    def time_passes(self, seconds):
        self.rig.now += seconds

    @invariant()
    def dispatch(self):
        started = self.rig.start()
        for run in started:
            same = (run.controller, run.mapper, run.key)
            assert all((one.controller, one.mapper, one.key) != same for one in self.runs.values())
            seat = self.seats[run.id]
            assert seat < 0 or seat == worker_of(run.key, self.workers)
            self.runs[run.id] = run
            if run.controller == "audit":
                assert (run.event, run.entry.version) == self.events[run.key][0]
            elif run.mapper is None:
                self.begin_reconcile(run)
        for seat, count in Counter(self.seats[number] for number in self.runs).items():
            assert count <= (1 if seat == CULPRITS else SLOTS)
        assert sum(run.event is None for run in self.runs.values()) <= LIMIT

    # The end.

    def settle(self):
        for _ in range(200):
            stores = set(self.rig.stores())
            self.catch_up()
            self.time_passes(2000)
            self.dispatch()
            if not self.runs and stores == set(self.rig.stores()):
                self.time_passes(2000)  # For what that step debounced.
                self.dispatch()
                if not self.runs:
                    return
            self.all_runs_succeed()
        raise AssertionError("It never settles.")

    def teardown(self):
        if self.rig is None or sys.exception():
            return
        self.settle()
        for key in self.cluster.listing(WIDGETS):
            for kind, seen in self.last_read[key].items():
                history = self.cluster.history(kind, key)
                foreign = [one.entry.version for one in history if one.author != key]
                newest = max(foreign, default=0)
                assert self.cluster.is_as_new_as(kind, key, seen, newest), "a change was missed"
            assert self.last_read[key][WIDGETS] or self.cluster.history(WIDGETS, key)[-1].author
        assert not any(self.events.values())

        for key in self.cluster.listing(WIDGETS):
            self.cluster.change(WIDGETS, key, delete=True)
        self.settle()
        writes, wiring = self.rig.parts.overlay, self.rig.wiring
        assert not (writes.views or writes._echoes or any(writes._awaited.values()))
        assert not any(writes._tombstones.values())
        assert not (self.engine._runs.running or self.engine._tracker.by_owner)
        assert not self.rig.parts.cache.watches(SERVICES)
        assert not any(seat.running for seat in self.rig.parts.scheduler.seats.values())
        for one in wiring.all_controllers():
            assert not (one.queue.items or one.queue.running or one.running or one.queue.spares)
            assert not one.last_reads
        assert not (self.rig.parts.blame._records or self.rig.parts.blame._trials)
        for one in (wiring.controller("audit"), *wiring.mappers):
            assert not (one.backlog.size or one.backlog.changes)


def test_the_promises_hold_under_any_interleaving(monkeypatch):
    monkeypatch.setattr(compression, "SMALL_KIND_BYTES", 0)
    run_machine(
        Promises,
        settings=settings(
            max_examples=300,
            stateful_step_count=50,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],  # Add Phase.shrink to study a failure: it takes minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert SEEN["answered ahead"] > 100 and SEEN["compressed"] > 100
