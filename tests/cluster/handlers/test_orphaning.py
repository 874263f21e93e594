"""An owner that is being deleted adopts nothing, and what its deletion released stays released."""

import pytest
from support.garbage import wait_for_the_collector
from support.objects import config_map, core_object, widget

from reconciler import Conflict
from reconciler.testing import eventually

HOLD = ["example.com/hold"]


def delete_orphaning(kube, name):
    path = f"/apis/example.com/v1/namespaces/{kube.namespace}/widgets/{name}"
    kube.request("DELETE", path, {"propagationPolicy": "Orphan"})


def owners(kube, kind, name):
    return kube.get(kind, name)["metadata"].get("ownerReferences", [])


def orphan(kube, owner, kind, child):
    """Returns once the garbage collector has released the child, and is done with the owner."""

    def is_done():
        left = kube.list("widgets", fields=f"metadata.name={owner}")
        return not left or "orphan" not in left[0]["metadata"].get("finalizers", ())

    wait_for_the_collector(kube, kube.get(kind, child))
    delete_orphaning(kube, owner)
    eventually(is_done, timeout=60)
    assert owners(kube, kind, child) == []


@pytest.fixture(params=["held by a finalizer", "gone"])
def owner(request, begin_run):
    finalizers = HOLD if request.param != "gone" else []
    return begin_run(lambda name, **metadata: widget(name, finalizers=finalizers, **metadata))


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"], ids=["cached", "uncached"])
def test_a_run_that_began_before_the_deletion_does_not_adopt_the_orphan(stage, owner, kind):
    owner.apply(core_object(kind, owner.name))
    orphan(stage.kube, owner.name, kind, owner.name)
    changed = core_object(kind, owner.name, data={"a": "YQ=="})
    with pytest.raises(Conflict, match="is being deleted") as failure:
        owner.apply(changed)
    assert "adopt=True" not in str(failure.value)
    assert owner.apply(changed, adopt=True)["data"] == {"a": "YQ=="}
    assert owners(stage.kube, kind, owner.name) == []


def test_no_write_of_an_earlier_copy_restores_the_reference(stage, owner, begin_run):
    child = owner.create(config_map(owner.name))
    [reference] = child["metadata"]["ownerReferences"]
    orphan(stage.kube, owner.name, "cm", owner.name)
    other = begin_run()
    living = reference | {"name": other.name, "uid": other.own["metadata"]["uid"]}
    del living["controller"]
    both = [reference, living]
    writes = [
        lambda ctx: ctx.patch(child, {"metadata": {"ownerReferences": both}}),
        lambda ctx: ctx.patch(
            child, [{"op": "add", "path": "/metadata/ownerReferences", "value": both}]
        ),
        lambda ctx: ctx.patch(
            child, [{"op": "add", "path": "/metadata/ownerReferences/-", "value": reference}]
        ),
        lambda ctx: ctx.apply(config_map(owner.name, ownerReferences=both), owned=False),
    ]
    for ctx in (owner, other):
        for write in writes:
            assert write(ctx)["metadata"]["ownerReferences"] == [living]


def test_orphaning_between_the_look_and_the_patch_is_not_undone(stage, ctx):
    child = ctx.create(config_map(ctx.name))
    rule = stage.proxy.on("patch", f"configmaps/{ctx.name}$", times=1)
    rule.before(lambda request: orphan(stage.kube, ctx.name, "cm", ctx.name))
    metadata = {"labels": {"a": "b"}, "ownerReferences": child["metadata"]["ownerReferences"]}
    assert ctx.patch(child, {"metadata": metadata})["metadata"]["labels"] == {"a": "b"}
    assert owners(stage.kube, "cm", ctx.name) == []


def test_a_terminating_owner_takes_no_child_from_another(stage, owner, begin_run):
    other = begin_run()
    other.apply(config_map(owner.name))
    stage.kube.delete("widgets", owner.name)
    with pytest.raises(Conflict, match=f"controlled by another object, Widget {other.name}"):
        owner.apply(config_map(owner.name), adopt=True)
    assert [one["name"] for one in owners(stage.kube, "cm", owner.name)] == [other.name]


def test_cascade_orphan_keeps_the_child_and_finalize_can_still_make_one(lab, kube):
    source = """
        from reconciler import Requeue

        def secret(name):
            return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}

        def cleanup(obj, ctx):
            ctx.apply(secret("kept"), adopt=True)
            if "orphan" in obj["metadata"]["finalizers"]:
                return Requeue(after=0.1)
            ctx.apply(secret("kept"), adopt=True)
            record(owners=ctx.apply(secret("made"))["metadata"]["ownerReferences"])

        @app.reconcile("widgets", owns=["secrets"], finalize=cleanup)
        def widgets(obj, ctx):
            ctx.apply(secret("kept"), adopt=True)
    """
    operator = lab.run(source)
    kube.create(widget("a"))
    eventually(lambda: owners(kube, "secrets", "kept"))
    wait_for_the_collector(kube, kube.get("secrets", "kept"))
    delete_orphaning(kube, "a")
    eventually(lambda: not kube.list("widgets"))
    wait_for_the_collector(kube, kube.get("secrets", "kept"))
    assert owners(kube, "secrets", "kept") == []
    assert [one["name"] for one in lab.records()[0]["owners"]] == ["a"]
    assert "adopt=True" not in operator.log
