"""With `ready=`, an object looks done only once its generation has succeeded."""

import copy
import importlib.util

import pytest
from support.objects import crd, custom_object, gadget, widget

from reconciler import ApiError
from reconciler.api.operator import registry_of
from reconciler.testing import eventually

TYPED = """
    from typing import Annotated
    from reconciler import (
        Condition, Permanent, Requeue, Resource, Rule, Struct, Temporary, custom_resource
    )

    class Spec(Struct):
        do: str
        other: int = 0

    class Status(Struct):
        url: str
        phase: str = "Pending"
        note: str | None = None
        volume_id: Annotated[str, Rule("self == oldSelf", "immutable")] = ""
        conditions: list[Condition] | None = None

    rule = Rule("!has(self.status) || self.status.url != 'root'", "not root")
    OF_STATUS = Rule("self.url != 'bad'", "not bad"), Rule("oldSelf.url != 'last'", "the last")

    @custom_resource(group="GROUP", version="v1", rules=[rule])
    class Site(Resource):
        spec: Spec
        status: Annotated[Status, *OF_STATUS] | None = None

    @app.reconcile(Site, ready="Ready", on=["spec.do"], backoff=(1000, 1000))
    def site(site, ctx):
        record(do=site.spec.do, has_status=site.status is not None)
        match site.spec.do:
            case "requeue":
                return Requeue(after=1000)
            case "give up":
                raise Permanent("No use.")
            case "fail":
                raise Temporary("Later.")
            case "lose":
                ctx.set_status({"url": "kept", "volume": "lost"})
            case _:
                ctx.set_status(Status(url="good", volume_id="v"))
"""


def judged(obj):
    """As Helm and Flux judge a custom resource."""
    status = obj.get("status", {})
    said = {one["type"]: one["status"] for one in status.get("conditions", ())}
    if (
        status.get("observedGeneration", obj["metadata"]["generation"])
        != obj["metadata"]["generation"]
    ):
        return "not seen"
    if said.get("Stalled") == "True":
        return "failed"
    return "done" if said.get("Ready", "True") == "True" else "in progress"


def condition(obj, type_="Ready"):
    return {one["type"]: one for one in obj["status"]["conditions"]}[type_]


def test_a_typed_object_is_judged_rightly_at_each_step_of_its_life(
    lab, kube, control_plane, monkeypatch
):
    group = f"{kube.namespace}.example.com"
    kind, source = f"sites.{group}", TYPED.replace("GROUP", group)
    monkeypatch.syspath_prepend(lab.directory)
    spec = importlib.util.spec_from_file_location("sites", lab.write(source))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    control_plane.apply_objects(registry_of(module.app).crds())

    def edit(verdict, **changes):
        kube.patch(kind, "a", {"spec": changes})
        return eventually(lambda: judged(found := kube.get(kind, "a")) == verdict and found)

    assert (
        judged(kube.create(custom_object("Site", "a", {"do": "requeue"}, group=group)))
        == "not seen"
    )
    operator = lab.run(source)
    assert condition(edit("in progress"))["reason"] == "Requeued"
    assert condition(edit("failed", do="give up"), "Stalled")["message"] == "Ready: No use."
    assert len(edit("in progress", do="fail")["status"]["conditions"]) == 1
    assert edit("done", do="succeed")["status"]["url"] == "good"
    assert [one["has_status"] for one in lab.records()] == [False] * 4
    assert condition(edit("done", other=1))["observedGeneration"] == 5
    assert condition(edit("in progress", do="requeue"))["status"] == "Unknown"
    lost = edit("in progress", do="lose")
    assert (
        "no field status.volume " in condition(lost)["message"] and lost["status"]["url"] == "kept"
    )
    edit("done", do="succeed")

    for wrong in ({"url": "bad"}, {"url": "root"}, {"url": None, "note": "without a url"}):
        with pytest.raises(ApiError):
            kube.patch_status(kind, "a", wrong)
    assert operator.stop() == 0
    edit("not seen", other=2)


