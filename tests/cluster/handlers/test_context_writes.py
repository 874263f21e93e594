"""`apply`, `create`, `patch` and `delete`."""

import enum
from http import HTTPStatus

import pytest
from support.objects import config_map, core_object, names, region, widget

from cluster.triggers.trigger_tools import deployment
from reconciler import ApiError, Conflict, NotFound


def owners(obj):
    references = obj["metadata"].get("ownerReferences", [])
    return [(one["kind"], one["name"], one.get("controller")) for one in references]


def replace(kube, obj):
    """Delete the object and create another of its name."""
    kube.delete(obj["kind"], obj["metadata"]["name"])
    return kube.create(obj | {"metadata": {"name": obj["metadata"]["name"]}})


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"], ids=["cached", "uncached"])
def test_apply_creates_an_owned_object_and_then_updates_it(stage, ctx, kind):
    ctx.apply(core_object(kind, ctx.name, data={"a": "YQ==", "b": "YQ=="}))
    result = ctx.apply(core_object(kind, ctx.name, data={"a": "Yg=="}))
    stored = stage.kube.get(kind, ctx.name)
    assert result["data"] == stored["data"] == {"a": "Yg=="}
    assert owners(stored) == [("Widget", ctx.name, True)]
    assert [one["manager"] for one in stored["metadata"]["managedFields"]] == ["remote"]


def test_apply_takes_over_an_existing_object_only_with_adopt(stage, ctx):
    stage.kube.create(config_map(ctx.name, {"a": "theirs"}))
    with pytest.raises(Conflict, match="adopt=True"):
        ctx.apply(config_map(ctx.name, {"a": "ours"}))
    assert stage.kube.get("cm", ctx.name)["data"] == {"a": "theirs"}
    assert owners(ctx.apply(config_map(ctx.name, {"b": "ours"}), owned=False)) == []
    assert owners(ctx.apply(config_map(ctx.name), adopt=True)) == [("Widget", ctx.name, True)]


def test_apply_does_not_take_over_what_appears_just_before_its_write(stage, ctx):
    rule = stage.proxy.on("patch", f"configmaps/{ctx.name}$", times=1)
    rule.before(lambda request: stage.kube.create(config_map(ctx.name)))
    with pytest.raises(Conflict, match="already exists"):
        ctx.apply(config_map(ctx.name))
    assert owners(stage.kube.get("cm", ctx.name)) == []


def test_apply_names_the_other_controller(begin_run):
    first, second = begin_run(), begin_run()
    first.apply(config_map(first.name), field_manager="first")
    for adopt in (False, True):
        with pytest.raises(Conflict, match=f"Widget {first.name}"):
            second.apply(config_map(first.name), adopt=adopt)


def test_only_a_forced_apply_takes_a_field_from_another_manager(ctx):
    ctx.apply(config_map(ctx.name, {"a": "1"}), field_manager="other")
    with pytest.raises(Conflict, match=r"other.*\.data\.a"):
        ctx.apply(config_map(ctx.name, {"a": "2"}), force=False)
    assert ctx.apply(config_map(ctx.name, {"a": "2"}))["data"] == {"a": "2"}


def test_apply_reaches_the_status_and_scale_subresources(stage, ctx):
    own = ctx.apply(widget(ctx.name) | {"status": {"a": 1}}, subresource="status")
    assert (own["status"], owners(own)) == ({"a": 1}, [])
    ctx.apply(deployment(ctx.name))
    scale = ctx.apply(deployment(ctx.name) | {"spec": {"replicas": 3}}, subresource="scale")
    assert (scale["kind"], scale["spec"]) == ("Scale", {"replicas": 3})
    assert ctx.get("deploy", ctx.name)["spec"]["replicas"] == 3


