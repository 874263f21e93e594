import pytest

from reconciler.core.feed import Health
from reconciler.routes import ToFunction, ToKey, ToLabelled, ToReferrers
from reconciler.wire import ANY_REVIEW, Get
from unit.core.rig import MAPS, SECRETS, WIDGETS, Rig, controller, entry, keys, watch


class Unscannable(dict):
    def refuse(self):
        raise AssertionError("The cache was scanned.")

    __iter__ = keys = values = items = refuse


def test_mapping_a_reference_never_scans_the_cache():
    rig = Rig(controller(watch(SECRETS, ToReferrers("spec.secret"))))
    widgets = [entry(f"ns/w{n}", 1, body={"spec": {"secret": f"s{n}"}}) for n in range(50)]
    rig.end(rig.sync(*widgets, entry("other/w", 1, body={"spec": {"secret": "s7"}})))
    rig.store(WIDGETS).entries = Unscannable(rig.store(WIDGETS).entries)
    rig.event(SECRETS, "ADDED", entry("ns/s7", 2))
    assert keys(rig.start()) == ["ns/w7"]


def test_a_moved_label_wakes_both_keys_whatever_the_filter():
    rig = Rig(controller(watch(MAPS, ToLabelled("site"), on="generation")))
    rig.end(rig.sync(entry("ns/a", 1), entry("ns/b", 1)))
    rig.event(MAPS, "ADDED", entry("ns/x", 2, labels={"site": "a"}))
    assert keys(rig.drain()) == ["ns/a"]
    rig.event(MAPS, "MODIFIED", entry("ns/x", 3, labels={"site": "b"}))
    assert keys(rig.drain()) == ["ns/a", "ns/b"]


def test_a_change_that_waited_while_the_lease_was_lost_blocks_no_later_mapping():
    rig = Rig(controller(watch(SECRETS, ToFunction(0, "f"))), replica_shards=1)
    rig.engine.serve_shards(frozenset([0]), rig.now)
    rig.end(rig.sync(entry("ns/a", 1)))
    rig.event(SECRETS, "ADDED", entry("ns/s", 2, SECRETS))
    rig.engine.serve_shards(frozenset(), rig.now)
    rig.drain()
    rig.engine.serve_shards(frozenset([0]), rig.now)
    rig.drain()
    rig.event(SECRETS, "MODIFIED", entry("ns/s", 3, SECRETS))
    assert [(run.key, run.entry.version) for run in rig.drain()] == [("ns/s", 3)]


def test_a_controller_waits_for_its_own_caches_only_and_until_the_timeout():
    rig = Rig(controller(watch(MAPS)), controller(name="quick"), sync_timeout=5)
    rig.relist(WIDGETS, 1, entry("ns/a", 1))
    assert [run.controller for run in rig.drain()] == ["quick"]
    assert rig.engine.next_step_at() == 5
    assert [run.controller for run in rig.start(5)] == ["main"]
    assert "Controller main started, still without configmaps" in rig.warnings[0]


@pytest.mark.parametrize("state", ["refused", "absent"])
def test_only_a_watch_that_is_syncing_delays_the_start(state):
    rig = Rig(controller(watch(MAPS)))
    rig.relist(WIDGETS, 1, entry("ns/a", 1))
    assert [one.state for one in rig.stores()] == ["ready", "syncing"] and not rig.start()
    rig.engine.feed.set_health(rig.store(MAPS).number, Health("no", True, True, state == "absent"))
    assert rig.store(MAPS).state == state and keys(rig.start()) == ["ns/a"]


def test_hooks_share_a_watch_with_a_controller_and_keep_it_when_that_goes():
    rig = Rig(controller(watch(MAPS)))
    store = rig.store(MAPS)
    rig.declare(hook_reads=[watch(MAPS)])
    assert rig.stores() == [store] and rig.engine.overview().starting == ["<hooks>"]
    rig.relist(MAPS, 1, entry("ns/m", 1, MAPS))
    assert not rig.start() and rig.engine.overview().any_started
    assert keys(rig.engine.get(ANY_REVIEW, Get(MAPS, "ns/m")).entries) == ["ns/m"]


@pytest.mark.parametrize("count", [0, 1200])
def test_an_aggregate_runs_once_at_start_up(count):
    rig = Rig(controller(watch(WIDGETS, ToKey("all")), mode="aggregate"))
    (run,) = rig.sync(*(entry(f"ns/w{n}", 1) for n in range(count)))
    assert len(rig.list(run, WIDGETS).entries) == count
    rig.end([run])
    assert rig.drain() == []


def test_redeclaring_keeps_the_watches_reruns_each_key_and_repeats_no_event():
    audit = controller(name="audit", mode="events")
    rig = Rig(controller(watch(MAPS)), audit)
    rig.end(rig.sync(entry("ns/a", 1)))
    store = rig.store(WIDGETS)
    rig.declare(controller(), audit)
    assert list(rig.parts.cache.stores.values()) == [store]
    assert [run.controller for run in rig.drain()] == ["main"]


def test_leaving_scope_deletes_nothing_and_reports_only_the_finalizers_left_behind():
    rig = Rig(controller(finalizer="x/f"), controller(name="audit", mode="events"))
    rig.end(rig.sync(*(entry(key, 1, finalizers=["x/f"]) for key in ("kept/a", "left/a"))))
    rig.engine.set_namespaces(frozenset(["kept"]))
    assert rig.drain() == []
    (warning,) = rig.warnings
    assert "1 of them" in warning
