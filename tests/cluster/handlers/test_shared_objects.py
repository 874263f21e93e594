"""Several writers of one object keep each other's fields."""

import pytest
from support.objects import config_map, widget

from cluster.triggers.trigger_tools import deployment
from reconciler import ApiError, Conflict
from reconciler.testing import eventually


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"], ids=["cached", "not cached"])
def test_a_key_removes_another_keys_fields_only_once_that_key_is_gone(stage, begin_run, kind):
    first, second = begin_run(), begin_run()

    def apply(ctx, *keys, **options):
        shared = config_map(first.name, dict.fromkeys(keys, "dHdv")) | {"kind": kind}
        ctx.get(kind, first.name, live=True)  # So that a lagging cache plays no part.
        return set(ctx.apply(shared, owned=False, **options)["data"])

    apply(first, "a")
    record = stage.kube.get(kind, first.name)["metadata"]
    assert record["annotations"] == {
        "remote/applied-by-controller": f"widgets {stage.namespace}/{first.name}"
    }
    assert apply(second, "a") == {"a"}
    assert stage.kube.get(kind, first.name)["metadata"] == record

    with pytest.raises(Conflict, match=rf"remove data\.a .*{first.name}.*field_manager="):
        apply(second, "b")
    assert apply(second, "a", "b") == {"a", "b"}
    with pytest.raises(Conflict, match=r"remove data\.b "):
        apply(first, "a")
    assert apply(first, "c", field_manager="remote-first") == {"a", "b", "c"}

    stage.kube.delete("widgets", second.name)
    eventually(lambda: first.get("widgets", second.name) is None)
    assert apply(first, "d") == {"c", "d"}

    third = begin_run()
    third.list("widgets")  # As a key does that builds one directory of all of them.
    assert apply(third, "e") == {"c", "e"}


def test_two_keys_do_not_remove_each_others_status_fields(stage, begin_run):
    first, second = begin_run(), begin_run()
    shared = widget(f"{first.name}-shared")
    stage.kube.create(shared)
    del shared["spec"]
    first.apply(shared | {"status": {"a": 1}}, subresource="status")
    with pytest.raises(Conflict, match=r"remove status\.a .*field_manager="):
        second.apply(shared | {"status": {"b": 1}}, subresource="status")


def test_an_operator_that_may_only_write_is_held_to_the_same(lab, kube):
    source = """
        app.permit("configmaps", ["create", "patch"])

        @app.reconcile("widgets.example.com")
        def widgets(obj, ctx):
            shared = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared"}}
            ctx.apply(shared | {"data": {obj["metadata"]["name"]: ""}}, owned=False)
    """
    operator = lab.run(source, rbac=True)
    kube.create(widget("a"))
    eventually(lambda: kube.get("configmaps", "shared"))
    kube.create(widget("b"))
    operator.wait_for_log("would remove data.a from ConfigMap")
    assert kube.get("configmaps", "shared")["data"] == {"a": ""}


def test_replicas_that_are_left_to_an_autoscaler_stay_until_it_writes_them(stage, ctx):
    def apply(replicas, image):
        wanted = deployment(ctx.name)
        wanted["spec"]["replicas"] = replicas
        wanted["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return ctx.apply(wanted)["spec"]["replicas"]

    assert [apply(8, "a"), apply(None, "a"), apply(None, "b")] == [8, 8, 8]
    stage.kube.patch("deployments", ctx.name, {"spec": {"replicas": 5}})
    assert apply(None, "c") == 5
    records = stage.kube.get("deployments", ctx.name)["metadata"]["managedFields"]
    [ours] = [one["fieldsV1"]["f:spec"] for one in records if one["manager"] == "remote"]
    assert "f:replicas" not in ours
    assert [apply(0, "c"), apply(None, "c")] == [0, 1]


def test_a_field_that_the_server_would_drop_is_refused_by_every_write(stage, ctx):
    wrong = deployment(ctx.name)
    wrong["spec"]["template"]["spec"]["security_context"] = {"runAsNonRoot": True}
    with pytest.raises(ApiError, match=r"no field spec\.template\.spec\.security_context"):
        ctx.create(wrong)
    made = ctx.create(deployment(ctx.name))
    for changes in (
        {"spec": {"min_ready": 1}},
        [{"op": "add", "path": "/spec/min_ready", "value": 1}],
    ):
        with pytest.raises(ApiError, match=r"no field spec\.min_ready"):
            ctx.patch(made, changes)
    with pytest.raises(ValueError, match="ignore the spec"):
        ctx.patch(made, {"spec": {"replicas": 2}}, subresource="status")
    with pytest.raises(ValueError, match="ignore the status"):
        ctx.apply(widget(ctx.name) | {"status": {"a": 1}})
    with pytest.raises(ValueError, match=r"spec\.id is an integer of more than 64 bits"):
        ctx.patch(ctx.own, {"spec": {"id": 2**64 + 1}})
