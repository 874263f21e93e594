"""`--shard-by namespace`: what a replica watches."""

from reconciler.core.scheduling.placement import shard_of_namespace
from reconciler.kube.leases import recorded_count
from reconciler.objects.resource import NAMESPACES as NAMESPACE_KIND
from reconciler.routes import ToKey

from .rig import MAPS, WIDGETS, Rig, controller, entry, watch

NAMESPACES = [f"ns{number}" for number in range(8)]


def share(shard):
    return {one for one in NAMESPACES if shard_of_namespace(one, 2) == shard}


def watched(rig, kind):
    return {one.scope.namespace for one in rig.stores() if one.scope.resource.name == kind.name}


def replica(*specs, shard):
    rig = Rig(*specs, replica_shards=2, by_namespace=True)
    rig.engine.set_namespaces(NAMESPACES)
    rig.engine.watch_shards(frozenset([shard]))
    return rig


def test_keys_without_a_namespace_are_watched_for_by_the_first_shard_alone():
    spec = controller(watch(MAPS, ToKey("all")), mode="aggregate")
    assert watched(replica(spec, shard=0), MAPS) == set(NAMESPACES)
    assert watched(replica(spec, shard=1), MAPS) == set()


def test_what_shards_by_namespace_store_never_changes():
    assert [shard_of_namespace(one, 12) for one in ("", "default", "shop", "a")] == [0, 6, 6, 0]
    assert (recorded_count(12, by_namespace=True), recorded_count(12, False)) == (1012, 12)


def test_a_deleted_namespace_is_watched_until_its_objects_deletions_have_had_time_to_come():
    rig, ours = Rig(controller(), replica_shards=2, by_namespace=True), min(share(1))
    rig.engine.set_namespaces(None)
    rig.engine.watch_shards(frozenset([1]))
    rig.relist(NAMESPACE_KIND, 1, entry(ours, 1))
    rig.event(NAMESPACE_KIND, "DELETED", entry(ours, 2))
    rig.start(at=5)
    assert watched(rig, WIDGETS) == {ours}
    rig.start(at=11)
    assert watched(rig, WIDGETS) == set()
