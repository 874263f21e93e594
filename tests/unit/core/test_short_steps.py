"""No command of the engine does work in proportion to objects, handlers or namespaces."""

from collections import Counter

import pytest

from reconciler.core.cache.store import MAX_UNPINNED_INDEXES, Store
from reconciler.core.controllers.base import Controller
from reconciler.core.controllers.mapping import MAX_WAITING_RESULTS
from reconciler.core.feed import Health
from reconciler.core.instructions import Reply, StartRun, StartWatch
from reconciler.core.pacing.jobs import AT_ONCE, READS_PER_STEP, STEP
from reconciler.core.reporting.snapshots import MOST_CANDIDATES
from reconciler.core.scheduling import placement
from reconciler.core.scheduling.failing import MAX_CHECKED_RETRIES, FailingKeys
from reconciler.core.scheduling.placement import replica_shard_of
from reconciler.core.scheduling.stats import KeyHistory
from reconciler.core.watching.tracking import Baseline
from reconciler.objects.paths import Path
from reconciler.objects.resource import NAMESPACES
from reconciler.routes import ToFunction, ToReferrers
from reconciler.wire import List, Track, Wrote
from unit.core.rig import MAPS, SECRETS, SERVICES, WIDGETS, Rig, controller, entry, keys, watch

MANY = 10 * STEP
REFERS = watch(SECRETS, ToReferrers("spec.secret"))


class Work:
    """Counts the calls of the functions that are made once for each object, key or store."""

    def __init__(self, monkeypatch):
        self.calls = Counter()
        self._monkeypatch = monkeypatch
        self.count(Path, "values")
        self.count(Controller, "wake")
        self.count(Baseline, "state_of")
        self.count(Store, "pin_indexes")

    def count(self, owner, name):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            self.calls[name] += 1
            return original(*arguments, **options)

        self._monkeypatch.setattr(owner, name, counted)

    def of(self, command, *arguments):
        self.calls.clear()
        self.result = command(*arguments)
        return self.calls.total()

    def of_each_step(self, rig):
        """Until no job is left. The instructions are then in `told`."""
        sizes, self.told = [], []
        while not sizes or rig.engine.next_step_at() <= rig.now:
            sizes.append(self.of(rig.step))
            self.told += self.result
        return sizes

    def answers(self):
        found = {}
        for one in self.told:
            if isinstance(one, Reply):
                found.setdefault(one.answer.id, []).extend(item.key for item in one.answer.entries)
        return found


@pytest.fixture
def work(monkeypatch):
    return Work(monkeypatch)


def referrer(key, version=1):
    return entry(key, version, body={"spec": {"secret": "s"}})


def test_20_controllers_with_a_reference_each_take_on_300_namespaces_in_steps(work):
    routes = [ToReferrers(f"spec.s{n}") for n in range(20)]
    rig = Rig(*(controller(watch(SECRETS, one), name=one.path) for one in routes))
    rig.engine.follow_namespaces("chosen")
    store = rig.store(NAMESPACES)
    names = {f"n{n}": entry(f"n{n}", 1) for n in range(300)}
    assert work.of(rig.engine.feed.listed, store.number, names, 1, 0) <= 2 * STEP
    assert max(work.of_each_step(rig)) <= 2 * STEP
    assert sum(isinstance(one, StartWatch) for one in work.told) == 600

    *others, last = [one for one in rig.stores() if one is not store]
    for one in others:
        rig.merge(one, 1, [])
    rig.finish_jobs()
    assert len(rig.engine.overview().starting) == 20
    rig.merge(last, 1, [])
    rig.finish_jobs()
    assert rig.engine.overview().starting == []

    # However many namespaces come at once, the stores are gone through only twice more.
    for n in range(300, 350):
        rig.engine.feed.event(store.number, "ADDED", entry(f"n{n}", n), 0)
    assert sum(work.of_each_step(rig)) <= 2 * 20 * 2 * 350
    assert len(rig.stores()) == 1 + 2 * 350


