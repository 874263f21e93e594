"""The rules that the workers for runs and those for reviews share, and those for reviews alone."""

from itertools import pairwise

import pytest

from reconciler import wire
from reconciler.dispatcher.pool.keeper import BOOT_TIMEOUT, STABLE_AFTER
from unit.dispatcher.pool.rig import MEMORY_LIMIT

both_sorts = pytest.mark.parametrize("name", ["0", "review-0"])


def keeper_of(rig, name):
    return rig.pool if name == "0" else rig.reviewers


@both_sorts
def test_a_worker_that_cannot_boot_backs_off_says_why_and_comes_back(time, rig, caplog, name):
    rig.boot_error = "The database is down.\nTraceback"
    rig.named(name)[0].die()
    time.advance(200)
    waits = [later.born_at - one.born_at for one, later in pairwise(rig.named(name)[1:])]
    assert len(waits) > 6
    assert 0.5 <= waits[0] < waits[2] < waits[4] and 15 <= waits[-1] <= max(waits) < 30.1
    assert keeper_of(rig, name).boot_errors == {0: "The database is down."}
    said = [one.trace for one in caplog.records if f"Worker {name} cannot start" in one.message]
    assert said == ["Traceback"] + [""] * len(waits)

    rig.boot_error = None
    time.until(lambda: not keeper_of(rig, name).boot_errors, within=31)


@both_sorts
def test_only_a_worker_that_dies_young_is_replaced_late(time, rig, name):
    def wait_after_death_at(age):
        time.advance(age)
        count, died_at = len(rig.named(name)), time.now()
        rig.named(name)[-1].die()
        return time.until(lambda: rig.named(name)[count:])[0].born_at - died_at

    assert [wait_after_death_at(1) for _ in range(4)][-1] >= 2
    assert wait_after_death_at(STABLE_AFTER) < 0.1
    assert keeper_of(rig, name).restarts[0] == 5


@both_sorts
def test_a_boot_that_hangs_is_given_up(time, rig, name):
    rig.ignores = wire.Start
    rig.named(name)[0].die()
    time.advance(BOOT_TIMEOUT + 2)
    assert rig.named(name)[1].code == -9
    assert "300 s in its lifespan" in keeper_of(rig, name).boot_errors[0]


def test_a_worker_above_the_memory_limit_is_replaced_only_once_it_has_had_work(time, rig, caplog):
    [runner], [reviewer] = rig.named("0"), rig.named("review-0")
    reviewer.memory = 2 * MEMORY_LIMIT
    time.advance(10)
    assert len(rig.launched) == 2

    rig.run("a").memory = 2 * MEMORY_LIMIT
    rig.review()
    reviewer.say(wire.Reviewed(1, 200))
    time.advance(1)
    assert caplog.text.count("uses 200 MiB, more than --max-worker-memory") == 2
    assert (runner.code, reviewer.code) == (None, 0)
    assert rig.run("b") is not runner
    runner.finish("a")
    assert time.until(lambda: runner.code == 0)


def test_reviews_that_shared_a_crash_are_repeated_alone_and_only_the_culprit_fails(time, rig):
    innocent, culprit = rig.review(), rig.review()
    rig.running(1).die()
    second = rig.running(1)
    assert list(second.runs) == [1]
    second.say(wire.Reviewed(1, 200))
    rig.running(2).die()
    time.until(culprit.done)
    assert (innocent.result().status, culprit.result().status) == (200, 500)


@pytest.mark.parametrize("ignores", [(), wire.Cancel], ids=["hangs", "freezes"])
def test_a_late_hook_fails_its_own_review_and_costs_its_worker(time, rig, caplog, ignores):
    late, worker = rig.review(seconds=2), rig.running(1)
    worker.ignores = ignores
    time.advance(3)
    assert (late.result().status, worker.code) == (504, -9)
    assert "review-0 is still in the hook at /convert" in caplog.text
    assert ("did not respond either" in caplog.text) == bool(ignores)
    rig.review()
    assert rig.running(2) is not worker


def test_a_review_worker_serves_on_until_its_successor_is_ready(time, rig):
    [old], rig.ignores = rig.named("review-0"), wire.Start
    time.call(rig.reviewers.reload)
    rig.review()
    assert rig.running(1) is old and not rig.reviewers.are_current
    rig.named("review-0")[1].say(wire.Ready())
    time.until(lambda: rig.reviewers.are_current)
    assert old.code is None
    old.say(wire.Reviewed(1, 200))
    assert time.until(lambda: old.code == 0)
