"""An aggregate's key lasts as long as something gives it."""

import pytest

from reconciler.core.controllers import aggregate
from reconciler.routes import ToFunction, ToKey, ToLabelled
from reconciler.wire import Track, Wrote
from reconciler.wire.work import Mapping
from unit.core.rig import MAPS, SERVICES, Rig, controller, entry, watch

FUNCTION, LABEL = ToFunction(0, "f"), ToLabelled("part")
either_route = pytest.mark.parametrize("route", [FUNCTION, LABEL], ids=["function", "label"])


def spec(route, **options):
    return controller(watch(MAPS, route, **options), mode="aggregate", resync=100)


def member(name, version, part, namespace="ns"):
    return entry(f"{namespace}/{name}", version, MAPS, labels={"part": part})


def map_by_label(rig, run):
    new, old = (LABEL.keys(state, None) if state else [] for state in (run.entry, run.work.old))
    former = [key for key in old if key not in new]
    rig.end([run], keys=former + new, former_keys=former)


def handled(rig, after=0):
    """The keys that run, while the mapping function does what the label route would."""
    rig.now += after
    ran = []
    while runs := rig.start():
        for run in runs:
            if not isinstance(run.work, Mapping):
                ran += [one.key for one in rig.end([run])]
            else:
                map_by_label(rig, run)
    return sorted(ran)


def resynced(rig):
    return handled(rig, after=111)


def started(route, *members, **options):
    rig = Rig(spec(route, **options), slots=1000)
    rig.relist(MAPS, 1, *members)
    handled(rig)
    return rig


def is_forgotten(rig):
    main = rig.wiring.controller("main")
    return not (main.queue.items or main.members.counts or any(main.members.given.values()))


@either_route
def test_200_keys_whose_objects_are_deleted_get_one_last_run_each(route):
    members = [member(f"m{n}", 1, f"p{n}") for n in range(200)]
    rig, everyone = started(route, *members), sorted(f"ns/p{n}" for n in range(200))
    assert resynced(rig) == resynced(rig) == everyone
    for n in range(200):
        rig.event(MAPS, "DELETED", member(f"m{n}", 2 + n, f"p{n}"))
    assert handled(rig) == everyone
    assert is_forgotten(rig)
    assert resynced(rig) == []


@either_route
def test_a_key_lasts_until_its_last_object_has_moved_and_may_come_back(route):
    rig = started(route, member("x", 1, "a"), member("y", 1, "a"))
    for name, version, part, left in [("x", 2, "b", "ab"), ("y", 3, "b", "b"), ("x", 4, "a", "ab")]:
        rig.event(MAPS, "MODIFIED", member(name, version, part))
        assert handled(rig) == ["ns/a", "ns/b"]
        assert resynced(rig) == [f"ns/{part}" for part in left]


def test_a_last_run_is_retried_and_leaves_nothing_behind():
    rig = started(LABEL, member("x", 1, "a"))
    rig.event(MAPS, "DELETED", member("x", 2, "a"))
    rig.end(rig.start(), "error")
    [run] = rig.start(at=1)
    rig.report(Track.of(run.id, SERVICES, entry("ns/s", 1, SERVICES), "any"))
    rig.end([run], "permanent")
    assert rig.parts.cache.watches(SERVICES)
    assert resynced(rig) == []
    assert not (rig.parts.cache.watches(SERVICES) or list(rig.wiring.controller("main").failing))


def test_fixed_keys_and_the_latest_enqueued_ones_need_no_object(monkeypatch):
    monkeypatch.setattr(aggregate, "MAX_ENQUEUED", 2)
    rig = started(ToKey("fixed"))
    for key in "abac":
        rig.engine.enqueue("main", key, rig.now)
    assert handled(rig) == ["a", "b", "c"]
    assert resynced(rig) == resynced(rig) == ["a", "c", "fixed"]
    assert ["only the latest keep their resyncs" in text for text in rig.warnings] == [True]


def test_an_enqueued_key_that_objects_give_ends_with_them():
    rig = started(LABEL, member("x", 1, "a"))
    for key in ("ns/a", "ns/b"):
        rig.engine.enqueue("main", key, rig.now)
    rig.event(MAPS, "ADDED", member("y", 2, "b"))
    rig.relist(MAPS, 3)
    assert handled(rig) == ["ns/a", "ns/b"]
    assert resynced(rig) == []


