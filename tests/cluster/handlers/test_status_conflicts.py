"""A status write loses nobody else's change, and is not repeated for what the server rewrites."""

import pytest
from support.objects import core_object, crd, custom_object, gadget, widget

from cluster.triggers.trigger_tools import deployment
from reconciler import Conflict
from reconciler.testing import eventually

with_and_without_subresource = pytest.mark.parametrize("build", [widget, gadget])


def status_of(stage, ctx):
    return stage.kube.get(ctx.own["kind"], ctx.name).get("status")


def someone_sets(stage, ctx, **fields):
    stage.kube.patch_status(ctx.own["kind"], ctx.name, fields)


@with_and_without_subresource
def test_a_field_that_changed_since_it_was_read_is_left_and_the_rest_is_written(
    stage, begin_run, build
):
    ctx = begin_run(build)
    someone_sets(stage, ctx, parents=["theirs"], agreed=1, other=1)
    ctx.set_status({"parents": ["ours"], "agreed": 1, "rest": 1})
    ctx.set_condition("Ready", True, "Done")
    with pytest.raises(Conflict, match=r"changed status\.parents of"):
        ctx.flush_status()
    stored = status_of(stage, ctx)
    assert [one["type"] for one in stored.pop("conditions")] == ["Ready"]
    assert stored == {"parents": ["theirs"], "agreed": 1, "other": 1, "rest": 1}

    fresh = ctx.get(ctx.own["kind"], ctx.name)
    ctx.set_status({"parents": [*fresh["status"]["parents"], "ours"]})
    ctx.flush_status()
    assert status_of(stage, ctx)["parents"] == ["theirs", "ours"]


@pytest.mark.parametrize("newer_state_from", ["a patch", "a flush", "a later get"])
def test_a_newer_version_that_the_value_was_not_made_from_hides_no_conflict(
    stage, ctx, newer_state_from
):
    someone_sets(stage, ctx, parents=["theirs"])
    if newer_state_from == "a patch":
        ctx.patch(ctx.own, {"metadata": {"annotations": {"a": "b"}}})
    elif newer_state_from == "a flush":
        ctx.set_status({"phase": "Working"})
        ctx.flush_status()
    ctx.set_status({"parents": ["ours"]})
    ctx.get("widgets", ctx.name, live=True)
    with pytest.raises(Conflict):
        ctx.flush_status()
    assert status_of(stage, ctx)["parents"] == ["theirs"]


def test_a_runs_own_writes_are_no_conflict(stage, ctx):
    writes = [
        lambda: (ctx.set_status({"phase": "flushed"}), ctx.flush_status()),
        lambda: ctx.patch(ctx.own, {"status": {"phase": "patched"}}, subresource="status"),
        lambda: ctx.apply(
            widget(ctx.name) | {"status": {"phase": "applied"}}, subresource="status"
        ),
    ]
    for number, write in enumerate(writes):
        someone_sets(stage, ctx, other=number)
        write()
        ctx.set_status({"phase": number})
        ctx.flush_status()
        assert status_of(stage, ctx) == {"phase": number, "other": number}


def test_patches_by_name_that_the_server_merges_are_no_conflict(stage, ctx):
    for part in ({"started": 1}, {"step": 1}):
        ctx.patch(widget(ctx.name), {"status": {"progress": part}}, subresource="status")
    ctx.set_status({"progress": {"step": 2}})
    ctx.flush_status()
    assert status_of(stage, ctx) == {"progress": {"step": 2}}


def test_a_status_that_the_run_wrote_through_the_official_client_is_no_conflict(lab, kube):
    source = """
        import time
        from kubernetes.client import CustomObjectsApi

        @app.reconcile("widgets", on="generation")
        def widgets(obj, ctx):
            place = ("example.com", "v1", obj["metadata"]["namespace"], "widgets", "a")
            started = {"status": {"message": f"started at {time.time()}"}}
            CustomObjectsApi(ctx.api_client).patch_namespaced_custom_object_status(*place, started)
            ctx.set_status({"message": f"done at attempt {ctx.attempt}"})
    """
    lab.run(source)
    kube.create(widget("a"))
    eventually(lambda: kube.get("widgets", "a")["status"]["message"] == "done at attempt 1")


