"""`group=`, and daemons beside it: what the model in `test_promises.py` does not judge."""

from reconciler.core.scheduling.blame import Death
from reconciler.core.scheduling.placement import SPARE_SEATS
from reconciler.wire import Done

from .rig import WIDGETS, Rig, controller, entry, keys


def member(key, version, group):
    return entry(key, version, body={"spec": {"db": group}})


def grouped(name="main", *watches, **options):
    return controller(*watches, name=name, group="spec.db", **options)


def test_a_group_goes_on_when_the_controller_whose_turn_it_is_has_been_removed():
    rig = Rig(grouped("a"), grouped("b"), grouped("c"))
    [first] = rig.sync(member("ns/a", 1, "x"))
    rig.end([first])
    rig.declare(grouped("c"))
    assert [run.controller for run in (first, *rig.drain())] == ["a", "c"]


def test_a_busy_key_starves_neither_its_own_group_nor_another():
    rig = Rig(grouped(), slots=2)
    first = rig.sync(member("ns/hot", 1, "x"), member("ns/quiet", 1, "x"), member("ns/far", 1, "y"))
    order = keys(first)
    for version in range(2, 5):
        rig.event(WIDGETS, "MODIFIED", member("ns/hot", version, "x"))
        rig.end(first)
        order += keys(first := rig.start())
    assert {"ns/quiet", "ns/far"} <= set(order[:3])


def test_a_key_moves_to_the_group_that_its_worker_has_found():
    rig = Rig(grouped())
    stale, other = sorted(
        rig.sync(member("ns/a", 1, "x"), member("ns/b", 1, "y")), key=lambda it: it.key
    )
    rig.end([stale], "requeue", group=other.work.group)
    assert not rig.start()
    rig.end([other])
    assert [run.work.group for run in rig.start()] == [other.work.group]


def test_a_daemon_that_has_crashed_keeps_no_other_culprit_from_running():
    rig = Rig(controller(name="daemon", mode="daemon"), controller())
    for seat in SPARE_SEATS:
        rig.engine.set_slots(seat, 1)
    runs = rig.sync(entry("ns/a", 1), entry("ns/b", 1))
    ids = [run.id for run in runs]
    for culprit in rig.engine.worker_died(Death(ids, named=ids), rig.now):
        rig.engine.charge(Done(culprit, "crash"), rig.now)
    again = rig.start(at=1)
    assert sorted(run.controller for run in again) == ["daemon", "daemon", "main"]
    assert len({rig.seats[run.id] for run in again}) == 3
