import pytest

from reconciler.routes import ToOwner
from reconciler.wire import Saw, Track, Wrote
from unit.core.rig import MAPS, SERVICES, WIDGETS, Rig, controller, entry, keys, watch


def running(*watches):
    rig = Rig(controller(*watches))
    (run,) = rig.sync(entry("ns/a", 1))
    return rig, run


def test_an_unsynced_scope_is_read_live_and_never_as_empty():
    rig = Rig(controller(watch(MAPS)), sync_timeout=5)
    rig.relist(WIDGETS, 1, entry("ns/a", 1))
    (run,) = rig.start(5)
    assert rig.get(run, MAPS, "ns/x").live == ["ns"]
    assert rig.list(run, MAPS).live == [""]


def test_a_selector_store_answers_only_what_it_holds_in_full():
    rig, run = running(watch(MAPS, labels="a=b"))
    rig.event(MAPS, "ADDED", entry("ns/x", 2, labels={"a": "b", "c": "d"}))
    rig.event(MAPS, "ADDED", entry("ns/y", 3, labels={"a": "b"}))
    assert keys(rig.list(run, MAPS, labels="c=d,a=b").entries) == ["ns/x"]
    assert keys(rig.get(run, MAPS, "ns/y").entries) == ["ns/y"]
    assert rig.list(run, MAPS, labels="c=d").live
    assert rig.get(run, MAPS, "ns/z").live


def test_an_index_follows_changes_and_shows_the_keys_own_writes():
    rig, run = running(watch(MAPS))

    def on(node, key, version):
        return entry(key, version, body={"spec": {"node": node}})

    def found():
        return keys(rig.list(run, MAPS, where=(("spec.node", b'"a"'),)).entries)

    rig.event(MAPS, "ADDED", on("a", "ns/x", 2))
    rig.event(MAPS, "ADDED", on("a", "ns/y", 3))
    assert found() == ["ns/x", "ns/y"]
    rig.event(MAPS, "MODIFIED", on("b", "ns/x", 4))
    rig.report(Wrote(run.id, MAPS, on("b", "ns/y", 5), 3))
    rig.report(Wrote(run.id, MAPS, on("a", "ns/z", 6), 0))
    assert found() == ["ns/z"]


def test_a_tombstone_hides_the_deleted_object_and_not_its_successor():
    rig, run = running(watch(MAPS))
    rig.event(MAPS, "ADDED", entry("ns/x", 2))
    rig.report(Wrote(run.id, MAPS, entry("ns/x", 2), gone=True))
    rig.event(MAPS, "MODIFIED", entry("ns/x", 3))
    assert rig.get(run, MAPS, "ns/x").entries == rig.list(run, MAPS).entries == []
    rig.relist(MAPS, 9, entry("ns/x", 8, uid="next"))
    assert rig.get(run, MAPS, "ns/x").entries[0].uid == "next"


def test_reads_are_live_after_a_write_whose_version_is_not_a_number():
    rig, run = running(watch(MAPS))
    rig.report(Wrote(run.id, MAPS, entry("ns/x", "opaque"), 0))
    rig.engine.feed.bookmark(rig.store(MAPS).number, 10**9)
    assert rig.get(run, MAPS, "ns/x").live


@pytest.mark.parametrize("narrower", [{"metadata_only": True}, {"labels": "a=b"}])
def test_a_run_is_not_served_by_a_watch_that_trails_the_one_that_woke_it(narrower):
    rig, run = running(watch(MAPS), watch(MAPS, ToOwner(), **narrower))
    child = entry("ns/x", 2, owner="a", labels={"a": "b"})
    rig.event(MAPS, "ADDED", child, **narrower)
    assert rig.list(run, MAPS).live
    rig.event(MAPS, "ADDED", child)
    assert rig.list(run, MAPS).entries == [child]


def test_a_child_that_came_and_went_between_two_lists_wakes_its_creator():
    rig, run = running(watch(MAPS, ToOwner()))
    rig.report(Wrote(run.id, MAPS, entry("ns/x", 2, owner="a"), 0))
    rig.end([run])
    rig.relist(MAPS, 9)
    assert keys(rig.drain()) == ["ns/a"]


def test_writes_do_not_pile_up_behind_a_refused_watch():
    rig, run = running(watch(MAPS, ToOwner()))
    rig.store(MAPS).refused = True
    rig.report(Wrote(run.id, MAPS, entry("ns/x", 2), 0))
    assert not rig.parts.overlay.view(("main", "ns/a")).written
    assert rig.get(run, MAPS, "ns/x").live


def test_a_crash_does_not_forget_how_new_an_object_the_key_has_seen():
    rig, run = running()
    rig.report(Saw(run.id, WIDGETS, 20))
    rig.engine.abandon(run.id, rig.now)
    rig.event(WIDGETS, "DELETED", entry("ns/a", 2))
    assert rig.start() == rig.start(100) == []
    rig.event(WIDGETS, "ADDED", entry("ns/a", 10, uid="next"))
    assert [run.work.live for run in rig.start()] == [True]


def test_the_retry_of_a_crashed_deletion_event_reads_live():
    rig = Rig(controller(watch(MAPS), mode="events"))
    rig.end(rig.sync(entry("ns/a", 1)))
    rig.event(WIDGETS, "DELETED", entry("ns/a", 2))
    rig.end(rig.start(), "crash")
    (retry,) = rig.start(100)
    assert rig.get(retry, MAPS, "ns/x").live


def tracking():
    rig, run = running()
    rig.report(Track.of(run.id, SERVICES, entry("ns/s", 5, generation=1), "generation"))
    rig.end([run])
    return rig


@pytest.mark.parametrize(
    ("listed", "woken"),
    [
        ([entry("ns/s", 5, generation=1)], []),
        ([entry("ns/s", 6, generation=1)], []),
        ([entry("ns/s", 6, generation=2)], ["ns/a"]),
        ([entry("ns/s", 6, generation=1, uid="next")], ["ns/a"]),
        ([], ["ns/a"]),
    ],
)
def test_drift_from_before_the_watch_synced_wakes_and_nothing_else_does(listed, woken):
    rig = tracking()
    rig.relist(SERVICES, 9, *listed)
    assert keys(rig.start()) == woken


def test_a_lagging_watch_is_no_drift_and_stops_when_nothing_is_tracked():
    rig = tracking()
    rig.relist(SERVICES, 2)
    rig.event(SERVICES, "ADDED", entry("ns/s", 5, generation=1))
    assert rig.start() == []
    rig.event(SERVICES, "MODIFIED", entry("ns/s", 6, generation=2))
    rig.end(rig.start(), "error")
    assert rig.parts.cache.watches(SERVICES)
    rig.end(rig.start(1))
    assert not rig.parts.cache.watches(SERVICES)