def test_two_conditions_of_one_type_that_others_stored_both_stay(stage, ctx):
    theirs = [{"type": "Theirs", "status": "False"}, {"type": "Theirs", "status": "True"}]
    someone_sets(stage, ctx, conditions=theirs)
    ctx.set_condition("Ready", True, "Done")
    ctx.flush_status()
    assert status_of(stage, ctx)["conditions"][:2] == theirs


def test_a_reconcile_runs_again_with_the_other_entry_and_an_events_handler_writes_anyway(lab, kube):
    source = """
        def join(obj, ctx):
            parents = [one for one in obj.get("status", {}).get("parents", []) if one != "ours"]
            gate()
            ctx.set_status({"parents": [*parents, "ours"]})

        app.reconcile("widgets", on="generation")(join)

        @app.events("gadgets")
        def gadgets(event, ctx):
            if event.type != "MODIFIED":
                join(event.object, ctx)
    """
    operator = lab.run(source)
    kube.create(widget("a"))
    kube.create(gadget("a"))
    lab.gate().wait_for_arrivals(2)
    for kind in ("widgets", "gadgets"):
        kube.patch_status(kind, "a", {"parents": ["theirs"]})
    lab.gate().open()
    eventually(lambda: kube.get("widgets", "a")["status"]["parents"] == ["theirs", "ours"])
    eventually(lambda: kube.get("gadgets", "a")["status"]["parents"] == ["ours"])

    arrivals = len(lab.gate().arrivals)
    kube.delete("gadgets", "a")  # The status of an object that is gone is dropped quietly.
    lab.gate().wait_for_arrivals(arrivals + 1)
    assert operator.stop() == 0 and "ERROR" not in operator.log


def test_what_the_server_rewrites_is_not_written_again(lab, kube, proxy):
    source = """
        from datetime import UTC, datetime

        def handle(obj, ctx):
            ctx.set_condition("example.com/Seen", True, "Done")
            if obj["metadata"]["name"] == "respelled":
                ctx.set_status({"startTime": datetime(2026, 1, 1, 1, 1, 1, 5, UTC), "message": ""})
            record(object=f"{obj['kind']} {obj['metadata']['name']}")

        for kind in ("pods", "deployments", "services"):
            app.reconcile(kind, name=kind, resync=0.1)(handle)
    """
    pod = deployment("a")["spec"]["template"]["spec"]
    for name in ("a", "respelled"):
        kube.create(core_object("Pod", name, spec=pod))
    kube.create(deployment("a"))
    kube.create(core_object("Service", "a", spec={"ports": [{"port": 1}]}))

    def patches_by_one_operator():
        before, _ = len(proxy.requests("patch")), lab.write("", "records.jsonl")
        operator = lab.run(source, kubeconfig=proxy.kubeconfig)
        for obj in ("Pod a", "Pod respelled", "Deployment a", "Service a"):
            lab.wait_for_records(4, object=obj)
        operator.stop()
        # A Deployment's condition has no observedGeneration, which one refusal shows.
        sent = [one for one in proxy.requests("patch")[before:] if one.status != 422]
        assert len(proxy.requests("patch", "deployments")) == 2
        return sorted("/".join(one.path.split("/")[-3:-1]) for one in sent)

    assert patches_by_one_operator() == ["deployments/a", "pods/a", "pods/respelled", "services/a"]
    # Only a write can show how a time is respelled, but a condition needs none.
    assert patches_by_one_operator() == ["pods/respelled"]


def test_a_status_that_would_be_lost_fails_until_the_schema_keeps_it(
    lab, kube, namespace, control_plane
):
    group = f"{namespace}.example.com"
    source = f"""
        @app.reconcile("sprockets.{group}", resync=0.1)
        def sprockets(obj, ctx):
            ctx.set_status({{"phase": "Done"}})
            record()
    """
    strict = crd("Sprocket", group=group)
    fields = {"spec": {"type": "object"}, "status": {"type": "object"}}
    strict["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {
        "type": "object",
        "properties": fields,
    }
    control_plane.apply_objects([strict])
    kube.create(custom_object("Sprocket", "a", group=group))
    lab.run(source).wait_for_log("Failed: The server knows no field status.phase", count=3)
    kube.apply(crd("Sprocket", group=group))
    eventually(lambda: kube.get(f"sprockets.{group}", "a")["status"]["phase"] == "Done")
    kube.delete("customresourcedefinitions", f"sprockets.{group}")
