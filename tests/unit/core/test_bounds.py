"""What the core holds has a bound, and goes when its use ends."""

import sys

import pytest

from reconciler.core.cache import overlay
from reconciler.core.controllers.mapping import LAST_DELAYS
from reconciler.core.pacing.jobs import STEP
from reconciler.core.pacing.shrinking import SMALL_BYTES
from reconciler.core.scheduling.placement import replica_shard_of
from reconciler.core.scheduling.queue import Queue, Scheduler
from reconciler.routes import ToFunction, ToOwner
from reconciler.wire import Missed, Wrote
from unit.core.rig import MAPS, SECRETS, WIDGETS, Rig, controller, entry, keys, watch

# A to= function that fails.


def failing_for_long(count, namespaces=None):
    rig = Rig(controller(watch(SECRETS, ToFunction(0, "f"))), slots=1000)
    rig.engine.set_namespaces(namespaces)
    rig.end(rig.sync(entry("ns/a", 1)))
    for n in range(count):
        rig.event(SECRETS, "ADDED", entry(f"ns/s{n}", 2 + n, SECRETS))
    for _ in range(20):
        assert len(rig.end(rig.start(rig.now + 1000), "error")) == count
    return rig


def fail_for(rig, seconds):
    """Returns when the attempts were made, counted from now."""
    began, times = rig.now, []
    for half in range(2 * seconds):
        while rig.end(rig.start(began + half / 2), "error", error="KeyError: 'owner'"):
            times.append(half / 2)
    return sorted(set(times))


def holds_nothing(mapper):
    backlog = mapper.backlog
    tables = (backlog.changes, backlog.failed, backlog.retrying, mapper.last_attempts)
    return not (any(tables) or backlog.size or mapper.queue.items or mapper.failing.for_good)


def test_300_deleted_objects_that_cannot_be_mapped_are_dropped_after_a_few_attempts():
    rig = failing_for_long(300)
    for n in range(300):
        rig.event(SECRETS, "DELETED", entry(f"ns/s{n}", 1000 + n, SECRETS))
    assert fail_for(rig, 60) == [0, 0.5, 1.5, 3.5, 7.5, 15.5]
    assert holds_nothing(*rig.wiring.mappers)
    assert len(rig.warnings) == 300
    assert "gave up on secrets ns/s0, which is gone" in rig.warnings[0]
    assert "KeyError: 'owner'" in rig.warnings[0]


def test_an_object_whose_namespace_left_is_dropped_too():
    rig = failing_for_long(1, ["ns"])
    rig.engine.set_namespaces([])
    assert len(fail_for(rig, 60)) == 1 + len(LAST_DELAYS)
    assert holds_nothing(*rig.wiring.mappers)


def test_a_function_that_recovers_in_time_still_tells_of_the_deletion():
    rig = failing_for_long(1)
    rig.event(SECRETS, "DELETED", entry("ns/s0", 9, SECRETS))
    fail_for(rig, 10)
    rig.end(rig.start(rig.now + 8), keys=["ns/a"])
    assert "ns/a" in keys(rig.drain())
    assert holds_nothing(*rig.wiring.mappers) and not rig.warnings


def test_an_object_that_is_made_again_is_not_given_up():
    rig = failing_for_long(1)
    rig.event(SECRETS, "DELETED", entry("ns/s0", 9, SECRETS))
    fail_for(rig, 10)
    rig.event(SECRETS, "ADDED", entry("ns/s0", 10, SECRETS, uid="next"))
    fail_for(rig, 60)
    assert keys(rig.start(rig.now + 1000)) == ["ns/s0"] and not rig.warnings


def test_the_many_keys_of_one_mapping_are_woken_in_steps():
    rig = failing_for_long(1)
    rig.end(rig.start(rig.now + 1000), keys=[f"ns/w{n}" for n in range(3 * STEP + 1)])
    items = rig.wiring.controller("main").queue.items
    assert len(items) == STEP
    rig.finish_jobs()
    assert len(items) == 3 * STEP + 1


# Writes that a watch has yet to show.


@pytest.fixture
def stalled(monkeypatch):
    """A run whose writes have filled the bound, behind a watch of ConfigMaps that is silent."""
    monkeypatch.setattr(overlay, "MAX_AWAITED", 5)
    monkeypatch.setattr(overlay, "ALWAYS_AWAITED", 2)
    rig = Rig(controller(watch(MAPS, ToOwner()), watch(SECRETS)))
    [run] = rig.sync(entry("ns/a", 1))
    for version in range(2, 7):
        rig.report(Wrote(run.id, MAPS, entry("ns/kept", version, MAPS), version - 1))
    assert rig.get(run, MAPS, "ns/kept").entries[0].version == 6
    return rig, run


