"""Order, convergence, no wasted work and read-your-writes, under any interleaving."""

import sys
from collections import Counter, defaultdict, deque
from copy import copy

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine
from support.rounds import ROUNDS

from reconciler.core.cache import compression
from reconciler.core.scheduling.blame import Death
from reconciler.core.scheduling.placement import CULPRITS, SPARE_SEATS, worker_of
from reconciler.objects.resource import split_key
from reconciler.routes import ToFunction, ToOwner
from reconciler.run.effects import Call
from reconciler.wire import Done, Get, List, Saw, Track, UnknownWrite, WriteEnded, Wrote
from reconciler.wire.work import Daemon, Delivery, Mapping, Reconcile
from unit.core.model_ahead import Ahead
from unit.core.model_cluster import (
    KEYS,
    NAMESPACES,
    SEEN,
    Cluster,
    Watches,
    flags,
    often,
    pick,
    picks,
)
from unit.core.rig import MAPS, SECRETS, SERVICES, WIDGETS, Rig, controller, keys, watch

SLOTS, LIMIT = 2, 2
READ = (WIDGETS, MAPS, SECRETS)


class Promises(Watches):
    """A widget owns the ConfigMap, maps from the Secret and tracks the Service of its name.

    It also has an events handler, which shares its groups, and a daemon.
    """

    rig = None

    @initialize(
        two_watches=flags, debounce=st.sampled_from([0, 0, 1]), grouped=flags, sharded=flags
    )
    def begin(self, two_watches, debounce, grouped, sharded):
        owns = watch(MAPS, ToOwner(), metadata_only=two_watches)
        watches = (owns, watch(MAPS), watch(SECRETS, ToFunction(0, "f")))
        self.grouped, self.sharded, group = grouped, sharded, "spec.group" if grouped else None
        self.rig = Rig(
            controller(*watches, concurrency=LIMIT, debounce=debounce, group=group, finalizer="f"),
            controller(name="audit", mode="events", group=group),
            controller(name="daemon", mode="daemon"),
            slots=SLOTS,
            replica_shards=2 if sharded else None,
            by_namespace=True,
        )
        self.engine, self.cluster = self.rig.engine, Cluster()
        self.engine.set_namespaces(NAMESPACES if sharded else None)
        self.served = frozenset() if sharded else frozenset([0, 1])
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
        self.delivering = set()  # The runs that have the first of their key's `events`.
        self.group_writes = defaultdict(dict)
        self.listed_secrets = set()
        for key in KEYS:
            for kind in (WIDGETS, SERVICES):
                self.cluster.change(kind, key)
        self.shards_move(frozenset([0, 1]))
        self.catch_up()

    # Handlers.

    def runs_of(self, *kinds):
        return [run for run in self.runs.values() if isinstance(run.work, kinds)]

    def group_of(self, run):
        is_grouped = self.grouped and isinstance(run.work, Reconcile | Delivery)
        value = is_grouped and run.entry.decode()["spec"]["group"]
        return f'{split_key(run.key)[0]}/"{value}"' if value else ""

    @rule(
        which=picks,
        kind=st.sampled_from(READ),
        how=st.sampled_from(["guarded", "guarded", "blind", "no-op", "delete", "unknown"]),
        order=st.sampled_from(["report", "echo first", "later"]),
    )
    def own_write(self, which, kind, how, order):
        if not (run := pick(self.runs_of(Reconcile), which)):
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
        self.ahead[run.id].pass_on(Call.of("patch", kind, run.key))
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
                if record and run.work.group:
                    self.group_writes[run.work.group][record.kind, run.key] = record.entry.version
            elif self.rig.parts.overlay.view(("main", run.key)).needs_list(report.resource):
                self.read(run, report.resource, at_least=record.entry.version)
            else:
                raise AssertionError("A write of unknown outcome left the cache trusted.")

    def learn(self, key, kind, version):
        self.known[key, kind] = max(version, self.known.get((key, kind), 0))

    def read_live(self, run, kind, needs_list):
        found, now = self.cluster.objects.get((kind, run.key)), self.cluster.version
        self.ahead[run.id].pass_on(Call.of("get", kind, run.key))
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
            questions.insert(run.id // 2 % 2, List(kind, split_key(run.key)[0]))
        for question in questions:
            one = self.answer(run, question)
            self.ahead[run.id].check_order(question, one)
            if one.live:
                seen = self.read_live(run, kind, one.needs_list)
            else:
                seen = next((found for found in one.entries if found.key == run.key), None)
            assert self.cluster.is_as_new_as(kind, run.key, seen, version), "a stale read"
            if seen:
                assert seen.decode()["metadata"]["resourceVersion"] == str(seen.version)
                version = max(version, seen.version)
                self.learn(run.key, kind, version)
        # A write of its own object leaves the answer for another one in force.
        other = Get(kind, f"{split_key(run.key)[0]}/{split_key(KEYS[0])[1]}")
        self.ahead[run.id].check_order(other, self.answer(run, other))
        return seen

    def answer(self, run, question):
        ahead, kind = self.ahead[run.id], question.resource
        if answer := ahead.pass_on(question):
            SEEN["answered ahead"] += 1
            SEEN["compressed"] += any(one.is_packed for one in answer.entries)
            return answer
        if isinstance(question, Get):
            return self.rig.get(run, kind, question.key)
        return self.rig.list(run, kind, namespace=question.namespace)

    @rule(which=picks, kind=st.sampled_from(READ))
    def handler_reads(self, which, kind):
        if run := pick(self.runs_of(Reconcile), which):
            self.read(run, kind)

    def begin_reconcile(self, run):
        key = run.key
        assert key in self.justified, "a run that nothing asked for"
        self.justified.remove(key)
        assert run.work.group == self.group_of(run)
        assert run.work.has_daemon or all(one.key != key for one in self.runs_of(Daemon))
        for (kind, other), version in self.group_writes[run.work.group].items():
            answer = self.rig.get(run, kind, other)
            seen = next(iter(answer.entries), None)
            assert answer.live or self.cluster.is_as_new_as(kind, other, seen, version), "its group"
            SEEN["read in a group"] += other != key
        self.ahead[run.id] = Ahead(run)
        widget = self.read_live(run, WIDGETS, True) if run.work.live else run.entry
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
            if run.id in self.rig.asked_to_stop or not isinstance(run.work, Daemon):
                self.end(run, "success")

    @rule(which=picks, echo_first=flags)
    def daemon_writes(self, which, echo_first):
        self.catch_up(WIDGETS)
        self.dispatch()
        run = pick(self.runs_of(Daemon), which)
        if run and run.id not in self.rig.asked_to_stop:
            base = self.cluster.objects[WIDGETS, run.key].version
            self.engine.write_begins(run.id)
            record = self.cluster.change(WIDGETS, run.key)
            record.author = "daemon"
            if echo_first:
                self.catch_up(WIDGETS)
            self.rig.report(Wrote(run.id, WIDGETS, copy(record.entry), base))
            self.rig.report(WriteEnded(run.id))
            self.catch_up(WIDGETS)
            self.dispatch()
            assert run.id not in self.rig.asked_to_stop, "a daemon stopped by its own write"
            SEEN["daemon wrote"] += 1

    def end(self, run, outcome):
        if isinstance(run.work, Reconcile) and run.work.group and run.id % 3 == 0:
            self.own_write(self.runs_of(Reconcile).index(run), MAPS, "guarded", "report")
        self.send_reports(run)
        if run.id in self.late_readers:
            self.read_related(run)
        mapped, unread = [], self.ahead[run.id].unread() if run.id in self.ahead else []
        match run.work:
            case Mapping(entry=new, old=old) if outcome == "success":
                mapped, record = [run.key], self.cluster.after(SECRETS, new.version - 1)[0]
                is_deletion = record.type == "DELETED" or (old and old.version == new.version)
                if not record.author or is_deletion or new.version in self.listed_secrets:
                    self.justified.add(run.key)
            case Mapping():
                outcome = "error"
                self.mapping_failed(run)
            case Daemon() if outcome in ("success", "permanent"):
                outcome = "requeue"  # As a worker reports one that was asked to stop.
            case Delivery() if outcome in ("success", "permanent") and run.id in self.delivering:
                self.events[run.key].popleft()
            case Reconcile() if outcome not in ("success", "permanent"):
                self.justified.add(run.key)
        del self.runs[run.id]
        self.rig.end([run], outcome, after=run.id % 2 * 5, keys=mapped, unread=unread)

    def mapping_failed(self, run):
        """Its two states are tried again one by one, as if listed, so neither is an echo."""
        if isinstance(run.work, Mapping) and run.work.old:
            self.listed_secrets |= {run.work.old.version, run.entry.version}

    @rule(which=picks, how=st.sampled_from(["killed by us", "told", "untold", "untold", "frozen"]))
    def worker_dies(self, which, how):
        seat = pick((self.seats[number] for number in self.runs), which)
        victims = [run for run in self.runs.values() if self.seats[run.id] == seat]
        for run in victims:
            del self.runs[run.id]
            for _, record in self.unsent.pop(run.id, ()):
                if record:
                    record.author = None
            if isinstance(run.work, Reconcile):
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
        for run in self.rig.start():
            peers, group = self.runs_of(type(run.work)), self.group_of(run)
            assert all(one.key != run.key for one in peers)
            assert not group or group not in map(self.group_of, self.runs.values())
            assert self.serves(run.key) or isinstance(run.work, Mapping)
            assert self.seats[run.id] in (worker_of(group or run.key, self.workers), *SPARE_SEATS)
            self.runs[run.id] = run
            if isinstance(run.work, Delivery):
                assert (run.work.event, run.entry.version) == self.events[run.key][0]
                self.delivering.add(run.id)
            elif isinstance(run.work, Reconcile):
                self.begin_reconcile(run)
        in_slots = self.runs_of(Reconcile, Delivery, Mapping)
        for seat, count in Counter(self.seats[run.id] for run in in_slots).items():
            assert count <= (1 if seat == CULPRITS else SLOTS)
        assert len(self.runs_of(Reconcile)) <= LIMIT
        for run in self.runs_of(Daemon):
            is_placed = self.seats[run.id] in (worker_of(run.key, self.workers), *SPARE_SEATS)
            assert (is_placed and self.serves(run.key)) or run.id in self.rig.asked_to_stop
        self.engine.check_invariants()

    # The end.

    def settle(self):
        quiet = 0  # One quiet round may only have debounced something.
        for _ in range(200):
            before = set(self.rig.stores()), set(self.runs)
            self.catch_up()
            self.time_passes(2000)
            self.dispatch()
            is_same = before == (set(self.rig.stores()), set(self.runs))
            self.all_runs_succeed()
            quiet = quiet + 1 if is_same and before[1] == set(self.runs) else 0
            if quiet == 2:
                return
        raise AssertionError("It never settles.")

    def teardown(self):
        if self.rig is None or sys.exception():
            return
        self.settle()
        ours = list(filter(self.serves, self.cluster.listing(WIDGETS)))
        assert keys(self.runs_of(Daemon)) == sorted(ours)
        for run in self.runs_of(Daemon):
            assert self.seats[run.id] == worker_of(run.key, self.workers)
            history = self.cluster.history(WIDGETS, run.key)
            assert all(
                it.author == "daemon" or it.entry.version <= run.entry.version for it in history
            )
        for key in ours:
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
        self.engine.check_invariants(at_rest=True)


def test_the_promises_hold_under_any_interleaving(monkeypatch):
    monkeypatch.setattr(compression, "SMALL_KIND_BYTES", 0)
    run_machine(
        Promises,
        settings=settings(
            max_examples=160 * ROUNDS,
            stateful_step_count=50,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],  # Add Phase.shrink to study a failure: it takes minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert len(SEEN) == 5 and min(SEEN.values()) > 25 * ROUNDS, SEEN
