"""`group=`, and daemons beside it: the rules, under any order of events."""

import random

import pytest

from reconciler.core.instructions import StopRun
from reconciler.core.scheduling.blame import Death
from reconciler.core.scheduling.placement import SPARE_SEATS, worker_of
from reconciler.wire import Done, Get, Wrote

from .rig import MAPS, WIDGETS, Rig, controller, entry, keys, watch


def member(key, version, group):
    return entry(key, version, body={"spec": {"db": group}})


def grouped(name="main", *watches, **options):
    return controller(*watches, name=name, group="spec.db", **options)


@pytest.mark.parametrize("seed", range(40))
def test_a_group_runs_one_key_at_a_time_in_one_seat_and_every_change_gets_its_run(seed):
    chance = random.Random(seed)
    specs = [grouped("a"), grouped("b", concurrency=1), grouped("c", mode="events")]
    rig = Rig(*specs, controller(name="d", mode="daemon"))
    for seat in (0, 1, 2, *SPARE_SEATS):
        rig.engine.set_slots(seat, 2)
    running, states, seen, workers, asked = {}, {}, {}, 1, set()
    step = rig.step

    def noting_stops(start_runs=False):
        instructions = step(start_runs)
        asked.update(one.run for one in instructions if isinstance(one, StopRun))
        return instructions

    rig.step = noting_stops
    rig.sync()

    def start():
        for run in rig.start(at=rig.now + 0.3):
            others = list(running.values())
            assert (run.controller, run.key) not in [(one.controller, one.key) for one in others]
            if not run.lasts:
                value = run.entry.decode()["spec"]["db"]
                assert run.work.group == (f'ns/"{value}"' if value else "")
                assert not run.work.group or run.work.group not in [one.group for one in others]
                assert rig.seats[run.id] in (worker_of(run.work.group or run.key, workers), *SPARE_SEATS)
            running[run.id] = run
            seen[run.controller, run.key] = run.entry.version

    def endable():
        return [id for id, run in running.items() if not run.lasts or id in asked]

    def end(id, outcome="success"):
        rig.end([running[id]], "requeue" if running.pop(id).lasts else outcome)

    for version in range(2, 150):
        match chance.choice(["edit"] * 4 + ["end"] * 6 + ["die", "resize", "reload"]):
            case "edit":
                key = f"ns/w{chance.randrange(6)}"
                event = "MODIFIED" if key in states else "ADDED"
                states[key] = version
                rig.event(WIDGETS, event, member(key, version, chance.choice(["x", "y", None])))
            case "end" if endable():
                end(chance.choice(endable()), chance.choice(["success"] * 3 + ["error"]))
            case "die" if running:
                seat = rig.seats[chance.choice(list(running))]
                lost = [running.pop(id).id for id in list(running) if rig.seats[id] == seat]
                for culprit in rig.engine.worker_died(Death(lost), rig.now):
                    rig.engine.charge(Done(culprit, "crash"), rig.now)
            case "resize":
                workers = chance.randint(1, 3)
                rig.engine.resize(workers)
            case "reload" if not any(run.controller == "b" for run in running.values()):
                rig.declare(specs[0], specs[2], controller(name="d", mode="daemon"))
                rig.declare(*specs, controller(name="d", mode="daemon"))
        start()
    for _ in range(400):
        for id in endable():
            end(id)
        rig.now += 1
        start()
    assert seen == {(name, key): states[key] for name in "abcd" for key in states}
    assert sorted(keys(running.values())) == sorted(states)  # The daemons, each at home.
    assert all(rig.seats[id] == worker_of(run.key, workers) for id, run in running.items())
    assert not rig.parts.scheduler.groups


def test_a_busy_key_starves_neither_its_own_group_nor_another():
    rig = Rig(grouped(), slots=2)
    first = rig.sync(member("ns/hot", 1, "x"), member("ns/quiet", 1, "x"), member("ns/far", 1, "y"))
    order = keys(first)
    for version in range(2, 5):
        rig.event(WIDGETS, "MODIFIED", member("ns/hot", version, "x"))
        rig.end(first)
        order += keys(first := rig.start())
    assert {"ns/quiet", "ns/far"} <= set(order[:3])


def test_a_key_reads_live_what_its_group_has_written_until_the_cache_has_it():
    rig = Rig(grouped("main", watch(MAPS)))
    [first] = rig.sync(member("ns/a", 1, "x"), member("ns/b", 1, "x"))
    written = entry("ns/shared", 5, MAPS)
    rig.report(Wrote(first.id, MAPS, written, 0))
    rig.end([first])
    [second] = rig.start()
    assert rig.engine.get(second.id, Get(MAPS, "ns/shared")).live
    rig.event(MAPS, "ADDED", written)
    assert rig.engine.get(second.id, Get(MAPS, "ns/shared")).entries == [written]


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
