"""Keys that wait or are paused, lists that are tracked, and kinds that may be absent."""

import math
import random

import pytest

from reconciler.core.reporting.explain import Outside
from reconciler.objects.catalog import Catalog, ServedKind
from reconciler.routes import ToItself, ToOwner
from reconciler.wire import Get, List, Track, TrackList, Within, Wrote
from unit.core.rig import KINDS, MAPS, SECRETS, WIDGETS, Rig, controller, entry, keys, watch

COPIED = List(SECRETS, None, "copy=yes")


def verdict(rig, key="ns/a"):
    outside = Outside(rig.now, False, False, {}, str)
    return rig.engine.explain("main", key, outside).verdict


def secret(key, version, copy="yes"):
    return entry(key, version, SECRETS, labels={"copy": copy})


def test_a_wait_holds_no_timer_and_shows_since_when():
    rig = Rig()
    rig.end(rig.sync(entry("ns/a", 1)), "waiting", error="No disk.")
    assert rig.parts.scheduler.next_due() == math.inf and not rig.start(50)
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    rig.end(rig.start(), "waiting", error="No Pod.", after=7)
    assert verdict(rig)[1].startswith("Its handler has waited for 50s: No Pod. It runs again")
    assert rig.engine.notable_keys(50).waiting == [(50, "main", "ns/a", "No Pod.")]
    assert not rig.start(56) and [run.attempt for run in rig.end(rig.start(57))] == [1]
    assert verdict(rig)[0] == "idle" and not rig.engine.notable_keys(57).waiting


@pytest.mark.parametrize("mode", ["reconcile", "daemon"])
def test_pausing_and_resuming_pass_any_filter(mode):
    primary = watch(WIDGETS, ToItself(), on=("spec.size",))
    rig = Rig(controller(primary=primary, mode=mode, paused_by="shop/paused", resync=10))
    rig.end(rig.sync(entry("ns/a", 1)))
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2, annotations={"shop/paused": "true"}))
    assert rig.end(rig.start(), "paused") and not rig.start(100)
    assert verdict(rig)[0] == "paused"
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 3, annotations={"shop/paused": "false"}))
    assert rig.start()


def test_a_tracked_list_misses_no_change_and_wakes_for_no_other():
    assert {track_around_a_lagging_watch(seed) for seed in range(300)} == {True, False}


def track_around_a_lagging_watch(seed):
    """The run lists live, and the watch starts, lags and catches up at any moment around that."""
    chance, rig, log, objects = random.Random(seed), Rig(), [], {}
    question = chance.choice([COPIED, List(SECRETS, "b", "copy"), Get(SECRETS, "b/0")])
    [run] = rig.sync(entry("ns/a", 1))

    def change():
        key, version = f"{chance.choice('ab')}/{chance.randrange(2)}", 2 + len(log)
        is_deletion = key in objects and chance.random() < 0.3
        label = objects[key].labels()["copy"] if is_deletion else chance.choice(["yes", "no"])
        state = secret(key, version, label)
        log.append(("DELETED" if is_deletion else "MODIFIED", state))
        objects[key] = state
        if is_deletion:
            del objects[key]

    def answer():
        if isinstance(question, Get):
            return {key: it.version for key, it in objects.items() if key == question.key}
        found = {key: it for key, it in objects.items() if key.startswith(question.namespace or "")}
        is_any = question.labels == "copy"
        return {
            key: it.version for key, it in found.items() if is_any or it.labels()["copy"] == "yes"
        }

    history = [({}, None)]  # The cluster and the answer, after each number of changes.
    read_at, total = chance.randrange(4), 6
    for _ in range(total):
        history[-1] = dict(objects), answer()
        change()
        history.append((dict(objects), answer()))
    total, listed_at = chance.randint(read_at, total), chance.randrange(total)
    listed_at, seen = min(listed_at, total), history[read_at][1]
    rig.report(TrackList(run.id, question, seen, 1 + read_at))
    rig.end([run], "waiting")
    rig.relist(SECRETS, 1 + listed_at, *history[listed_at][0].values())
    rig.finish_jobs()
    for event, state in log[listed_at:total]:
        rig.event(SECRETS, event, state)
    is_woken = bool(rig.drain())
    assert is_woken or history[total][1] == seen, seed
    assert not is_woken or any(now != seen for _, now in history[read_at : total + 1]), seed
    rig.event(WIDGETS, "DELETED", entry("ns/a", 50))
    rig.drain()
    rig.start(100)
    rig.engine.check_invariants(at_rest=True)
    return is_woken


def test_a_tracked_list_ignores_the_keys_own_write_and_follows_the_namespaces():
    rig = Rig()
    rig.engine.set_namespaces(["ns"])
    [run] = rig.sync(entry("ns/a", 1))
    rig.report(Wrote(run.id, SECRETS, secret("ns/s", 6), 5))
    rig.report(TrackList(run.id, COPIED, {"ns/s": 6}, 5))
    rig.end([run])
    rig.relist(SECRETS, 5, secret("ns/s", 5))
    rig.event(SECRETS, "MODIFIED", secret("ns/s", 6))
    assert not rig.start()
    rig.engine.set_namespaces(["ns", "new"])
    assert keys(rig.start()) == ["ns/a"]


def test_tracking_uses_the_declared_watch_that_the_run_names():
    rig = Rig(controller(watch(MAPS, ToOwner(), labels="ours", on="generation")))
    [run] = rig.sync(entry("ns/a", 1))
    child = entry("ns/c", 2, MAPS, generation=1, labels={"ours": ""})
    rig.event(MAPS, "ADDED", child)
    track = Track.of(run.id, MAPS, child, "any")
    track.within = Within(labels="ours")
    rig.report(track)
    rig.end([run], "waiting")
    assert len(rig.stores()) == 2 and not rig.start()
    rig.event(MAPS, "MODIFIED", entry("ns/c", 3, MAPS, generation=1, labels={"ours": ""}))
    assert rig.start()


def serve(rig, *absent):
    rig.engine.bind_kinds(Catalog([ServedKind(kind) for kind in KINDS if kind not in absent]))
    overview = rig.engine.overview()
    return (
        sorted(store.resource_id for store in rig.stores()),
        overview.missing_kinds,
        overview.blind,
    )


def test_an_optional_watch_stops_and_starts_with_its_kind_and_wakes_the_keys():
    rig = Rig(controller(watch(MAPS, ToOwner(), optional=True)))
    assert serve(rig, MAPS) == ([WIDGETS.name], {}, ["main"])  # It has yet to list.
    rig.end(rig.sync(entry("ns/a", 1)))
    for absent, watched in (((), [MAPS.name, WIDGETS.name]), ((MAPS,), [WIDGETS.name])):
        assert serve(rig, *absent) == (watched, {}, [])
        assert keys(rig.drain()) == ["ns/a"]
    assert not rig.warnings


def test_an_optional_controller_rests_without_its_kind_and_a_question_is_remembered():
    rig = Rig(controller(watch(MAPS, ToOwner()), primary=watch(WIDGETS, ToItself(), optional=True)))
    assert serve(rig, WIDGETS) == ([], {}, []) and not rig.start()
    assert not (rig.engine.overview().starting or rig.warnings)
    serve(rig, SECRETS)
    [run] = rig.sync(entry("ns/a", 1))
    assert not rig.engine.serves(run.id, "secrets")
    rig.end([run])
    serve(rig)
    assert keys(rig.drain()) == ["ns/a"]