@either_route
def test_a_key_that_makes_its_own_member_in_its_last_run_goes_on(route):
    rig = started(route)
    rig.event(MAPS, "ADDED", member("x", 2, "a"))
    handled(rig)
    rig.event(MAPS, "DELETED", member("x", 3, "a"))
    if route is FUNCTION:
        map_by_label(rig, *rig.start())
    [run] = rig.start()
    rig.report(Wrote(run.id, MAPS, member("x", 4, "a"), 0))
    rig.end([run])
    rig.event(MAPS, "ADDED", member("x", 4, "a"))
    assert handled(rig) == []
    assert resynced(rig) == ["ns/a"]


@either_route
def test_the_keys_of_a_namespace_that_leaves_end(route):
    rig = Rig(spec(route))
    rig.engine.set_namespaces(["ns", "other"])
    for namespace in ("ns", "other"):
        rig.relist(MAPS, 1, member("x", 1, "a", namespace), namespace=namespace)
    handled(rig)
    rig.engine.set_namespaces(["ns"])
    assert handled(rig) == ["other/a"]
    assert resynced(rig) == ["ns/a"]


@either_route
def test_objects_that_went_while_the_lease_was_lost_are_forgotten(route):
    rig = Rig(spec(route), replica_shards=1)
    rig.engine.serve_shards(frozenset([0]), rig.now)
    rig.relist(MAPS, 1, member("x", 1, "a"), member("y", 1, "b"))
    handled(rig)
    rig.engine.serve_shards(frozenset(), rig.now)
    rig.event(MAPS, "DELETED", member("x", 2, "a"))
    rig.event(MAPS, "MODIFIED", member("y", 3, "c"))
    assert resynced(rig) == []
    rig.engine.serve_shards(frozenset([0]), rig.now)
    assert handled(rig) == resynced(rig) == ["ns/c"]
    assert rig.wiring.controller("main").members.counts == {"ns/c": 1}


@either_route
def test_a_reload_keeps_the_keys_of_watches_that_stay_and_ends_the_others(route):
    rig = started(route, member("x", 1, "a"))
    rig.declare(spec(route))
    assert handled(rig) == resynced(rig) == ["ns/a"]
    rig.declare(spec(ToKey("all")))
    assert handled(rig) == ["all"]
    assert resynced(rig) == ["all", "ns/a"]
    assert resynced(rig) == ["all"]
    assert not rig.wiring.controller("main").members.given


def test_a_key_ends_although_a_filter_hid_that_its_object_moved():
    rig = started(FUNCTION, member("x", 1, "a"), on=("data",))
    rig.event(MAPS, "MODIFIED", member("x", 2, "b"))
    assert handled(rig) == []
    rig.event(MAPS, "DELETED", member("x", 3, "b"))
    assert handled(rig) == ["ns/b"]
    assert resynced(rig) == ["ns/a"]
    assert is_forgotten(rig)


def test_an_old_state_that_is_mapped_late_does_not_replace_the_new_one():
    rig = started(FUNCTION)
    rig.event(MAPS, "ADDED", member("x", 2, "a"))
    rig.end(rig.start(), "error")
    rig.event(MAPS, "MODIFIED", member("x", 3, "b"))
    handled(rig)
    assert resynced(rig) == ["ns/b"]


def test_keys_outlast_a_cleared_cache_and_a_function_that_fails_for_good():
    rig = started(FUNCTION, member("x", 1, "a"))
    rig.event(MAPS, "MODIFIED", member("x", 2, "a"))
    rig.end(rig.start(), "permanent")
    rig.engine.feed.clear(rig.store(MAPS).number)
    assert resynced(rig) == resynced(rig) == ["ns/a"]


def test_objects_that_give_the_same_key_share_one_copy_of_it():
    rig = Rig(spec(FUNCTION))
    rig.sync()
    for number in range(3):
        rig.event(MAPS, "ADDED", member(f"m{number}", 2 + number, "shared"))
    assert set(handled(rig)) == {"ns/shared"}
    [given] = rig.wiring.controller("main").members.given.values()
    assert len(given) == 3 and len({id(key) for _, keys in given.values() for key in keys}) == 1
