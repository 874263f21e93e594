"""A server that is busy, quiet or behind a load balancer causes no list, no exit and no alarm."""

import json
from functools import partial

import pytest
from support.objects import config_map, crd, custom_object, widget
from support.operators import RECORDER
from support.watch_rig import watching

from reconciler.kube.listwatch import PAGE_SIZE
from reconciler.testing import eventually

FULL_LIST = {"limit": str(PAGE_SIZE)}


@pytest.fixture
def rig_for(proxy, control_plane, namespace):
    return partial(watching, proxy, control_plane.token, namespace)


def test_requests_that_are_queued_for_15_s_and_then_refused_cost_no_list(rig_for, kube, proxy):
    with rig_for("widgets", "configmaps") as rig:
        ended, cut = proxy.watch("widgets"), proxy.watch("configmaps")
        for kind in (
            "widgets",
            "configmaps",
        ):  # One waits with its watch, the other with its probe.
            proxy.on(None, kind, times=1).queue(15)
            proxy.on(None, kind, times=1).answer(429, retry_after=1)
        ended.end()
        cut.cut()
        kube.create(widget("a"))
        kube.create(config_map("a"))
        eventually(lambda: "a" in rig.cached("widgets") and "a" in rig.cached("configmaps"))
    assert len(proxy.requests("list", query=FULL_LIST)) == 2
    assert sorted(one.verb for one in proxy.requests() if one.status == 429) == ["list", "watch"]


def test_a_takeover_while_a_watch_waits_out_a_429_costs_no_relist(rig_for, kube, proxy):
    with rig_for("widgets") as rig:
        watch = proxy.watch("widgets")
        proxy.on("watch", "widgets", times=1).answer(429, retry_after=200)
        watch.end()
        eventually(lambda: rig.store("widgets").problem)
        kube.create(widget("a"))
        rig.submit(rig.watches.catch_up()).result(60)
        assert "a" in rig.cached("widgets") and rig.informer("widgets").lists == 1


def test_a_store_does_not_answer_between_an_expiry_and_its_new_list(rig_for, proxy):
    with rig_for("widgets") as rig:
        watch, held = proxy.watch("widgets"), proxy.on("list", "widgets").hold()
        watch.inject_error(410)
        held.wait_for_hits()
        assert not rig.store("widgets").follows
        held.release()
        eventually(lambda: rig.store("widgets").follows)


def test_watches_end_before_a_load_balancer_cuts_them(lab, kube, proxy):
    proxy.on("watch").cut_when_idle(5)
    proxy.on("watch").drop_bookmarks()
    operator = lab.run(RECORDER, kubeconfig=proxy.kubeconfig)
    eventually(lambda: len(proxy.requests("watch", "widgets")) >= 4)
    first, *later = (int(one.query["timeoutSeconds"]) for one in proxy.requests("watch", "widgets"))
    assert first > 5 > max(later)
    kube.create(widget("a"))
    lab.wait_for_records(name="a")
    assert "WARNING" not in operator.log
    assert [one.query["limit"] for one in proxy.requests("list", "widgets")] == [
        str(PAGE_SIZE),
        "1",
    ]


def test_a_watch_without_bookmarks_only_reconnects_until_its_silence_is_suspicious(
    rig_for, proxy, monkeypatch
):
    monkeypatch.setattr("reconciler.dispatcher.cluster.watch_length.WATCH_SECONDS", (2, 2))
    monkeypatch.setattr("reconciler.dispatcher.cluster.informer.HEALTHY_AFTER", 1)
    proxy.on("watch").drop_bookmarks()
    with rig_for("widgets"):
        eventually(lambda: len(proxy.requests("watch", "widgets")) >= 3)
        assert len(proxy.requests("list", "widgets")) == 1
        monkeypatch.setattr("reconciler.dispatcher.cluster.informer.SUSPICIOUS_SILENCE", 1)
        eventually(lambda: proxy.requests("list", "widgets", query={"limit": "1"}))


def test_a_selector_that_a_late_crd_refuses_stops_no_other_controller(
    lab, kube, namespace, control_plane
):
    group = f"{namespace}.example.com"
    late = f"app.reconcile('sprockets.{group}', name='late', fields='spec.size=big')(widgets)"
    operator = lab.run(f"{RECORDER}\n    {late}")
    definition = crd("Sprocket", group=group)
    control_plane.apply_objects([definition])
    kube.create(custom_object("Sprocket", "chosen", {"size": "big"}, group=group))
    operator.wait_for_log("Cannot watch sprockets.*spec.size.*Retrying")
    kube.create(widget("a"))
    lab.wait_for_records(name="a")

    spec = {"type": "object", "properties": {"size": {"type": "string"}}}
    definition["spec"]["versions"][0] |= {
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
        "selectableFields": [{"jsonPath": ".spec.size"}],
    }
    kube.apply(definition)
    lab.wait_for_records(name="chosen")
    kube.delete("customresourcedefinitions", f"sprockets.{group}")


READER = """
    from probe import record
    from reconciler import Operator

    app = Operator("test")

    @app.reconcile("widgets", reads=["configmaps"])
    def widgets(obj, ctx):
        listed = [one["data"]["value"] for one in ctx.list("configmaps", labels="read")]
        got = ctx.get("configmaps", "a")["data"]["value"]
        record(name=obj["metadata"]["name"], read=[got, *listed])

    @app.reconcile("configmaps", labels="read")
    def maps(obj, ctx):
        record(woken_by=obj["data"]["value"])
"""


@pytest.mark.parametrize("watch_is", ["forbidden", "not among the verbs"])
def test_a_kind_that_can_only_be_listed_is_read_live_and_listed_again(
    lab, kube, proxy, service_account, watch_is
):
    account = service_account()
    account.grant("widgets.example.com", ["list", "watch"])
    account.grant("configmaps", ["get", "list"])
    if watch_is != "forbidden":
        core = json.loads(kube.request("GET", "/api/v1"))
        for resource in core["resources"]:
            resource["verbs"] = ["get", "list"]
        proxy.on(None, "^/api$").answer(200, text=kube.request("GET", "/api").decode())
        proxy.on(None, "^/api/v1$").answer(200, text=json.dumps(core))
    kube.create(config_map("a", {"value": "old"}, labels={"read": ""}))
    operator = lab.run(READER, kubeconfig=proxy.kubeconfig_for({"token": account.token}))
    lab.wait_for_records(woken_by="old")
    operator.wait_for_log("(Cannot watch configmaps|cannot be watched)", count=1)

    kube.patch("configmaps", "a", {"data": {"value": "new"}})
    kube.create(widget("a"))
    assert lab.wait_for_records(name="a")[0]["read"] == ["new", "new"]
    lab.wait_for_records(woken_by="new", timeout=60)
    assert bool(proxy.requests("watch", "configmaps")) == (watch_is == "forbidden")
