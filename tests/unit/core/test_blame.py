"""Finding the key that kills its worker, and keeping it from the others."""

import math
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.core.scheduling.blame import MAX_LOSSES, REMEMBER_SECONDS, Death
from reconciler.core.scheduling.placement import CULPRITS, SPARE_SEATS, TRIAL_SEATS
from reconciler.wire import Done, Wrote
from unit.core.rig import WIDGETS, Rig, controller, entry, keys


def with_spares(*specs, slots=100):
    rig = Rig(*specs, slots=slots)
    for seat in SPARE_SEATS:
        rig.engine.set_slots(seat, 1 if seat == CULPRITS else slots)
    return rig


def widgets(count):
    return [entry(f"ns/{number:03}", 1) for number in range(count)]


def die(rig, runs, *, named=(), frozen_by=(), asleep=()):
    """Returns the keys that are charged."""
    death = Death(*([run.id for run in some] for some in (runs, named, frozen_by, asleep)))
    culprits = rig.engine.worker_died(death, rig.now)
    for number in culprits:
        rig.engine.charge(Done(number, "crash"), rig.now)
    return keys(run for run in runs if run.id in culprits)


def seats(rig, runs):
    return Counter(rig.seats[run.id] for run in runs)


@pytest.mark.parametrize("count", [1, 100])
def test_one_death_from_outside_costs_its_runs_one_repeat_together(count):
    rig = with_spares()
    for version in (2, 3):  # The first is forgotten once they have ended.
        runs = rig.start() or rig.sync(*widgets(count))
        assert die(rig, runs) == []
        again = rig.end(rig.start())
        assert seats(rig, again) == {0: count}
        assert {run.attempt for run in again} == {1}
        for run in again:
            rig.event(WIDGETS, "MODIFIED", entry(run.key, version))


def test_a_run_that_the_worker_named_is_charged_at_once_and_the_rest_stay_home():
    rig = with_spares()
    guilty, *others = rig.sync(*widgets(5))
    assert die(rig, [guilty, *others], named=[guilty]) == [guilty.key]
    assert seats(rig, rig.end(rig.start())) == {0: 4}
    (again,) = rig.start(1)
    assert (again.key, again.attempt, rig.seats[again.id]) == (guilty.key, 2, CULPRITS)


def test_only_a_set_that_dies_again_is_halved():
    rig = with_spares()
    die(rig, rig.sync(*widgets(8)))
    die(rig, rig.start())
    assert seats(rig, rig.start()) == {TRIAL_SEATS[0]: 4, TRIAL_SEATS[1]: 4}


def test_a_long_run_escapes_a_stream_of_new_culprits():
    rig = with_spares()
    (slow,) = rig.sync(entry("ns/slow", 1))
    for number in range(MAX_LOSSES):
        assert rig.seats[slow.id] == 0
        rig.event(WIDGETS, "ADDED", entry(f"ns/bad{number}", 2 + number))
        (bad,) = rig.start()
        die(rig, [slow, bad], named=[bad])
        (slow,) = rig.start()
    assert (slow.key, slow.attempt, rig.seats[slow.id]) == ("ns/slow", 1, TRIAL_SEATS[0])


def test_those_that_may_have_frozen_a_worker_run_alone_and_a_lone_one_is_charged():
    rig = with_spares()
    runs = rig.sync(*widgets(6))
    assert die(rig, runs, frozen_by=runs[:4]) == []
    again = rig.start()
    assert seats(rig, again) == {0: 2, **dict.fromkeys(TRIAL_SEATS, 1)}
    alone = [run for run in again if rig.seats[run.id] == TRIAL_SEATS[0]]
    assert die(rig, alone, frozen_by=alone) == keys(alone)
    assert keys(rig.start()) == [runs[3].key]


def test_probation_doubles_with_each_relapse_and_is_forgotten_after_an_hour():
    rig = with_spares()
    (run,) = rig.sync(entry("ns/a", 1))

    def successes_until_home(run):
        die(rig, [run], named=[run])
        for successes in range(100):
            (run,) = rig.start(rig.now + 1)
            if rig.seats[run.id] == 0:
                return successes, run
            rig.end([run], "requeue")
        raise AssertionError("It never came home.")

    terms = []
    for pause in (0, 0, 0, REMEMBER_SECONDS + 60):
        rig.start(rig.now + pause)
        term, run = successes_until_home(run)
        terms.append(term)
    assert terms == [1, 2, 4, 1]


def test_a_former_culprit_is_the_first_suspect_after_its_return():
    rig = with_spares()
    (run,) = rig.sync(entry("ns/a", 1))
    die(rig, [run], named=[run])
    rig.end(rig.start(1))
    for name in "abc":
        rig.event(WIDGETS, "MODIFIED", entry(f"ns/{name}", 2))
    assert die(rig, rig.start()) == []
    first, *others = sorted(rig.start(), key=lambda run: run.key)
    assert (rig.seats[first.id], seats(rig, others)) == (CULPRITS, {0: 2})
    assert die(rig, [first]) == ["ns/a"]


