"""Members in a unit test, and the rules for children that no owner reference reaches."""

import pytest
from support.objects import config_map, widget

from reconciler import Clusters, Conflict, Operator, Unreachable, Waiting, Watch
from reconciler.testing import FakeContext

FLEET = Clusters("fleet", labels="fleet=true")
app = Operator("shop")


@app.reconcile("widgets.example.com", owns=[Watch("configmaps", clusters=FLEET)])
def spread(obj, ctx):
    for member in ctx.clusters(FLEET, labels=obj["spec"].get("selector", "")):
        if member.reachable or not obj["spec"].get("skips"):
            member.apply(config_map("copy", {}))
    ctx.prune()


def holders(ctx):
    return [one.name for one in ctx.clusters(FLEET) if one.reachable and one.list("configmaps")]


def running(**spec):
    ctx = FakeContext(widget("w", spec), members={"east": {"env": "prod"}, "west": {}})
    ctx.run(app, spread)
    assert holders(ctx) == ["east", "west"]
    return ctx


def test_a_member_that_is_no_longer_selected_is_pruned():
    ctx = running()
    ctx.patch(ctx.object, {"spec": {"selector": "env=prod"}})
    ctx.run(app, spread)
    assert holders(ctx) == ["east"]


def test_a_member_that_the_handler_skips_as_down_is_not_pruned():
    ctx = running(skips=True)
    ctx.set_reachable("east", False)
    assert [one.name for one in ctx.clusters(FLEET)] == ["west", "east"]
    ctx.run(app, spread)
    ctx.set_reachable("east", True)
    assert holders(ctx) == ["east", "west"]


def test_a_deletion_waits_for_a_member_that_is_down():
    ctx = running()
    ctx.set_reachable("east", False)
    with pytest.raises(Unreachable, match="Cluster east"):
        ctx.run(app, spread)
    ctx.delete(ctx.object)
    with pytest.raises(Waiting, match="Its children in east"):
        ctx.run(app, spread)
    assert holders(ctx) == []
    ctx.set_reachable("east", True)
    ctx.run(app, spread)
    assert holders(ctx) == ctx.list("widgets.example.com") == []


def test_an_undeclared_remote_child_is_refused_with_the_cure():
    other = Operator("other")

    @other.reconcile(
        "widgets.example.com", owns=["configmaps"], reads=[Watch("secrets", clusters=FLEET)]
    )
    def careless(obj, ctx):
        ctx.clusters(FLEET)[0].apply(config_map("copy", {}))

    with pytest.raises(ValueError, match=r"Watch\('configmaps', clusters=...\) in the owns="):
        FakeContext(widget("w", {}), members={"east": {}}).run(other, careless)


def test_the_prune_of_home_as_a_member_leaves_the_other_clusters_alone():
    other = Operator("other")

    @other.reconcile(
        "widgets.example.com", owns=["configmaps", Watch("configmaps", clusters=FLEET)]
    )
    def each(obj, ctx):
        for cluster in (ctx.home, *ctx.clusters(FLEET)):
            cluster.apply(config_map("copy", {}))
            assert cluster.prune() == []

    ctx = FakeContext(widget("w", {}), members={"east": {}})
    for _ in range(2):
        ctx.run(other, each)
    assert holders(ctx) == ["east"]


def test_finalize_is_over_before_the_first_child_goes():
    other, seen = Operator("other"), []

    def look(obj, ctx):
        seen.append(holders(ctx))

    other.reconcile(
        "widgets.example.com", owns=[Watch("configmaps", clusters=FLEET)], finalize=look
    )(spread)
    ctx = FakeContext(widget("w", {}), members={"east": {}, "west": {}})
    ctx.run(other, spread)
    ctx.set_reachable("east", False)
    ctx.delete(ctx.object)
    with pytest.raises(Waiting):
        ctx.run(other, spread)
    ctx.set_reachable("east", True)
    ctx.run(other, spread)
    assert (seen, holders(ctx), ctx.list("widgets.example.com")) == ([["west"]], [], [])


def test_a_remote_object_that_has_a_controller_is_not_adopted():
    ctx = FakeContext(widget("w", {}), members={"east": {}})
    [east], owner = (
        ctx.clusters(FLEET),
        {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"},
    )
    east.create(config_map("held", {}, ownerReferences=[owner | {"controller": True}]), owned=False)
    with pytest.raises(Conflict, match="cannot be adopted"):
        east.apply(config_map("held", {"a": "1"}), adopt=True)
