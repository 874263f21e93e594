"""Timeouts, crashes, stops, reloads and resizes of the workers that run handlers."""

import pytest
from msgspec.structs import replace

from reconciler import wire
from reconciler.declared import ControllerSpec
from reconciler.dispatcher.pool.containment import GRACE
from reconciler.dispatcher.pool.keeper import MIN_TEARDOWN
from reconciler.dispatcher.pool.pool import SPARE_IDLE_SECONDS
from reconciler.errors import SetupError
from unit.dispatcher.pool.rig import SHUTDOWN_TIMEOUT, TIMEOUT


def attempt_in(rig, key):
    process = rig.running(key)
    return process.runs[key].attempt, process.name


@pytest.fixture
def late(time, rig):
    """A worker whose run of `hung` is about to time out, beside a younger run."""
    worker = rig.run("hung")
    time.advance(TIMEOUT - 1)
    return rig.run("neighbour") and worker


def test_a_worker_gets_as_many_runs_as_it_has_threads(time, rig):
    worker, *_ = map(rig.run, "abc")
    rig.engine.enqueue("keys", "d", time.now())
    time.advance(10)
    assert list(worker.runs) == ["a", "b", "c"]
    worker.finish("b")
    assert rig.running("d") is worker


def test_a_run_that_stops_when_asked_is_retried_in_the_same_process(time, rig, late, caplog):
    time.until(lambda: wire.Cancel in late.heard, within=2)
    late.finish("hung", "timeout")
    assert attempt_in(rig, "hung") == (2, "0") and late.code is None
    assert "timed out after 50 s. It stopped when asked" in caplog.text


def test_a_run_that_goes_on_is_killed_and_retried_apart_until_it_succeeds(time, rig, late):
    time.advance(GRACE)
    assert late.code is None
    time.until(lambda: late.code, within=2)
    assert [attempt_in(rig, key) for key in ("hung", "neighbour")] == [(2, "spare-1"), (1, "0")]

    spare = rig.running("hung")
    spare.finish("hung")
    time.advance(SPARE_IDLE_SECONDS + 1)
    assert spare.code == 0 and rig.run("hung").name == "0"


def test_a_frozen_worker_is_asked_for_its_stacks_and_its_runs_are_tried_alone(time, rig, late):
    late.ignores = wire.Cancel
    time.until(lambda: late.code)
    assert late.stacks
    (first, one), (second, other) = attempt_in(rig, "hung"), attempt_in(rig, "neighbour")
    assert first == second == 1 and len({"0", one, other}) == 3


def test_a_run_in_the_debugger_has_no_timeout(time, late):
    late.say(wire.Debugging())
    time.advance(10 * TIMEOUT)
    assert late.code is None and wire.Cancel not in late.heard


def test_a_run_that_ends_just_after_its_kill_leaves_no_blame_on_its_neighbour(time, rig, late):
    late.kill = lambda: (late.finish("hung", "timeout"), late.die(-9))
    time.until(lambda: late.code)
    assert not rig.running("neighbour").runs["neighbour"].suspected


def test_a_worker_that_dies_as_it_becomes_ready_gets_no_run(time, rig):
    rig.ignores = wire.Start
    rig.named("0")[0].die()
    [dying] = time.until(lambda: rig.named("0")[1:])
    rig.ignores = ()
    dying.say(wire.Ready())
    dying.die()
    assert rig.run("a") is not dying and not dying.runs


def test_suspects_do_not_wait_for_a_spare_that_cannot_start(time, rig, caplog):
    rig.run("a")
    rig.run("b").die()
    second, rig.ignores = rig.running("b"), wire.Start
    second.die()
    time.until(lambda: rig.named("spare-0") and rig.named("0")[2:])
    rig.named("0")[2].say(wire.Ready())
    rig.named("spare-0")[0].die()
    assert attempt_in(rig, "a") == attempt_in(rig, "b") == (1, "0")
    assert "Worker spare-0 cannot start" in caplog.text


@pytest.mark.parametrize("timeout", [0, 10])
@pytest.mark.parametrize("doing", ["nothing", "running a", "tearing down"])
def test_a_stop_is_clean_unless_it_has_to_kill(time, rig, caplog, doing, timeout):
    [worker], began = rig.named("0"), time.now()
    if doing == "running a":
        rig.run("a")
    worker.ignores = wire.Exit if doing == "tearing down" else ()
    is_clean = time.run(rig.pool.close(timeout))
    assert is_clean == (doing == "nothing") == (f"is still {doing}" not in caplog.text)
    took = {"nothing": 0, "running a": timeout, "tearing down": max(timeout, MIN_TEARDOWN)}
    assert time.now() - began == pytest.approx(took[doing], abs=0.5)


def test_a_task_moves_at_a_reload_and_one_that_will_not_stop_is_killed(time, start, caplog):
    rig = start(controllers=(ControllerSpec(name="job", mode="task"),))
    [first] = rig.named("0")
    [key] = first.runs
    time.run(rig.pool.reload())
    time.until(lambda: first.code == 0, within=1)

    second = rig.running(key)
    second.ignores = wire.Stop
    time.run(rig.pool.reload())
    time.advance(SHUTDOWN_TIMEOUT - 1)
    assert rig.running(key) is second and caplog.text.count("Make it end on ctx.stopping") == 1
    time.until(lambda: second.code == -9, within=2)
    assert attempt_in(rig, key) == (1, "0")


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_reload_waits_for_the_old_runs_only_if_the_declarations_changed(time, rig, is_edited):
    old, began = rig.run("slow"), time.now()
    rig.operator = replace(rig.operator, name="new" if is_edited else "test")
    time.run(rig.pool.reload())
    assert time.now() - began == pytest.approx(SHUTDOWN_TIMEOUT * is_edited, abs=0.5)
    assert old.code == (-9 if is_edited else None) and rig.run("other") is not old


def test_after_a_reload_a_key_waits_for_its_run_in_the_old_worker(time, rig):
    old = rig.run("slow")
    time.run(rig.pool.reload())
    time.advance(1)
    assert rig.run("slow") is old and "slow" not in rig.named("0")[1].runs
    old.finish("slow")
    assert rig.running("slow") is not old and time.until(lambda: old.code == 0)


def test_a_failed_reload_or_resize_leaves_the_old_workers_and_no_other(time, rig):
    rig.boot_error = "No database."
    with pytest.raises(SetupError, match="No database"):
        time.run(rig.pool.reload())
    rig.boot_error, rig.operator = None, replace(rig.operator, name="new")
    with pytest.raises(SetupError, match="Run `reconciler reload` first"):
        time.run(rig.pool.resize(2))
    time.advance(1)
    assert (
        [one.process for one in rig.pool.workers.values()] == [rig.run("a")] == rig.named("0")[:1]
    )


def test_a_replacement_that_finds_edited_declarations_reloads_all_workers(time, start):
    rig = start(workers=2)
    rig.operator = replace(rig.operator, name="new")
    rig.named("0")[0].die()
    time.advance(2)
    assert [one.declared.operator.name for one in rig.pool.workers.values()] == ["new", "new"]
