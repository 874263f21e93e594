"""One engine, and clusters whose objects have equal names, UIDs and versions."""

import pytest
from msgspec.structs import replace

from reconciler.declared import ClusterSet
from reconciler.objects.catalog import Catalog, ServedKind
from reconciler.routes import ToFunction, ToItself, ToOwner, ToReferrers
from reconciler.wire import Track, UnknownWrite, Wrote
from reconciler.wire.members import MemberState
from unit.core.rig import (
    KINDS,
    MAPS,
    SECRETS,
    SERVICES,
    WIDGETS,
    Rig,
    controller,
    entry,
    keys,
    watch,
)

CLUSTERS = ("", "east", "west")
FLEET = ClusterSet("fleet", "fleet=true", "hub")
BODY = {"spec": {"db": "x", "secret": "s"}}


def at(cluster, kind):
    return replace(kind, cluster=cluster)


def join(rig, cluster):
    rig.engine.roster.update(MemberState(cluster, {}, (FLEET,), ""), 0, is_tried=True)
    rig.engine.roster.set_kinds(cluster, Catalog(ServedKind(at(cluster, it)) for it in KINDS), 0)


def started(*routes, names=("ns/a",), **options):
    """The same controller at home and in two members, and the first runs by their keys."""
    specs = []
    for name, in_members in (("home", False), ("members", True)):
        primary, *related = (
            watch(*it, clusters=FLEET if in_members else None)
            for it in [(WIDGETS, ToItself()), *routes]
        )
        specs.append(controller(*related, name=name, primary=primary, **options))
    rig = Rig(*specs)
    for cluster in CLUSTERS[1:]:
        join(rig, cluster)
    rig.engine.roster.is_complete(0)
    return rig, {run.key: run for run in rig.sync(*(entry(it, 1, body=BODY) for it in names))}


def test_each_cluster_has_its_own_keys_and_groups_whatever_a_name_holds():
    _, runs = started(names=["ns/east:a"], group="spec.db")
    assert sorted(runs) == ["east:ns/east:a", "ns/east:a", "west:ns/east:a"]
    assert {(run.entry.key, run.work.group) for run in runs.values()} == {("ns/east:a", 'ns/"x"')}


@pytest.mark.parametrize("echo_first", [False, True])
@pytest.mark.parametrize("writer", ["ns/a", "east:ns/a"])
def test_an_edit_in_one_cluster_is_not_the_echo_of_a_write_to_another(echo_first, writer):
    rig, runs = started((MAPS, ToOwner()))
    written = entry("ns/m", 2, MAPS, owner="a")
    report = Wrote(runs[writer].id, at("east", MAPS), written, 0)
    if not echo_first:
        rig.report(report)
    for cluster in CLUSTERS:
        rig.event(at(cluster, MAPS), "ADDED", written)
    if echo_first:
        rig.report(report)
    rig.end(runs.values())
    assert keys(rig.drain()) == ["east:ns/a"] * (writer != "east:ns/a") + ["ns/a", "west:ns/a"]


def test_a_key_reads_each_cluster_as_it_has_left_it():
    rig, runs = started((MAPS, ToOwner()))
    run, kinds = runs["east:ns/a"], [at(cluster, MAPS) for cluster in CLUSTERS]
    rig.report(Wrote(run.id, kinds[1], entry("ns/m", 5, MAPS), 0))
    rig.report(UnknownWrite(run.id, kinds[2]))
    rig.event(MAPS, "ADDED", entry("ns/other", 9, MAPS))
    gets = [rig.get(run, kind, "ns/m") for kind in kinds]
    assert [(keys(it.entries), bool(it.live)) for it in gets] == [([], 0), (["ns/m"], 0), ([], 1)]
    assert [keys(rig.list(run, kind).entries) for kind in kinds] == [["ns/other"], ["ns/m"], []]


@pytest.mark.parametrize("count", [1, 30])
def test_a_reference_wakes_only_the_keys_of_its_cluster(count):
    names = [f"ns/{number}" for number in range(count)]
    rig, runs = started((SECRETS, ToReferrers("spec.secret")), names=names)
    rig.end(runs.values())
    rig.event(at("west", SECRETS), "ADDED", entry("ns/s", 2, SECRETS))
    assert keys(rig.drain()) == sorted(f"west:{name}" for name in names)


def test_a_function_maps_each_clusters_object_to_a_key_of_that_cluster():
    rig, runs = started((SECRETS, ToFunction(0, "f")))
    rig.end(runs.values())
    for cluster in ("east", "west"):
        rig.event(at(cluster, SECRETS), "ADDED", entry("ns/s", 2, SECRETS))
    assert keys(rig.end(rig.start(), keys=["a"])) == ["east:ns/s", "west:ns/s"]
    assert keys(rig.drain()) == ["east:ns/a", "west:ns/a"]


def test_an_object_is_tracked_in_each_cluster_apart():
    rig, runs = started()
    for cluster in CLUSTERS:
        rig.report(Track.of(runs["ns/a"].id, at(cluster, SERVICES), entry("ns/s", 5), "any"))
    rig.end(runs.values())
    for cluster in CLUSTERS:
        rig.relist(at(cluster, SERVICES), 5, entry("ns/s", 5))
    assert not rig.start()
    rig.event(at("east", SERVICES), "MODIFIED", entry("ns/s", 6))
    assert keys(rig.start()) == ["ns/a"]


def test_a_change_stops_only_the_daemon_of_its_cluster():
    rig, runs = started(mode="daemon")
    rig.event(at("west", WIDGETS), "MODIFIED", entry("ns/a", 2))
    assert not rig.start() and rig.asked_to_stop == {runs["west:ns/a"].id}