def test_a_controller_does_not_start_before_it_has_all_its_stores():
    rig = Rig()
    rig.engine.set_namespaces([f"n{n}" for n in range(MANY)])
    while len(rig.parts.cache.stores) < MANY:
        for store in list(rig.parts.cache.stores.values()):
            store.synced = store.scope.namespace != ""
        rig.step()
        assert rig.engine.overview().starting == ["main"]


def test_a_reload_in_the_middle_of_covering_leaves_no_store_behind():
    rig = Rig(controller(watch(MAPS), name="old"))
    rig.engine.set_namespaces([f"n{n}" for n in range(MANY)])
    rig.declare(controller())
    rig.finish_jobs()
    assert Counter(one.scope.resource.plural for one in rig.stores()) == {"widgets": MANY}


def listing(count, labels_of):
    rig = Rig(controller(watch(MAPS), REFERS))
    [run] = rig.sync(referrer("ns/a"))
    maps = (entry(f"ns/{n}", 2, MAPS, labels=labels_of(n)) for n in range(count))
    rig.relist(MAPS, 2, *maps)
    return rig, run


def ask(rig, run, selectors):
    for number, labels in enumerate(selectors):
        rig.engine.list_(run.id, List(MAPS, labels=labels), worker=1, number=number)


def test_400_lists_of_a_choice_of_values_look_at_each_object_once(work):
    rig, run = listing(4000, lambda n: {"tier": "bc"[n % 2] if n < 40 else "a"})
    assert work.of(ask, rig, run, ["tier in (b,c)"] * 400) == 0
    sizes = work.of_each_step(rig)
    assert max(sizes) <= READS_PER_STEP * STEP and sum(sizes) == 4000
    assert list(work.answers().values()) == [sorted(f"ns/{n}" for n in range(40))] * 400


def test_lists_that_must_scan_take_short_steps_and_do_not_starve_upkeep(work):
    rig, run = listing(MANY, lambda n: {"tier": "a"})
    ask(rig, run, ["tier notin (a)"] * 40)
    rig.engine.feed.listed(rig.store(MAPS).number, dict(rig.store(MAPS).entries), 3, 0)
    for _ in range(5):
        rig.step()
    assert rig.store(MAPS).position == 3
    assert max(work.of_each_step(rig)) <= READS_PER_STEP * STEP
    assert list(work.answers().values()) == [[]] * 40


def test_large_objects_make_a_step_shorter(work):
    rig, run = listing(0, None)
    large = (entry(f"ns/{n}", 3, MAPS, body={"data": "x" * 500_000}) for n in range(10))
    rig.relist(MAPS, 3, *large)
    ask(rig, run, ["tier"])
    assert max(work.of_each_step(rig)) == 1


def test_a_long_answer_is_in_order():
    rig, run = listing(9000, lambda n: {"tier": "a"})
    found = [one.key for one in rig.list(run, MAPS, labels="tier=a").entries]
    assert found == sorted(f"ns/{n}" for n in range(9000))


def test_400_label_keys_make_few_indexes_and_those_go_when_unused(work):
    rig, run = listing(800, lambda n: {f"own-{n % 400}": "y"})
    ask(rig, run, [f"own-{n}=y" for n in range(400)])
    assert sum(work.of_each_step(rig)) <= 800 * (MAX_UNPINNED_INDEXES + 1)
    assert work.answers() == {n: sorted([f"ns/{n}", f"ns/{n + 400}"]) for n in range(400)}

    def change(version):
        rig.event(MAPS, "MODIFIED", entry("ns/0", version, MAPS, labels={"own-1": "y"}))

    assert work.of(change, 3) == 2 * (MAX_UNPINNED_INDEXES + 1)
    for rig.now in (30, 60, 90):
        assert keys(rig.list(run, MAPS, labels="own-1=y").entries) == ["ns/0", "ns/1", "ns/401"]
    assert work.of(change, 4) == 2  # For the one that is still used.

    rig.end([run])
    assert work.of(rig.event, SECRETS, "ADDED", entry("ns/s", 5)) == 1  # A route's index stays.
    assert keys(rig.start()) == ["ns/a"]


