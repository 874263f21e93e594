"""A store answers only while it is whole and follows the cluster."""

import msgspec
import pytest

from reconciler.core.pacing.jobs import STEP
from reconciler.core.scheduling.placement import replica_shard_of
from reconciler.routes import ToOwner
from reconciler.wire import Missed
from unit.core.rig import MAPS, SECRETS, WIDGETS, Rig, controller, entry, watch

RED = [("data.colour", b'"red"')]


def red(number):
    return entry(f"ns/{number}", 2, SECRETS, body={"data": {"colour": "red"}})


def names(answer):
    return [one.key for one in answer.entries]


@pytest.fixture
def rig():
    return Rig(controller(watch(SECRETS)))


@pytest.fixture
def run(rig):
    [run] = rig.sync(entry("ns/a", 1))
    rig.relist(SECRETS, 2, *map(red, range(3 * STEP)))
    return run


def test_a_store_whose_watch_fails_answers_nothing_until_it_works(rig, run):
    store = rig.store(SECRETS)
    store.cut_off = True
    for answer in (
        rig.get(run, SECRETS, "ns/1"),
        rig.get(run, SECRETS, "ns/x"),
        rig.list(run, SECRETS),
    ):
        assert answer.live and not answer.entries
    store.cut_off = False
    assert names(rig.get(run, SECRETS, "ns/1")) == ["ns/1"]


def test_a_kind_without_the_watch_verb_is_read_live(rig, run):
    polled = msgspec.structs.replace(MAPS, version="v2", can_watch=False)
    rig.parts.declared.bind(SECRETS.name, polled)
    rig.relist(polled, 2, entry("ns/1", 2, MAPS))
    assert rig.get(run, polled, "ns/1").live and rig.list(run, polled).live


def test_the_handlers_own_object_is_read_afresh_while_its_watch_fails(rig, run):
    rig.end([run])
    rig.store(WIDGETS).cut_off = True
    rig.engine.enqueue("main", "ns/a", 0)
    assert [again.work.live for again in rig.start()] == [True]


@pytest.mark.parametrize("listed_again", [False, True])
def test_a_store_that_is_cleared_between_two_steps_of_a_list_does_not_answer(
    rig, run, listed_again
):
    rig.begin_list(run, SECRETS, where=RED)
    rig.store(SECRETS).clear()
    if listed_again:
        rig.relist(SECRETS, 3, red("new"))
    answer = rig.answer()
    assert answer.live and not answer.entries


def test_a_store_that_is_closed_between_two_steps_of_a_list_does_not_answer(rig, run):
    rig.begin_list(run, SECRETS, where=RED)
    rig.engine.set_namespaces(["other"])
    assert rig.answer().live


def test_an_object_that_a_live_read_missed_does_not_come_back_from_the_cache(rig, run):
    rig.report(Missed(run.id, SECRETS, "ns/never-cached"))
    assert not rig.get(run, SECRETS, "ns/1").live
    rig.report(Missed(run.id, SECRETS, "ns/1"))
    assert rig.get(run, SECRETS, "ns/1").live


def child(name, version, **labels):
    return entry(f"ns/{name}", version, MAPS, owner="a", labels=labels)


def test_children_come_from_the_stores_that_owns_selects():
    rig = Rig(controller(*(watch(MAPS, ToOwner(), labels=labels) for labels in ("web", "db"))))
    [run] = rig.sync(entry("ns/a", 1))
    both = child("both", 2, web="", db="")
    rig.relist(MAPS, 2, both, child("web", 2, web=""), labels="web")
    rig.relist(MAPS, 2, both, child("db", 2, db=""), entry("ns/x", 2, MAPS), labels="db")
    answer = rig.list(run, MAPS, namespace="ns", owner="ns/a")
    assert (names(answer), answer.live) == (["ns/both", "ns/db", "ns/web"], [])
    assert rig.list(run, MAPS, namespace="ns").live
    rig.store(MAPS, labels="db").cut_off = True
    assert rig.list(run, MAPS, namespace="ns", owner="ns/a").live


@pytest.mark.parametrize("ends", ["by recovery", "by time"])
def test_a_throttled_watch_pauses_only_its_own_controllers_and_not_for_ever(ends):
    rig = Rig(controller(watch(SECRETS)), controller(name="other"))
    rig.end(rig.sync(entry("ns/a", 1)))
    store = rig.store(SECRETS)
    store.cut_off = True
    rig.engine.feed.throttled(store.number, 0)
    rig.event(WIDGETS, "MODIFIED", entry("ns/a", 2))
    assert [run.controller for run in rig.start(at=60)] == ["other"]
    store.cut_off = ends == "by time"
    assert [run.controller for run in rig.start(at=121 if store.cut_off else 61)] == ["main"]


def test_a_shard_that_comes_while_the_cache_is_cleared_gets_no_event_of_what_that_held():
    rig = Rig(controller(mode="events"), replica_shards=2)
    held, gained = (
        next(key for key in map("ns/w{}".format, range(99)) if replica_shard_of(key, 2) == shard)
        for shard in (0, 1)
    )
    rig.engine.serve_shards(frozenset([0]), rig.now)
    rig.end(rig.sync(entry(held, 1), entry(gained, 2)))
    rig.store(WIDGETS).clear()
    rig.engine.serve_shards(frozenset([0, 1]), rig.now)
    rig.relist(WIDGETS, 9, entry(gained, 8, uid="successor"))
    events = {(run.key, run.work.event, run.entry.version) for run in rig.start()}
    assert events == {(held, "DELETED", 1), (gained, "ADDED", 8)}
