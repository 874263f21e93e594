"""When a key runs again after a failure, a requeue or giving up."""

import pytest

from unit.core.rig import WIDGETS, Rig, entry, keys

MOMENT = 0.0001


def attempts(runs):
    return [run.attempt for run in runs]


def fail_repeatedly(rig, times):
    """Fail ns/a, each time as soon as it is due. Returns the time of the last failure."""
    now = 0
    rig.end(rig.sync(entry("ns/a", 1)), "error")
    for failures in range(1, times):
        now += min(0.005 * 2 ** (failures - 1), 1000)
        assert rig.start(now - MOMENT) == []
        now += MOMENT
        assert attempts(rig.end(rig.start(now), "error")) == [failures + 1]
    return now


def test_each_retry_waits_twice_as_long_as_the_last_up_to_1000_s():
    rig = Rig()
    now = fail_repeatedly(rig, 25)
    assert rig.start(now + 999) == []
    assert attempts(rig.start(now + 1001)) == [26]


def test_an_edit_overtakes_the_longest_wait_and_a_success_starts_the_count_anew():
    rig = Rig()
    now = fail_repeatedly(rig, 20)
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    assert attempts(rig.end(rig.start())) == [21]
    now += 2000
    assert rig.start(now) == []  # The retry that was overtaken is gone.
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 3))
    assert attempts(rig.end(rig.start(), "error")) == [1]
    assert attempts(rig.start(now + 0.005 + MOMENT)) == [2]


def test_one_keys_failures_delay_no_other_key():
    rig = Rig()
    now = fail_repeatedly(rig, 20)
    rig.event(WIDGETS, "ADDED", entry("ns/b", 2))
    assert keys(rig.end(rig.start(), "error")) == ["ns/b"]
    assert keys(rig.start(now + 0.005 + MOMENT)) == ["ns/b"]


def test_a_requeue_waits_as_long_as_it_asks_and_is_no_failure():
    rig = Rig()
    now = fail_repeatedly(rig, 3) + 1
    rig.end(rig.start(now), "requeue", after=3600)
    assert rig.start(now + 3599) == []
    assert attempts(rig.start(now + 3601)) == [1]


@pytest.mark.parametrize("end", [{"outcome": "permanent"}, {"outcome": "requeue", "after": 1e30}])
def test_a_key_that_gave_up_or_sleeps_runs_again_only_for_an_edit(end):
    rig = Rig()
    rig.end(rig.sync(entry("ns/a", 1)), **end)
    assert rig.start(365 * 86_400) == []
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    assert attempts(rig.start()) == [1]
