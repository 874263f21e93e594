from collections import Counter

import pytest

from reconciler.core.cache.store import Change
from reconciler.core.controllers.backlog import Backlog
from reconciler.core.scheduling.budget import Budget
from reconciler.core.scheduling.placement import replica_shard_of, worker_of
from reconciler.core.scheduling.queue import Queue, Scheduler, backoff
from unit.core.rig import WIDGETS, Rig, controller, entry, keys

CAUSE = ("test", "", "")
MANY = [f"ns/object-{number}" for number in range(6000)]


def fill(scheduler, names, queue=None, *, urgent=True, **options):
    queue = queue or Queue(**options)
    for name in names:
        scheduler.request(queue, name, CAUSE, at=0, now=0, urgent=urgent)
    return queue


def serve(scheduler, count):
    """Keep the slots full, and end the oldest run each time."""
    running, ended = [], []
    for _ in range(count):
        while item := scheduler.start_next():
            scheduler.begin(item)
            running.append(item)
            assert item.queue.running <= item.queue.limit
        ended.append(running.pop(0))
        scheduler.finish(ended[-1], 0)
    for item in running:
        scheduler.finish(item, 0)
    return ended


def scheduler_with(*slots):
    scheduler = Scheduler(len(slots))
    for number, count in enumerate(slots):
        scheduler.seat(number).slots = count
    return scheduler


def test_no_number_of_failures_overflows_the_backoff():
    assert backoff(10**6) == 1000


def test_debounce_counts_from_the_first_trigger_of_a_burst():
    rig = Rig(controller(debounce=3))
    rig.sync()
    for second in range(3):
        assert rig.start(second) == []
        rig.event(WIDGETS, "MODIFIED", entry("ns/a", second + 2))
    assert [run.entry.version for run in rig.start(3)] == [4]


def test_fresh_changes_go_first_and_what_was_listed_gets_every_fifth_start():
    rig = Rig(slots=1)
    first = rig.end(rig.sync(*(entry(key, 1) for key in MANY[:100])))
    for version, key in enumerate(MANY[100:200], 2):
        rig.event(WIDGETS, "ADDED", entry(key, version))
    were_listed = [run.key in MANY[:100] for run in first + rig.drain()]
    assert were_listed[5:55] == ([False] * 4 + [True]) * 10


def test_a_flooded_controller_does_not_starve_another():
    scheduler = scheduler_with(2)
    fill(scheduler, MANY)
    quiet = fill(scheduler, MANY[:10])
    assert sum(item.queue is quiet for item in serve(scheduler, 20)) == 10


@pytest.mark.parametrize("limits", [(1,), (1, 1), (1, 2, 1)])
def test_limits_hold_across_seats_and_every_seat_is_served(limits):
    scheduler = scheduler_with(1, 8)
    fill(scheduler, [key for key in MANY if worker_of(key, 2) == 0])
    limited = [fill(scheduler, MANY[:2000], limit=limit) for limit in limits]
    served = {(item.queue, worker_of(item.key, 2)) for item in serve(scheduler, 600)[300:]}
    assert served >= {(queue, seat) for queue in limited for seat in (0, 1)}


def test_two_limited_controllers_do_not_keep_a_slot_from_each_other():
    scheduler = scheduler_with(0, 8)
    first, second = (fill(scheduler, MANY[:400], limit=1) for _ in range(2))
    serve(scheduler, 100)
    scheduler.seat(0).slots = 1
    served = {item.queue for item in serve(scheduler, 100) if worker_of(item.key, 2) == 0}
    assert served == {first, second}


def test_outdated_timers_do_not_pile_up():
    scheduler, queue = scheduler_with(1), Queue()
    for at in range(20_000, 0, -1):
        scheduler.request(queue, "a", CAUSE, at=at, now=0, urgent=True)
    assert scheduler.timers < 1100
    scheduler.fire_timers(1)
    assert scheduler.waiting_on(0) == 1


def test_a_removed_controller_leaves_nothing_waiting():
    rig = Rig()
    failing, dying = rig.sync(entry("ns/a", 1), entry("ns/b", 1))
    rig.end([failing], "error")
    rig.declare()
    rig.engine.abandon(dying.id, rig.now)
    assert rig.start(10) == []
    assert rig.parts.scheduler.waiting_on(0) == 0


