"""`ctx.prune` on the real server."""

import pytest
from support.garbage import wait_for_the_collector
from support.objects import config_map, gadget, widget

from reconciler.testing import eventually

PRUNES = """
    @app.reconcile("widgets", owns=["configmaps"], resync=0.2)
    def widgets(obj, ctx):
        for name in obj["spec"]["wanted"]:
            ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
        record(step=obj["spec"]["step"], pruned=ctx.prune())
"""


def test_settled_it_sends_nothing_and_behind_a_lagging_watch_it_spares_a_successor(
    lab, kube, proxy
):
    kube.create(widget("a", {"step": 0, "wanted": ["kept", "replaced"]}))
    lab.run(PRUNES, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(2)
    sent = [one for one in proxy.requests() if one.verb != "watch"]
    lab.wait_for_records(len(lab.records()) + 2)
    assert [one for one in proxy.requests() if one.verb != "watch"] == sent

    proxy.watch("configmaps").stall()
    kube.delete("configmaps", "replaced")
    successor = kube.create(config_map("replaced"))
    kube.patch("widgets", "a", {"spec": {"step": 1, "wanted": ["kept"]}})
    assert lab.wait_for_records(step=1)[0]["pruned"] == []
    assert proxy.requests("delete") and kube.get("configmaps", "replaced") == successor


@pytest.mark.parametrize("propagation", ["Foreground", "Orphan"])
def test_a_deletion_propagates_as_asked(stage, ctx, propagation):
    ctx.delete(ctx.create(config_map(ctx.name)), propagation=propagation)
    [request] = stage.proxy.requests("delete", f"configmaps/{ctx.name}$")
    assert request.json()["propagationPolicy"] == propagation
    eventually(lambda: ctx.get("configmaps", ctx.name) is None)


OBVIOUS = """
    import contextlib, secrets
    from reconciler import ApiError, Resource, Struct, custom_resource

    class Spec(Struct):
        size: int

    @custom_resource(group="example.com", version="v1", crd=False)
    class Gadget(Resource):
        spec: Spec

    def child(name, kind="ConfigMap", **fields):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}

    @app.reconcile("widgets", owns=["configmaps", "secrets"], reads=[Gadget], ready="Ready")
    def main(obj, ctx):
        spec = obj["spec"]
        if ctx.get("secrets", "password") is None:
            ctx.create(child("password", "Secret", stringData={"it": secrets.token_hex()}))
        with contextlib.suppress(ApiError):
            for name in spec["names"] + [one.metadata.name for one in ctx.list(Gadget)]:
                if name == spec.get("waitsAt"):
                    record(is_waiting=True)
                    ctx.stopping.wait()
                if ctx.stopping.is_set():
                    break
                ctx.apply(child(name, data={"not a key" if name == spec.get("fails") else "a": ""}))
        ctx.prune()
        ctx.set_status({"observedGeneration": obj["metadata"]["generation"]})
        record(step=spec["step"])

    @app.reconcile("widgets", name="SECOND")
    def second(obj, ctx):
        ctx.apply(child("seconds"))
        ctx.apply(child("a", data={"a": ""}))
"""
MARK = "test/made-by-controller"


def stored(kube, kind="configmaps"):
    found = (one["metadata"] for one in kube.list(kind))
    return {one["name"]: one for one in found if one.get("ownerReferences")}


def test_the_obvious_handler_loses_no_child(lab, kube):
    def step(number, **spec):
        kube.patch("widgets", "w", {"spec": {"step": number, **spec}})
        lab.wait_for_records(step=number)

    def uids():
        return {name: it["uid"] for name, it in (stored(kube) | stored(kube, "secrets")).items()}

    kube.create(gadget("listed", {"size": 1}))
    owner = kube.create(widget("w", {"step": 0, "names": ["a", "b", "c"]}))
    reference = {"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "controller": True}
    reference["uid"] = owner["metadata"]["uid"]
    kube.create(config_map("another-operators", ownerReferences=[reference]))
    operator = lab.run(OBVIOUS)
    eventually(lambda: len(uids()) == 7)
    step(1)
    before, shared = uids(), stored(kube)["a"]

    step(2, fails="b")
    kube.patch("gadgets", "listed", {"spec": {"size": "no number"}})
    eventually(lambda: step(len(lab.records()) + 10, fails=None) or "leaves out" in operator.log)
    assert uids() == before and stored(kube)["a"] == shared

    kube.patch("gadgets", "listed", {"spec": {"size": 1}})
    generation = kube.patch("widgets", "w", {"spec": {"waitsAt": "a"}})["metadata"]["generation"]
    lab.wait_for_records(is_waiting=True)
    assert operator.stop() == 0
    assert uids() == before
    assert kube.get("widgets", "w")["status"]["observedGeneration"] < generation

    # A renamed controller takes its marks over, and only what is really unwanted goes.
    kube.patch("widgets", "w", {"spec": {"waitsAt": None, "names": ["a", "b"]}})
    lab.run(OBVIOUS.replace("SECOND", "renamed"))
    del before["c"]
    eventually(lambda: uids() == before)
    eventually(lambda: stored(kube)["seconds"]["annotations"] == {MARK: "renamed"})
    assert stored(kube)["b"]["annotations"] == {MARK: "main"}


def test_a_handler_never_sees_or_copies_a_mark(stage, ctx):
    made = ctx.apply(config_map(ctx.name, annotations={"a": "b"}))
    assert made["metadata"]["annotations"] == {"a": "b"}
    assert ctx.get("configmaps", ctx.name, live=True) == made
    annotations = stage.kube.get("configmaps", ctx.name)["metadata"]["annotations"]
    assert annotations == {"a": "b", "remote/made-by-controller": "widgets"}
    ctx.create(config_map(f"{ctx.name}-copy", annotations=annotations), owned=False)
    assert stage.kube.get("configmaps", f"{ctx.name}-copy")["metadata"]["annotations"] == {"a": "b"}


def test_a_foreground_deletion_waits_for_a_slow_child_and_gets_no_new_ones(lab, kube):
    source = OBVIOUS.replace('"widgets"', '"widgets.example.com"').replace(
        "with contextlib.suppress(ApiError)", "if True"
    )
    operator = lab.run(source, rbac=True)
    kube.create(widget("w", {"step": 0, "names": ["a", "b"]}))
    eventually(lambda: len(stored(kube)) == 3)
    slow = kube.patch("configmaps", "b", {"metadata": {"finalizers": ["example.com/slow"]}})
    wait_for_the_collector(kube, slow)
    url = f"/apis/example.com/v1/namespaces/{kube.namespace}/widgets/w"
    kube.request("DELETE", url, {"propagationPolicy": "Foreground"})
    eventually(lambda: set(stored(kube)) == {"b"} and not stored(kube, "secrets"))
    assert kube.get("widgets", "w")["metadata"]["finalizers"] == ["foregroundDeletion"]
    kube.patch("configmaps", "b", {"metadata": {"finalizers": None}})
    eventually(lambda: not kube.list("widgets"))
    assert "ERROR" not in operator.log


def test_a_child_whose_code_moves_to_another_controller_stays_for_as_long_as_that_wants_it(
    lab, kube
):
    source = """
        def handler(name):
            def handle(obj, ctx):
                if name == "new":
                    gate()
                is_wanted = name == "KEEPER" and obj["spec"]["wanted"]
                if is_wanted and ctx.get("secrets", "password") is None:
                    secret = {"apiVersion": "v1", "kind": "Secret"}
                    ctx.create(secret | {"metadata": {"name": "password"}})
                ctx.prune()
                record(name=name, keeper="KEEPER")
            return handle

        for name in ("old", "new"):
            app.reconcile("widgets", name=name, owns=["secrets"], on="generation")(handler(name))
    """
    kube.create(widget("w", {"wanted": True}))
    first = lab.run(source.replace("KEEPER", "old"))
    password = eventually(lambda: kube.get("secrets", "password"))
    first.kill()
    lab.run(source.replace("KEEPER", "new"))
    lab.wait_for_records(name="old", keeper="new")
    lab.gate().open()
    lab.wait_for_records(2, name="old", keeper="new")
    assert kube.get("secrets", "password") == password
    kube.patch("widgets", "w", {"spec": {"wanted": False}})
    eventually(lambda: not kube.list("secrets"))
