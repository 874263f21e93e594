"""What the fake contexts record, learn and refuse."""

import asyncio

import pytest
from support.objects import SHARED_CRDS, config_map, gadget, region, widget

from reconciler import NotFound, ObjectMeta, Resource, custom_resource
from reconciler.testing import FakeAsyncContext, FakeContext


def handler(obj, ctx):
    child = ctx.apply(config_map("child"))
    ctx.track(child)
    ctx.set_status({"size": ctx.state, "old": None})
    ctx.set_condition("Ready", True, "Done")
    ctx.event("Made", "A child.")
    ctx.enqueue("other", "all")
    ctx.set_namespaces(["a"])


@pytest.mark.parametrize("build", [widget, gadget])
def test_all_that_a_handler_did_shows_and_looking_changes_nothing(build):
    obj = build("a", namespace="shop") | {"status": {"old": 1, "kept": 1}}
    ctx = FakeContext(obj, objects=SHARED_CRDS, state=3)
    handler(ctx.object, ctx)
    assert ctx.status.keys() == {"size", "kept", "conditions"}
    assert (ctx.status["size"], ctx.conditions["Ready"]["status"]) == (3, "True")
    assert ctx.writes == [("apply", "ConfigMap", "shop/child", "")]
    assert ctx.events == [("Made", "A child.", False)]
    assert ctx.tracked == [("ConfigMap", "shop/child")]
    assert (ctx.enqueued, ctx.namespaces) == ([("other", "all")], ["a"])
    assert ctx.get(obj["kind"], "a")["status"] == obj["status"]
    ctx.flush_status()
    assert ctx.get(obj["kind"], "a")["status"] == ctx.status
    assert "uid" not in obj["metadata"]


def test_an_async_handler_gets_the_same():
    async def handle(obj, ctx):
        made = await asyncio.gather(*(ctx.apply(config_map(name)) for name in "ab"))
        ctx.set_status({"children": len(await ctx.children("configmaps")), "made": len(made)})

    ctx = FakeAsyncContext(widget("a"))
    asyncio.run(handle(ctx.object, ctx))
    assert ctx.status == {"children": 2, "made": 2}


def test_custom_kinds_are_learnt_from_objects_writes_and_crds():
    ctx = FakeContext(widget("a"))
    assert ctx.children("gadgets.example.com") == []
    made = ctx.apply(gadget("b"))
    assert ctx.children("gadgets.example.com") == [made]
    assert FakeContext(region("north"), objects=SHARED_CRDS).key == "north"
    assert len(FakeContext(objects=[widget("a"), widget("a", namespace="b")]).list("widgets")) == 2


def test_misuse_is_refused_with_its_cure():
    with pytest.raises(NotFound, match="its CRD in objects="):
        FakeContext().list("gizmos")
    with pytest.raises(ValueError, match="given twice"):
        FakeContext(widget("a"), objects=[widget("a")])
    with pytest.raises(ValueError, match="Pass a mock"):
        FakeContext().api_client  # noqa: B018
    with pytest.raises(ValueError, match="An aggregate or a task has no object"):
        FakeContext().set_status({})
    ctx = FakeContext(widget("a"))
    with pytest.raises(ValueError, match="cannot own"):
        ctx.apply(config_map("a", namespace="elsewhere"))
    with pytest.raises(ValueError, match="no scale subresource"):
        ctx.patch(ctx.object, {}, subresource="scale")


@custom_resource(group="example.com", version="v1", plural="cacti", scope="Cluster")
class Cactus(Resource):
    spines: int = 0


def test_a_class_brings_its_scope_and_plural_wherever_it_first_appears():
    cactus = Cactus(metadata=ObjectMeta(name="a"), spines=3)
    assert FakeContext().get(Cactus, "a") is None
    assert FakeContext(objects=[cactus]).get("cacti", "a")["spines"] == 3
    ctx = FakeContext(cactus)
    assert (ctx.key, ctx.object.spines) == ("a", 3)
    ctx = FakeContext()
    made = ctx.create(cactus)
    assert ctx.list(Cactus) == [made]