TWO = """
    import uuid
    from reconciler import Permanent, Temporary

    def handler(type_):
        def handle(obj, ctx):
            record(name=obj["metadata"]["name"], type=type_)
            match obj["spec"].get(type_):
                case "wait":
                    gate()
                case "fail":
                    raise Temporary(f"Request {uuid.uuid4()} failed.")
                case "give up":
                    raise Permanent(f"Request {uuid.uuid4()} is refused.")
        return handle

    for kind in ("widgets", "gadgets"):
        for type_ in ("Ready", "Second"):
            declare = app.reconcile(kind, name=kind + type_, ready=type_, backoff=(1000, 1000))
            declare(handler(type_))
    app.reconcile("widgets", name="third", labels="third", ready="Third")(handler("Third"))
"""


@pytest.mark.parametrize("make", [widget, gadget], ids=["with a subresource", "without"])
def test_two_controllers_speak_together_and_come_to_rest(lab, kube, make):
    kind = f"{make.__name__}s"

    def edit(verdict, **spec):
        kube.patch(kind, "a", {"spec": spec})
        return eventually(lambda: judged(found := kube.get(kind, "a")) == verdict and found)

    def runs_at_rest():
        """Three later objects have been through both controllers meanwhile."""
        for _ in range(3):
            name = kube.create(make(None, generateName="later-"))["metadata"]["name"]
            eventually(lambda name=name: kube.get(kind, name)["status"]["conditions"][1])
        return len(lab.records(name="a"))

    lab.run(TWO)
    kube.create(make("a", {"Second": "wait"}))
    eventually(lambda: condition(kube.get(kind, "a"))["status"] == "True")
    assert judged(kube.get(kind, "a")) == "not seen"
    lab.gate().open()
    edit("done")
    assert (runs := runs_at_rest()) <= 8

    edit("in progress", Ready="fail", Second="fail")
    assert runs_at_rest() == runs + 2
    assert (
        len(condition(edit("failed", Ready="give up", Second="give up"), "Stalled")["message"])
        > 100
    )
    assert condition(edit("failed", Ready=None), "Stalled")["message"].startswith("Second: ")
    assert condition(edit("not seen", Second="fail"), "Second")
    eventually(lambda: len(kube.get(kind, "a")["status"]["conditions"]) == 2)
    runs_at_rest()
    assert judged(kube.get(kind, "a")) == "not seen"
    assert len(edit("done", Second=None)["status"]["conditions"]) == 2


OWN_VALUES = """
    from reconciler import Permanent, Requeue

    @app.reconcile("widgets", ready="Ready", backoff=(0.02, 0.02))
    def widgets(obj, ctx):
        name, generation = obj["metadata"]["name"], obj["metadata"]["generation"]
        is_new = obj.get("status", {}).get("observedGeneration") != generation
        record(name=name, is_new=is_new)
        if name == "constant":
            ctx.set_status({"observedGeneration": 42})
        elif name == "copies":
            ctx.set_status(obj.get("status", {}) | {"n": generation})
        elif name == "starts-once":
            if is_new:
                ctx.set_status({"observedGeneration": generation})
            return None if is_open() else Requeue(after=0.02)
        elif is_new:
            assert is_open()
            ctx.set_status({"observedGeneration": generation, "isDone": True})

    @app.reconcile("gadgets", ready="Other")
    @app.reconcile("services", name="services", ready="Ready")
    def gives_up(obj, ctx):
        raise Permanent("No use.")
"""