@pytest.mark.parametrize("subresource", [None, "status"])
def test_apply_neither_resurrects_the_own_object_nor_touches_its_successor(stage, ctx, subresource):
    change = widget(ctx.name, {"a": 1}) | ({"status": {"a": 1}} if subresource else {})
    assert owners(ctx.apply(change, subresource=subresource)) == []
    change = widget(ctx.name, {"a": 2}) | ({"status": {"a": 2}} if subresource else {})
    stage.kube.delete("widgets", ctx.name)
    with pytest.raises(NotFound):
        ctx.apply(change, subresource=subresource)
    assert ctx.name not in names(stage.kube.list("widgets"))
    successor = stage.kube.create(widget(ctx.name))
    with pytest.raises(Conflict, match="created again"):
        ctx.apply(change, subresource=subresource)
    assert stage.kube.get("widgets", ctx.name) == successor


def test_owners_that_kubernetes_forbids_are_refused(stage, ctx, begin_run):
    other = {"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1", "controller": True}
    for write in (ctx.apply, ctx.create):
        with pytest.raises(ValueError, match=r"cluster-scoped.*owned=False"):
            write(region(ctx.name))
        with pytest.raises(ValueError, match=r"in namespace default.*owned=False"):
            write(config_map(ctx.name, namespace="default"))
        with pytest.raises(ValueError, match="already names a controller"):
            write(config_map(ctx.name, ownerReferences=[other]))
    ctx.delete(ctx.own)
    with pytest.raises(ValueError, match="is deleted"):
        ctx.apply(config_map(ctx.name))
    clustered = begin_run(region)
    child = clustered.apply(config_map(ctx.name, namespace=stage.namespace))
    assert owners(child) == [("Region", clustered.name, True)]


def test_create_takes_generate_name_and_refuses_a_taken_name(ctx):
    made = ctx.create(config_map(None, generateName="made-"))
    name = made["metadata"]["name"]
    assert name.startswith("made-")
    assert owners(made) == [("Widget", ctx.name, True)]
    assert ctx.get("cm", name) == made
    with pytest.raises(Conflict, match="AlreadyExists"):
        ctx.create(config_map(name))
    with pytest.raises(ApiError, match="name or generateName is required"):
        ctx.create(config_map(None))


def test_create_sends_a_review_which_has_no_name(ctx):
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview"}
    spec = {"resourceAttributes": {"verb": "get", "resource": "pods"}}
    assert ctx.create(review | {"spec": spec}, owned=False)["status"]["allowed"] is True


def test_patches_apply_to_the_latest_state_unless_if_unchanged(stage, ctx):
    stale = ctx.create(config_map(ctx.name, {"a": "1"}))
    stage.kube.patch("cm", ctx.name, {"data": {"theirs": "1"}})
    merge, steps = {"data": {"a": None}}, [{"op": "add", "path": "/data/b", "value": "2"}]
    for changes in (merge, steps):
        with pytest.raises(Conflict):
            ctx.patch(stale, changes, if_unchanged=True)
    assert ctx.patch(stale, merge)["data"] == {"theirs": "1"}
    fresh = ctx.patch(stale, steps)
    assert fresh["data"] == {"theirs": "1", "b": "2"}
    assert ctx.patch(fresh, {"data": {"b": None}}, if_unchanged=True)["data"] == {"theirs": "1"}
    with pytest.raises(ApiError) as failure:
        ctx.patch(fresh, [{"op": "test", "path": "/data/theirs", "value": "2"}])
    assert failure.value.status == 422


@pytest.mark.parametrize(
    ("build", "subresource"),
    [(config_map, None), (widget, None), (widget, "status"), (deployment, "scale")],
)
def test_a_patch_never_touches_a_successor(stage, ctx, build, subresource):
    old = ctx.create(build(f"{ctx.name}-x"))
    successor = replace(stage.kube, old)
    labels = {"a": "b"}
    merge = {"metadata": {"labels": labels}} | ({"status": {"replicas": 1}} if subresource else {})
    for changes in (merge, [{"op": "add", "path": "/metadata/labels", "value": labels}]):
        with pytest.raises(Conflict, match="created again"):
            ctx.patch(old, changes, subresource=subresource)
    assert stage.kube.get(old["kind"], f"{ctx.name}-x") == successor
    ctx.delete(successor)
    with pytest.raises(NotFound):
        ctx.patch(old, merge, subresource=subresource)


