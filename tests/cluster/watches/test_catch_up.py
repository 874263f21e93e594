"""Before a replica takes over a shard, its cache must be as new as the cluster."""

import pytest
from support.objects import widget
from support.watch_rig import watching


@pytest.fixture
def rig(proxy, control_plane, kube, namespace):
    for name in ("same", "edited", "deleted"):
        kube.create(widget(name))
    with watching(proxy, control_plane.token, namespace, "widgets") as rig:
        proxy.watch("widgets")
        rig.wait_until_healthy("widgets")
        rig.changes.clear()
        yield rig


def change_things(kube):
    kube.patch("widgets", "edited", {"spec": {"size": 1}})
    kube.delete("widgets", "deleted")
    kube.create(widget("new"))


def in_cluster(kube):
    found = [one["metadata"] for one in kube.list("widgets")]
    return {one["name"]: int(one["resourceVersion"]) for one in found}


def catch_up(rig):
    """What is cached at the very moment when it returns."""

    async def run():
        await rig.watches.catch_up()
        return rig.cached("widgets")

    return rig.submit(run()).result(60)


def test_a_current_cache_needs_no_list(rig, kube):
    assert catch_up(rig) == in_cluster(kube)
    assert (rig.informer("widgets").lists, rig.changes) == (1, [])


@pytest.mark.parametrize("lagging", ["this watch", "every watch"])
def test_behind_a_lagging_watch_it_returns_only_when_the_cache_is_current(
    rig, kube, proxy, lagging
):
    proxy.watch("widgets").stall()
    if lagging == "every watch":
        proxy.on("watch", "widgets").stall()
    change_things(kube)
    assert rig.cached("widgets") != in_cluster(kube)
    assert catch_up(rig) == in_cluster(kube)
    assert sorted(rig.changes) == [("ADDED", "new"), ("DELETED", "deleted"), ("MODIFIED", "edited")]
    assert rig.store("widgets").problem is None


def test_a_cache_that_cannot_be_made_current_is_withdrawn_and_loses_no_deletion(rig, kube, proxy):
    proxy.watch("widgets").stall()
    change_things(kube)
    outage = proxy.on(None, "widgets").answer(503)
    assert catch_up(rig) == {}
    assert rig.store("widgets").problem and not rig.store("widgets").synced

    outage.release()
    rig.wait_until_healthy("widgets")
    assert rig.cached("widgets") == in_cluster(kube)
    assert ("DELETED", "deleted") in rig.changes
