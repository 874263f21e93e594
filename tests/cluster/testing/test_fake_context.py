"""The fake contexts, held against a real operator on the real API server."""

import asyncio
import runpy

import pytest
from support.objects import SHARED_CRDS, config_map, gadget, region, widget

from reconciler import NotFound, ObjectMeta, Resource, custom_resource
from reconciler.testing import FakeAsyncContext, FakeContext, eventually

TOUR = """
    import json
    from reconciler import ApiError, Operator

    app = Operator("test")

    def manifest(name, kind="ConfigMap", **fields):
        version = "v1" if kind == "ConfigMap" else "example.com/v1"
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}

    @app.reconcile("widgets", fields="metadata.name=own", on=["spec"])
    def tour(obj, ctx):
        seen = []

        def note(call, *arguments, **options):
            try:
                result = call(*arguments, **options)
            except ApiError as error:
                return seen.append(f"{type(error).__name__} {error.status} {error.reason}")
            for one in result if isinstance(result, list) else [result or {}]:
                meta = one.get("metadata", {})
                fields = [one.get(name) for name in ("kind", "data", "spec", "status")]
                fields += [meta.get("name"), meta.get("finalizers"), "deletionTimestamp" in meta]
                fields += [len(meta.get("ownerReferences", ()))]
                fields += ["spec" in one and meta["generation"]]
                seen.append(fields)
            return result

        first = note(ctx.apply, manifest("a", data={"x": "1", "y": "1"}))
        note(ctx.patch, first, {"data": {"z": "1"}})
        note(ctx.apply, manifest("a", data={"x": "2"}))
        note(ctx.patch, first, {"data": {"x": None}}, if_unchanged=True)
        note(ctx.create, manifest("a"))
        note(ctx.apply, manifest("theirs", data={"x": "1"}))
        note(ctx.list, "cm", labels="tier=web")
        note(ctx.apply, manifest("theirs", data={"x": "1"}), adopt=True)
        note(ctx.children, "configmaps")
        note(ctx.list, "configmaps", where={"data.x": "2"})
        note(ctx.delete, first)
        note(ctx.get, "ConfigMap", "a")
        note(ctx.patch, first, {"data": {"x": "3"}})
        note(ctx.create, manifest("a"))
        note(ctx.patch, first, {"data": {"x": "3"}})
        note(ctx.delete, first)
        note(ctx.get, "ConfigMap", "a")
        note(ctx.get, "widgetz", "a")
        for kind in ("Widget", "Gadget"):
            child = note(ctx.create, manifest("c", kind, spec={"n": [1, 2]}, status={"a": 1}))
            note(ctx.patch, child, {"spec": {"b": 1}, "status": {"b": 1}})
            note(ctx.patch, child, [
                {"op": "add", "path": "/spec/n/-", "value": 3},
                {"op": "replace", "path": "/spec/n/0", "value": 0},
                {"op": "copy", "from": "/spec/n", "path": "/spec/a~1b"},
                {"op": "move", "from": "/spec/b", "path": "/spec/n/1"},
                {"op": "remove", "path": "/spec/n/2"},
            ])
            note(ctx.patch, child, [{"op": "test", "path": "/spec/n", "value": 0}])
            note(ctx.patch, child, {"metadata": {"finalizers": ["example.com/held"]}})
            note(ctx.delete, child)
            note(ctx.get, kind, "c")
            ctx.patch(child, {"metadata": {"finalizers": None}})
            note(ctx.get, kind, "c")
        note(ctx.patch, obj, {"spec": {"no": 1}, "status": {"yes": 1}}, subresource="status")
        ctx.set_status({"seen": [json.dumps(one, sort_keys=True) for one in seen]})
"""


def test_one_handler_sees_the_same_in_the_fake_and_on_the_real_server(lab, kube):
    theirs = config_map("theirs", {"t": "1"}, labels={"tier": "web"})
    ctx = FakeContext(widget("own"), objects=[theirs, *SHARED_CRDS])
    runpy.run_path(lab.write(TOUR))["tour"](ctx.object, ctx)

    kube.create(theirs)
    kube.create(widget("own"))
    lab.run(TOUR)
    eventually(lambda: kube.get("widgets", "own")["status"]["seen"])
    assert ctx.status["seen"] == kube.get("widgets", "own")["status"]["seen"]
    assert ctx.status["yes"] == 1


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
    with pytest.raises(ValueError, match="An aggregate has no object"):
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