def test_patch_reaches_the_status_and_scale_subresources(stage, ctx):
    stage.kube.patch("widgets", ctx.name, {"spec": {"a": 1}})
    assert ctx.patch(ctx.own, {"status": {"a": 1}}, subresource="status")["status"] == {"a": 1}
    made = ctx.create(deployment(ctx.name))
    steps = [{"op": "replace", "path": "/spec/replicas", "value": 3}]
    for replicas, changes in ((2, {"spec": {"replicas": 2}}), (3, steps)):
        assert ctx.patch(made, changes, subresource="scale")["kind"] == "Scale"
        assert ctx.get("deploy", ctx.name)["spec"]["replicas"] == replicas


def test_delete_spares_a_successor_and_accepts_what_is_gone(stage, ctx):
    old = ctx.create(config_map(ctx.name))
    successor = replace(stage.kube, old)
    ctx.delete(old)
    assert stage.kube.get("cm", ctx.name) == successor
    ctx.delete(successor)
    ctx.delete(successor)
    assert ctx.get("cm", ctx.name) is None
    assert ctx.name not in names(stage.kube.list("cm"))


def test_delete_spares_the_successor_of_a_namespace_too(stage, ctx):
    earlier = ctx.get("ns", stage.namespace)
    earlier["metadata"]["uid"] = "an-earlier-one"
    ctx.delete(earlier)
    assert stage.kube.get("ns", stage.namespace)["status"]["phase"] == "Active"


def test_an_object_held_by_a_finalizer_stays_readable_after_delete(ctx):
    held = ctx.create(config_map(ctx.name, finalizers=["example.com/hold"]))
    ctx.delete(held)
    assert ctx.get("cm", ctx.name)["metadata"]["deletionTimestamp"]
    ctx.patch(held, {"metadata": {"finalizers": None}})
    assert ctx.get("cm", ctx.name) is None


def test_subclasses_of_json_types_are_written_as_their_values(ctx):
    spec = {"code": HTTPStatus.OK, "check": enum.UNIQUE, "pair": (1, 2)}
    written = ctx.create(widget(f"{ctx.name}-x", spec))
    assert written["spec"] == {"code": 200, "check": enum.UNIQUE.value, "pair": [1, 2]}


def test_a_bad_write_names_its_field(ctx):
    endless = {}
    endless["again"] = endless
    for obj, message in [
        (widget("a", {"sizes": [1, {2}]}), r"spec.sizes\[1\] is a set"),
        (widget("a", {"size": float("nan")}), "spec.size is nan"),
        (widget("a", {"file": "\udc80"}), "spec.file is a string with a lone surrogate"),
        (widget("a", {1: 2}), "spec.1 is a key of type int"),
        (widget("a", endless), "contains itself"),
        (widget("a", namespace=5), "metadata.namespace"),
        (widget("a", resourceVersion=5), "metadata.resourceVersion"),
        (widget("a", ownerReferences=["a"]), "metadata.ownerReferences"),
        ({"kind": "Widget"}, "no apiVersion"),
        (None, "object is needed"),
    ]:
        with pytest.raises(ValueError, match=message):
            ctx.apply(obj)
    with pytest.raises(ValueError, match="metadata in a merge patch"):
        ctx.patch(ctx.own, {"metadata": "a"})
    with pytest.raises(ApiError, match=r"\.data\.a"):
        ctx.apply(config_map(ctx.name, {"a": 1}))


def test_a_warning_of_the_server_is_logged_once(stage, ctx):
    for name in ("first", "second", "last"):
        finalizers = ["example.last" if name == "last" else "example.same"]
        made = ctx.create(widget(f"{ctx.name}-{name}", finalizers=finalizers))
        ctx.patch(made, {"metadata": {"finalizers": None}})
    stage.operator.wait_for_log("warns of a write of widgets.example.com: .*example.last")
    assert stage.operator.log.count("example.same") == 1