def test_a_list_whose_index_is_dropped_under_it_is_still_right():
    rig, run = listing(MANY, lambda n: {"tier": "a"})
    rig.begin_list(run, MAPS, labels="tier=a")
    for now in (0, 100):
        list(rig.store(MAPS).drop_unused_indexes(now))
    rig.event(MAPS, "MODIFIED", entry(f"ns/{MANY - 1}", 3, MAPS, labels={"tier": "b"}))
    assert keys(rig.answer().entries) == sorted(f"ns/{n}" for n in range(MANY - 1))


@pytest.fixture
def referred():
    rig = Rig(controller(REFERS))
    rig.end(rig.sync(*(referrer(f"ns/{n}") for n in range(MANY))))
    rig.drain()
    return rig


def test_changes_of_an_object_with_many_referrers_wake_them_in_steps_and_together(work, referred):
    for version in range(2, 50):
        assert work.of(referred.event, SECRETS, "MODIFIED", entry("ns/s", version)) == 0
    sizes = work.of_each_step(referred)
    assert max(sizes) <= STEP and sum(sizes) == MANY
    assert len(referred.drain()) == MANY


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("echo_first", [False, True])
def test_one_of_many_referrers_is_not_woken_by_its_own_write(referred, echo_first, foreign):
    rig, written = referred, entry("ns/s", 3, SECRETS)
    rig.engine.enqueue("main", "ns/7", 0)
    [run] = rig.start()
    if echo_first:
        rig.event(SECRETS, "ADDED", written)
    rig.report(Wrote(run.id, SECRETS, written, 0))
    rig.end([run])
    if not echo_first:
        rig.event(SECRETS, "ADDED", written)
    if foreign:
        rig.event(SECRETS, "MODIFIED", entry("ns/s", 4, SECRETS))
    ran = keys(rig.drain())
    assert ("ns/7" in ran, len(ran)) == (foreign, MANY - 1 + foreign)


def test_an_event_does_not_build_the_index_of_a_new_route(work):
    rig = Rig(controller(watch(SECRETS)))
    rig.end(rig.sync(*(referrer(f"ns/{n}") for n in range(MANY))))
    rig.drain()
    rig.declare(controller(REFERS))
    assert work.of(rig.event, SECRETS, "ADDED", entry("ns/s", 2)) == 0
    assert max(work.of_each_step(rig)) <= STEP
    assert rig.engine.controllers()[0].stats.merged == MANY  # With the runs for the reload.


def test_many_keys_that_track_one_object_are_compared_in_steps(work):
    rig = Rig(slots=MANY)
    runs = rig.sync(*(entry(f"ns/{n}", 1) for n in range(MANY)))
    for run in runs:
        rig.report(Track.of(run.id, SERVICES, entry("ns/s", 5), "any"))
    rig.end(runs)
    rig.relist(SERVICES, 5, entry("ns/s", 5))
    assert max(work.of_each_step(rig)) <= STEP and rig.start() == []
    assert work.of(rig.event, SERVICES, "MODIFIED", entry("ns/s", 6)) == 0
    assert max(work.of_each_step(rig)) <= 2 * STEP
    assert len(rig.start()) == MANY


def test_a_key_that_tracks_many_objects_learns_of_drift_during_its_run():
    rig = Rig()
    services = [entry(f"ns/s{n}", 5) for n in range(AT_ONCE + 1)]

    def track(run):
        for service in services:
            rig.report(Track.of(run.id, SERVICES, service, "any"))
        rig.end([run])

    track(*rig.sync(entry("ns/a", 1)))
    rig.relist(SERVICES, 5, *services)
    rig.engine.enqueue("main", "ns/a", 0)
    [run] = rig.start()
    rig.event(SERVICES, "MODIFIED", entry("ns/s3", 6))
    track(run)
    assert keys(rig.start()) == ["ns/a"]


def test_shards_gained_one_after_another_are_replayed_in_steps_and_once(work):
    work.count(placement, "replica_shard_of")
    rig = Rig(controller(mode="events"), replica_shards=3)
    names = [f"ns/{n}" for n in range(MANY)]
    rig.sync(*(entry(name, 1) for name in names))
    for owned in ([0], [0, 1]):
        assert work.of(rig.engine.serve_shards, frozenset(owned), 0) == 0
        for _ in range(3):
            assert work.of(rig.step) <= 3 * STEP
    assert keys(rig.drain()) == sorted(one for one in names if replica_shard_of(one, 3) < 2)