def test_past_the_bound_a_key_reads_live_until_the_watch_has_its_write(stalled):
    rig, run = stalled
    for version in range(7, 100):
        rig.report(Wrote(run.id, MAPS, entry("ns/kept", version, MAPS), version - 1))
    assert rig.parts.overlay.pending == 5
    rig.event(MAPS, "ADDED", entry("ns/kept", 98, MAPS))
    assert rig.get(run, MAPS, "ns/kept").live and rig.list(run, MAPS).live
    rig.event(MAPS, "MODIFIED", entry("ns/kept", 99, MAPS))
    assert rig.get(run, MAPS, "ns/kept").entries[0].version == 99
    assert ["too far behind" in text for text in rig.warnings] == [True]
    rig.report(Wrote(run.id, MAPS, entry("ns/kept", 100, MAPS), 99))
    assert rig.get(run, MAPS, "ns/kept").entries[0].version == 100


def test_past_the_bound_a_deleted_object_does_not_come_back(stalled):
    rig, run = stalled
    rig.report(Wrote(run.id, MAPS, entry("ns/kept", 6, MAPS), gone=True))
    rig.event(MAPS, "ADDED", entry("ns/kept", 6, MAPS))
    assert rig.get(run, MAPS, "ns/kept").needs_list


def test_past_the_bound_an_object_that_was_seen_to_be_gone_does_not_come_back(stalled):
    rig, run = stalled
    rig.report(Wrote(run.id, MAPS, entry("ns/new", 7, MAPS), 0))
    rig.report(Missed(run.id, MAPS, "ns/new"))
    rig.event(MAPS, "ADDED", entry("ns/new", 7, MAPS))
    assert rig.get(run, MAPS, "ns/new").needs_list


def test_a_stalled_watch_costs_other_kinds_nothing_and_frees_its_share_when_it_closes(stalled):
    rig, run = stalled
    rig.report(Wrote(run.id, SECRETS, entry("ns/s", 7, SECRETS), 0))
    assert rig.get(run, SECRETS, "ns/s").entries[0].version == 7
    rig.report(Wrote(run.id, MAPS, entry("ns/new", 8, MAPS), 0))
    rig.declare(controller())
    rig.step()
    rig.engine.check_invariants()
    assert rig.parts.overlay.pending == 0


# Timers, backlogs and the tables themselves.


def test_timers_fire_in_order_in_the_middle_of_a_sweep():
    scheduler, queue, count = Scheduler(1), Queue(), 3 * STEP
    scheduler.seat(0).slots = count
    times = [1 + n * 7 % count for n in range(count)]
    for at in times:
        scheduler.request(queue, str(at), ("", "", ""), at=at, now=0, urgent=True)
    next(scheduler.drop_outdated_timers())
    for at in sorted(times):
        assert scheduler.next_due() == at
        scheduler.fire_timers(at)
        assert scheduler.start_next().key == str(at)


def test_deleted_objects_leave_neither_timers_nor_large_tables():
    rig, count = Rig(controller(resync=36_000), slots=STEP), 2000
    rig.end(rig.sync(*(entry(f"ns/w{n}", 1) for n in range(count))), "permanent")
    rig.drain()
    main, store = rig.wiring.controller("main"), rig.store(WIDGETS)
    for n in range(1, count):
        rig.event(WIDGETS, "DELETED", entry(f"ns/w{n}", 1 + n))
    for _ in range(count // STEP):
        rig.drain()
    lane = main.queue.lanes[0]
    tables = [main.queue.items, main.failing.for_good, lane.high, lane.low, store.entries]
    assert sys.getsizeof(store.entries) > SMALL_BYTES
    rig.start(at=31)
    rig.finish_jobs()
    assert max(map(sys.getsizeof, tables)) < SMALL_BYTES
    assert rig.parts.scheduler.timers == len(store.entries)
    assert keys(rig.start(at=40_000)) == ["ns/w0"]


def test_the_timers_of_a_removed_controller_do_not_keep_it():
    rig = Rig(controller(resync=36_000))
    rig.end(rig.sync(entry("ns/a", 1)))
    rig.declare(controller(name="other"))
    rig.drain()
    assert not rig.parts.scheduler.timers


@pytest.mark.parametrize("comes_back_at_once", [False, True])
def test_the_events_of_a_lost_shard_go_in_steps_and_are_never_delivered(comes_back_at_once):
    rig, both = Rig(controller(mode="events"), slots=0, replica_shards=2), frozenset([0, 1])
    rig.engine.serve_shards(both, rig.now)
    names = [f"ns/w{n}" for n in range(2 * STEP)]
    rig.sync(*(entry(name, 1) for name in names))
    for name in names:
        rig.event(WIDGETS, "MODIFIED", entry(name, 2))
    kept = {name for name in names if replica_shard_of(name, 2) == 0}
    backlog = rig.wiring.controller("main").backlog
    rig.engine.serve_shards(frozenset([0]), rig.now)
    rig.step()
    assert len(kept) < len(backlog.changes) < len(names)
    if not comes_back_at_once:
        rig.finish_jobs()
        assert backlog.changes.keys() == kept
    rig.engine.serve_shards(both, rig.now)
    rig.engine.set_slots(0, STEP)
    runs = rig.drain()
    assert {run.key for run in runs if run.entry.version == 1} == kept
    assert keys(run for run in runs if run.entry.version == 2) == sorted(names)