def test_a_handlers_own_observed_generation_stands_and_others_is_left_alone(lab, kube):
    def status(name, kind="widgets"):
        return kube.get(kind, name)["status"]

    lab.run(OWN_VALUES)
    for name in ("constant", "copies", "starts-once", "skips"):
        kube.create(widget(name))
    lab.wait_for_records(3, name="skips", is_new=True)
    lab.wait_for_records(3, name="starts-once")
    lab.gate().open()
    eventually(lambda: status("skips")["isDone"])
    assert len(lab.records(name="starts-once", is_new=True)) == 1
    for name in ("constant", "copies"):
        kube.patch("widgets", name, {"spec": {"a": 1}})
        eventually(lambda name=name: status(name)["conditions"][0]["observedGeneration"] == 2)
    assert [status(name)["observedGeneration"] for name in ("constant", "copies")] == [42, 2]

    kube.create(gadget("a"))
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}
    kube.create(service | {"spec": {"type": "ExternalName", "externalName": "localhost"}})
    for kind in ("gadgets", "services"):
        assert len(eventually(lambda kind=kind: status("a", kind)["conditions"])) == 1
        assert "observedGeneration" not in status("a", kind)


def test_a_schema_without_observed_generation_is_no_failure_and_costs_one_write(
    lab, kube, control_plane, proxy
):
    group = f"{kube.namespace}.example.com"
    definition = copy.deepcopy(crd("Plain", group=group))
    names = ("type", "status", "reason", "message", "lastTransitionTime")
    item = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    status = {"type": "object", "properties": {"conditions": {"type": "array", "items": item}}}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {
        "status": status
    }
    control_plane.apply_objects([definition])
    source = f"""
        @app.reconcile("plains.{group}", ready="Ready", resync=0.05)
        def plains(obj, ctx):
            record(name=obj["metadata"]["name"])
    """
    lab.run(source, kubeconfig=proxy.kubeconfig)
    for name in "ab":
        kube.create(custom_object("Plain", name, group=group))
        lab.wait_for_records(4, name=name)
        assert condition(kube.get(f"plains.{group}", name))["status"] == "True"
    assert [one.status for one in proxy.requests("patch", "plains")] == [422, 200, 200]


def test_what_a_webhook_adds_to_the_keys_own_write_gets_a_run(lab, kube):
    source = """
        @app.mutate("widgets.example.com", operations=["UPDATE"], labels="mutated")
        def add(review, ctx):
            review.object["spec"]["added"] = True

        @app.reconcile("widgets", ready="Ready")
        def widgets(obj, ctx):
            record(name=obj["metadata"]["name"], spec=obj["spec"])
            ctx.patch(obj, {"metadata": {"annotations": {"a": "b"}}, "spec": {"ours": [1]}})
    """
    lab.run(source).wait_for_log("Webhooks are ready")
    kube.create(widget("plain"))
    kube.create(widget("a", labels={"mutated": ""}))
    for name in ("plain", "a"):
        eventually(
            lambda name=name: (
                kube.get("widgets", name)["status"] and judged(kube.get("widgets", name)) == "done"
            )
        )
    assert [run["spec"] for run in lab.records(name="a")] == [{}, {"added": True, "ours": [1]}]
    assert len(lab.records(name="plain")) == 1


def test_a_namespace_that_is_being_deleted_costs_no_error_and_few_runs(lab, kube):
    source = """
        @app.reconcile("widgets", owns=["configmaps"], ready="Ready")
        def widgets(obj, ctx):
            record(attempt=ctx.attempt)
            name = obj["metadata"]["name"]
            ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
    """
    operator = lab.run(source)
    for number in range(10):
        kube.create(widget(f"w{number}"))
    eventually(lambda: all(one["status"] for one in kube.list("widgets")))
    kube.delete("namespaces", kube.namespace)

    def is_refused():
        url = f"/api/v1/namespaces/{kube.namespace}/configmaps"
        try:
            kube.request("POST", url, {"metadata": {"name": "a"}}, query={"dryRun": "All"})
        except ApiError as error:
            return "being terminated" in error.message
        return False

    eventually(is_refused)
    for number in range(10):
        kube.delete("configmaps", f"w{number}")
    lab.wait_for_records(20)
    eventually(lambda: not kube.list("widgets"))
    assert {run["attempt"] for run in lab.records()} == {1}
    assert "ERROR" not in operator.log and "WARN" not in operator.log
