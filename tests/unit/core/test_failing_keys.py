"""A key counts as failing from a failure until it succeeds or is gone, retried or not."""

import pytest

from reconciler.core.scheduling.stats import HISTORY_KEYS
from reconciler.routes import ToFunction
from unit.core.rig import SECRETS, WIDGETS, Rig, controller, entry, watch


def failing(rig):
    return [key for one in rig.wiring.all_controllers() for key, _, _ in one.failing]


@pytest.mark.parametrize("mode", ["reconcile", "events"])
def test_a_permanent_failure_counts_once_until_a_success_or_the_deletion(mode):
    rig = Rig(controller(mode=mode))
    rig.end(rig.sync(entry("ns/a", 1), entry("ns/b", 1)), "permanent")
    assert sorted(failing(rig)) == ["ns/a", "ns/b"]
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    rig.end(rig.start(), "error")
    assert sorted(failing(rig)) == ["ns/a", "ns/b"]
    rig.end(rig.start(at=1))
    assert failing(rig) == ["ns/b"]
    rig.event(WIDGETS, "DELETED", entry("ns/b", 3))
    rig.end(rig.start(), "permanent")
    assert failing(rig) == []


def test_an_event_whose_retries_are_used_up_counts():
    rig = Rig(controller(mode="events", retries=0))
    rig.end(rig.sync(entry("ns/a", 1)), "error")
    assert failing(rig) == ["ns/a"]


def test_a_mapping_function_that_fails_for_good_counts_until_its_object_goes():
    rig = Rig(controller(watch(SECRETS, ToFunction(0, "f"))))
    rig.sync()
    for event, version, expected in (("ADDED", 2, ["ns/s"]), ("DELETED", 3, [])):
        rig.event(SECRETS, event, entry("ns/s", version, SECRETS))
        rig.end(rig.start(), "permanent")
        assert failing(rig) == expected


def test_more_keys_count_than_the_history_holds_and_none_that_left_this_replica():
    rig = Rig(slots=500, replica_shards=1)
    rig.engine.serve_shards(frozenset([0]), rig.now)
    runs = rig.sync(*(entry(f"ns/{number}", 1) for number in range(HISTORY_KEYS + 1)))
    while rig.end(runs, "permanent"):
        runs = rig.start()
    assert len(failing(rig)) == HISTORY_KEYS + 1
    rig.engine.serve_shards(frozenset(), rig.now)
    rig.start()
    assert failing(rig) == []