@pytest.mark.parametrize("echo_comes", ["before the death", "after it"])
def test_the_echo_of_a_suspects_write_does_not_overtake_its_backoff(echo_comes):
    rig = with_spares()
    (run,) = rig.sync(entry("ns/a", 1))
    assert not run.suspected
    die(rig, [run], named=[run])
    (run,) = rig.start(1)
    assert run.suspected  # So its worker waits until the report has arrived.
    rig.report(Wrote(run.id, WIDGETS, entry("ns/a", 2), 1))
    if echo_comes == "before the death":
        rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    die(rig, [run], named=[run])
    if echo_comes == "after it":
        rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    assert rig.start() == []
    assert [one.attempt for one in rig.start(2)] == [3]


def test_without_spares_the_suspects_go_home_and_run_at_different_times():
    rig = Rig()
    die(rig, rig.sync(*widgets(4)))
    die(rig, rig.start())
    assert rig.start() == []
    rig.engine.offer_trial_seats(False)
    runs = rig.start()
    assert seats(rig, runs) == {0: 4}
    die(rig, runs)
    assert len({item.due for item in rig.wiring.controller("main").queue.items.values()}) == 4
    assert seats(rig, rig.start(60)) == {0: 4}


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    behaviours=st.lists(st.sampled_from([*["healthy"] * 4, "told", "untold"]), max_size=40),
    slots=st.sampled_from([1, 3, 40]),
    limit=st.sampled_from([None, None, 2]),
    random=st.randoms(use_true_random=False),
)
def test_the_search_always_ends_and_charges_exactly_the_culprits(behaviours, slots, limit, random):
    """At its worst: a culprit always dies before any neighbour ends, and in any order of seats."""
    rig = with_spares(controller(concurrency=limit), slots=slots)
    objects = widgets(len(behaviours))
    behaviour = {one.key: how for one, how in zip(objects, behaviours, strict=True)}
    running, finished, charged, losses = rig.sync(*objects), set(), set(), Counter()
    while running:  # Time stands still, so a culprit that backs off does not return.
        seat = rig.seats[random.choice(running).id]
        runs = [run for run in running if rig.seats[run.id] == seat]
        running = [run for run in running if rig.seats[run.id] != seat]
        if killers := [run for run in runs if behaviour[run.key] != "healthy"]:
            killer = random.choice(killers)
            charged.update(die(rig, runs, named=[killer] * (behaviour[killer.key] == "told")))
            losses.update(run.key for run in runs)
            assert max(losses.values()) <= MAX_LOSSES + 1 + math.ceil(math.log2(slots))
        else:
            finished.update(keys(rig.end(runs)))
        running += rig.start()
    assert finished == {key for key, how in behaviour.items() if how == "healthy"}
    assert charged == behaviour.keys() - finished


def test_a_daemon_that_is_new_among_old_ones_is_found_with_one_restart_of_those():
    rig = with_spares(controller(mode="daemon"))
    old = rig.sync(*widgets(300))
    rig.start(10)
    rig.event(WIDGETS, "ADDED", entry("ns/new", 2))
    [new] = rig.start()
    rig.start(1)
    assert die(rig, [*old, new]) == []
    again = rig.start()
    [tried] = [run for run in again if rig.seats[run.id] in TRIAL_SEATS]
    assert (len(again), die(rig, [tried])) == (301, ["ns/new"])


def test_daemons_that_slept_through_the_second_death_stay_at_home():
    rig = with_spares(controller(mode="daemon"))
    die(rig, rig.sync(*widgets(300)))
    guilty, *others = rig.start()
    assert die(rig, [guilty, *others], asleep=others) == []
    again = rig.start()
    [tried] = [run for run in again if rig.seats[run.id] in TRIAL_SEATS]
    assert (len(again), die(rig, [tried])) == (300, [guilty.key])


@pytest.mark.parametrize("awake", [0, 1])
def test_a_daemon_that_kills_in_its_sleep_is_searched_for_all_the_same(awake):
    rig = with_spares(controller(mode="daemon"))
    at_home, deaths = rig.sync(*widgets(20)), 0
    while at_home:
        die(rig, at_home, asleep=at_home[awake:])
        at_home, deaths = [run for run in rig.start() if rig.seats[run.id] == 0], deaths + 1
    assert deaths == (MAX_LOSSES + 1 if awake else 2)


def test_sleepers_go_home_from_a_trial_that_dies():
    rig = with_spares(controller(mode="daemon"))
    old = rig.sync(*widgets(5))
    rig.start(10)
    for number in range(6):
        rig.event(WIDGETS, "ADDED", entry(f"ns/new{number}", 2 + number))
    die(rig, [*old, *rig.start()])
    guilty, *others = [run for run in rig.start() if rig.seats[run.id] in TRIAL_SEATS]
    die(rig, [guilty, *others], asleep=others)
    assert [run.key for run in rig.start() if rig.seats[run.id] != 0] == [guilty.key]
