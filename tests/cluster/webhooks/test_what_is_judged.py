"""Which requests reach a hook, and what a mutator's assignments store."""

import json

import pytest
from support.objects import config_map, widget
from support.webhooks import port_of, post

from reconciler import ApiError
from reconciler.testing import eventually

SOURCE = """
    from probe import record
    from reconciler import Deny, Operator, Resource, Struct, custom_resource
    from msgspec import field

    class Inner(Struct):
        on: bool = False
        other: bool = False

    class Spec(Struct):
        on: bool = False
        other: bool = False
        inner: Inner = field(default_factory=Inner)
        items: list[Inner] = field(default_factory=list)

    @custom_resource(group="example.com", version="v1", crd=False)
    class Widget(Resource):
        spec: Spec

    app = Operator("judge")

    @app.mutate(Widget, failure_policy="Ignore", reinvoke=True)
    def a_switch_off(review, ctx):
        spec = review.object.spec
        spec.on = spec.inner.on = False
        for item in spec.items:
            item.on = False

    @app.mutate(Widget, labels="late", failure_policy="Ignore")
    def b_add_item(review, ctx):
        for _ in range(3):  # The runs' budget would not allow this in time.
            ctx.list("widgets", live=True)
        review.object.spec.items = [Inner(on=True)]

    def refuse(review, ctx):
        record(name=review.name, operation=review.operation, options=review.options)
        raise Deny("Never")

    app.validate("configmaps", name="maps", operations=["UPDATE", "DELETE"])(refuse)
    app.validate("pods", name="shells", subresource="exec")(refuse)
    for kind in ("secrets", "leases"):
        app.validate(kind, name=kind)(refuse)

    @app.reconcile("configmaps", labels="held", finalize=lambda obj, ctx: None)
    def hold(obj, ctx):
        record(ran=obj["metadata"]["name"])
"""


@pytest.fixture
def start(lab, kube, control_plane):
    kubeconfig = control_plane.kubeconfig_for({"token": control_plane.token}, kube.namespace)

    def start(*flags):
        operator = lab.run(SOURCE, *flags, kubeconfig=kubeconfig)
        port_of(operator)
        return operator

    return start


def is_refused(write, why="Never"):
    with pytest.raises(ApiError, match=why):
        write()
    return True


def test_a_mutator_stores_what_it_assigns_and_no_other_default(start, kube):
    operator = start("--kube-api-qps=0.01")
    off = {"on": False}
    eventually(lambda: kube.apply(widget("a", {"items": [{}]}))["spec"]["items"] == [off])
    assert kube.get("widgets", "a")["spec"] == {"on": False, "inner": off, "items": [off]}
    late = kube.create(widget("late", {"other": True}, labels={"late": "yes"}))
    assert late["spec"]["items"] == [{"on": False, "other": False}]
    assert kube.create(widget("misfit", {"on": "yes"}))["spec"] == {"on": "yes"}

    review = {"kind": "AdmissionReview", "request": {"uid": "1", "operation": "CREATE"}}
    assert post(port_of(operator), "/validate/maps", json.dumps(review))[0] == 400
    operator.wait_for_log("'/validate/maps' was refused: The review has no object")


def test_a_hook_learns_the_name_and_the_options(start, lab, kube):
    kube.create(config_map("a"))
    start()
    path = f"/api/v1/namespaces/{kube.namespace}"
    orphan = {"propagationPolicy": "Orphan", "dryRun": ["All"]}
    eventually(lambda: is_refused(lambda: kube.request("DELETE", f"{path}/configmaps/a", orphan)))
    assert lab.records(name="a")[0]["options"]["propagationPolicy"] == "Orphan"
    is_refused(lambda: kube.request("POST", f"{path}/pods/web/exec", query={"command": "sh"}))
    assert lab.records(name="web", operation="CONNECT")[0]["options"] == {}


def test_no_hook_blocks_a_release_or_the_operators_own_start(start, lab, kube):
    owner = kube.create(widget("owner", {"on": False}))
    reference = {name: owner[name] for name in ("apiVersion", "kind")}
    reference |= {name: owner["metadata"][name] for name in ("name", "uid")}
    older = config_map("older", {"a": "1"}, labels={"held": "yes"})
    older["metadata"] |= {"finalizers": ["example.com/a"], "ownerReferences": [reference]}
    kube.create(older)

    def patch(metadata, **rest):
        path = f"/api/v1/namespaces/{kube.namespace}/configmaps/older"
        options = {"content_type": "application/merge-patch+json", "retry": False}
        return kube.request("PATCH", path, {"metadata": metadata, **rest}, **options)

    operator = start("--leader-elect")
    lab.wait_for_records(ran="older")
    eventually(lambda: is_refused(lambda: patch({})))
    operator.kill()

    ours = kube.get("configmaps", "older")["metadata"]["finalizers"][1:]
    down = "failed calling webhook"
    is_refused(lambda: patch({"finalizers": ours}, data={"a": "2"}), down)
    is_refused(lambda: patch({"finalizers": ours}, data=None), down)
    is_refused(lambda: patch({"finalizers": ours, "labels": None}), down)
    is_refused(lambda: patch({"finalizers": ["example.com/b"]}), down)
    is_refused(lambda: patch({"ownerReferences": [reference | {"controller": True}]}), down)
    for released in ({"ownerReferences": None}, {"finalizers": None}, {"finalizers": ours}):
        patch(released)

    kube.delete("secrets", "judge-webhook-tls")
    for lease in kube.list("leases"):
        kube.delete("leases", lease["metadata"]["name"])
    operator = start("--leader-elect")
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}}
    eventually(lambda: is_refused(lambda: kube.create(secret)))
    operator.kill()

    # The release before this one registered its hooks without any exemption.
    name = f"by-url.judge.{kube.namespace}"
    stale = kube.get("validatingwebhookconfigurations", name)["webhooks"]
    stale = [one | {"matchConditions": []} for one in stale]
    kube.patch("validatingwebhookconfigurations", name, {"webhooks": stale})
    eventually(lambda: is_refused(lambda: kube.patch("secrets", "judge-webhook-tls", {}), down))
    kube.delete("secrets", "judge-webhook-tls")
    start()