def test_a_controller_stays_paused_until_the_last_of_its_throttled_watches_works():
    rig = Rig()
    rig.engine.set_namespaces(["a", "b", "c"])
    rig.sync()
    first, second, third = rig.stores()
    for store in (first, second, third):
        rig.engine.feed.throttled(store.number, 0)
        rig.engine.feed.set_health(store.number, Health(cut_off=True))
    rig.event(WIDGETS, "ADDED", entry("a/w", 2))
    for store in (third, first, second):
        assert rig.start() == []
        rig.engine.feed.set_health(store.number, Health())
    assert keys(rig.start()) == ["a/w"]


def test_snapshots_do_not_go_through_all_keys(work):
    rig = Rig(*(controller(name=f"c{n}") for n in range(10)), slots=10 * MANY)
    rig.end(rig.sync(*(entry(f"ns/{n}", 1) for n in range(MANY))), "error")
    work.count(FailingKeys, "retry_of")
    work.count(KeyHistory, "heat_at")
    assert MANY > MAX_CHECKED_RETRIES and work.of(rig.engine.controllers) == 0
    assert [one.failing for one in work.result] == [MANY] * 10
    assert work.of(rig.engine.notable_keys, 0) <= 2 * MOST_CANDIDATES

    rig.engine.set_namespaces(["other"])  # Their retries now find nothing to run.
    rig.start(at=1)
    rig.start(at=60)
    assert [one.failing for one in rig.engine.controllers()] == [0] * 10


def test_a_run_that_tracks_many_objects_is_ended_in_steps(work):
    rig = Rig()
    [run] = rig.sync(entry("ns/a", 1))
    services = [entry(f"ns/s{n}", 5) for n in range(MANY)]
    for service in services:
        rig.report(Track.of(run.id, SERVICES, service, "generation"))
    assert work.of(rig.end, [run]) == 0
    assert max(work.of_each_step(rig)) <= 2 * STEP
    rig.relist(SERVICES, 6, *services[1:], entry("ns/s0", 6))
    assert rig.start() == []
    rig.event(SERVICES, "MODIFIED", entry("ns/s1", 7, body={"spec": 1}))
    assert keys(rig.start()) == ["ns/a"]


def test_a_mapping_pauses_while_its_long_results_wait_to_be_woken():
    rig = Rig(controller(watch(SECRETS, ToFunction(number=0, name="f"))), slots=1)
    rig.sync()
    for n in range(50):
        rig.event(SECRETS, "ADDED", entry(f"ns/s{n}", 2 + n, SECRETS))
    [mapper], many = rig.wiring.mappers, [f"ns/{n}" for n in range(MANY)]
    mapped, most_jobs = 0, 0
    while mapper.queue.items or rig.parts.jobs.waiting:
        for one in rig.step(start_runs=True):
            if isinstance(one, StartRun):
                rig.end([one.message], keys=many)
                mapped += one.mapped is not None
        most_jobs = max(most_jobs, rig.parts.jobs.waiting)
    assert mapped == 50 and most_jobs <= MAX_WAITING_RESULTS + 1


def test_a_few_large_objects_are_compared_in_steps_and_no_copy_of_them_is_kept(work):
    rig = Rig()
    [run] = rig.sync(entry("ns/a", 1))
    services = [entry(f"ns/s{n}", 5, body={"spec": "x" * 450_000}) for n in range(AT_ONCE)]
    for service in services:
        rig.report(Track.of(run.id, SERVICES, service, "generation"))
    tracks = rig.wiring.controller("main").running[run.key].tracks
    assert not any(track.entry.size for track in tracks)
    rig.end([run])
    rig.relist(SERVICES, 6, *services)
    assert max(work.of_each_step(rig)) == 1
    edited = entry("ns/s1", 7, body={"spec": "y" * 450_000})
    assert work.of(rig.event, SERVICES, "MODIFIED", edited) == 0
    [run] = rig.start()
    for service in services:
        rig.report(Track.of(run.id, SERVICES, service, "generation"))
    assert work.of(rig.end, [run]) == 0