def test_keys_spread_evenly_and_a_resize_moves_one_in_n_to_the_new_worker():
    assert all(1350 < n < 1650 for n in Counter(worker_of(key, 4) for key in MANY).values())
    moved = [worker_of(key, 5) for key in MANY if worker_of(key, 5) != worker_of(key, 4)]
    assert set(moved) == {4}
    assert 1080 < len(moved) < 1320


def test_one_replica_shard_spreads_over_every_worker():
    ours = Counter(worker_of(key, 2) for key in MANY if replica_shard_of(key, 2) == 0)
    assert min(ours[0], ours[1]) > 1350


def test_replica_shards_never_change_between_releases():
    names = ("all", "default/web", "kube-system/coredns", "ns/\u00e9")
    golden = [1, 2, 159, 1, 8, 36, 0, 14, 596, 0, 9, 400]
    assert [replica_shard_of(key, n) for key in names for n in (2, 16, 1000)] == golden


def test_the_budget_allows_a_burst_then_the_rate_and_refills_to_the_burst_only():
    budget = Budget(4, burst=2)
    for now in (0, 100):
        assert [budget.take(now) for _ in range(4)] == [0, 0, 0.25, 0.5]


@pytest.mark.parametrize(
    ("events", "net"),
    [
        ("ADDED MODIFIED MODIFIED", [("ADDED", 3)]),
        ("MODIFIED MODIFIED", [("MODIFIED", 2)]),
        ("MODIFIED DELETED", [("DELETED", 2)]),
        ("ADDED MODIFIED DELETED", []),
        ("DELETED ADDED MODIFIED", [("DELETED", 1), ("ADDED", 3)]),
    ],
)
def test_a_backlog_past_its_bound_holds_the_net_change(events, net):
    backlog = Backlog(limit=0)
    for version, event in enumerate(events.split(), 1):
        backlog.append(Change(event, entry("ns/a", version)))
    left = backlog.changes.get("ns/a", ())
    assert [(change.type, change.entry.version) for change in left] == net
    assert backlog.size == sum(change.entry.size for change in left)


def test_a_collapse_keeps_the_deletion_of_an_object_whose_addition_was_attempted():
    rig = Rig(controller(mode="events"))
    rig.wiring.controller("main").backlog.limit = 0
    rig.end(rig.sync(entry("ns/a", 1)), "error")
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    rig.event(WIDGETS, "DELETED", entry("ns/a", 3))
    rig.now = 1
    assert [run.work.event for run in rig.drain()] == ["ADDED", "DELETED"]
    assert "net change" in rig.warnings[0]


def test_each_overflow_of_a_backlog_is_one_event_from_the_last_state_and_one_warning():
    rig = Rig(controller(mode="events"))
    rig.wiring.controller("main").backlog.limit = 0
    rig.end(rig.sync(entry("ns/a", 1)), "success")
    for overflows, before in ((1, 1), (2, 14)):
        for version in range(10 * overflows, 10 * overflows + 5):
            rig.event(WIDGETS, "MODIFIED", entry("ns/a", version))
        states = [(run.work.old.version, run.entry.version) for run in rig.drain()]
        assert states == [(before, version)]
        assert len(rig.warnings) == overflows


def test_a_first_crash_costs_no_event_even_on_its_last_attempt():
    rig = Rig(controller(mode="events", retries=1))
    rig.end(rig.sync(entry("ns/a", 1)), "error")
    assert [run.attempt for run in rig.end(rig.start(1), "crash")] == [2]
    assert [run.attempt for run in rig.end(rig.start(2), "crash")] == [3]
    assert not rig.start(100)


def test_a_failing_event_holds_back_its_object_until_the_retries_are_used_up():
    rig = Rig(controller(mode="events", retries=1))
    rig.end(rig.sync(entry("ns/a", 1)), "error")
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    rig.event(WIDGETS, "ADDED", entry("ns/b", 3))
    assert keys(rig.drain()) == ["ns/b"]
    assert [run.work.event for run in rig.end(rig.start(1), "error")] == ["ADDED"]
    assert [(run.work.event, run.attempt) for run in rig.start()] == [("MODIFIED", 1)]
