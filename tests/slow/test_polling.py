"""A kind that cannot be watched. This waits for the next list, up to 25 s."""

import json

import pytest
from support.objects import config_map, widget

READER = """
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
    if watch_is == "forbidden":  # The other case has its next list tested on virtual time.
        lab.wait_for_records(woken_by="new", timeout=60)
    assert bool(proxy.requests("watch", "configmaps")) == (watch_is == "forbidden")
