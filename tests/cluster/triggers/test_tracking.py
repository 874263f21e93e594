"""`ctx.track`: drift of deployed objects wakes their key, and nothing else does."""

from itertools import pairwise

from support.objects import config_map, gadget, widget

from cluster.triggers.trigger_tools import (
    ONE_SLOT,
    create_all,
    deployment,
    new_namespace,
    runs_by_name,
)
from reconciler.testing import eventually

BUNDLES = """
    @app.reconcile("widgets")
    def bundles(obj, ctx):
        for manifest in obj["spec"].get("deploys", []):
            deployed = ctx.apply(manifest)
            ctx.track(deployed)
            if "then" in obj["spec"]:
                ctx.patch(deployed, obj["spec"]["then"])
        if "follows" in obj["spec"]:
            ctx.track(ctx.get("configmaps", obj["spec"]["follows"]))
        if "gate" in obj["spec"]:
            gate(obj["spec"]["gate"])
        record(name=obj["metadata"]["name"])
"""


def bundle(name, *manifests, **spec):
    return widget(name, {"deploys": manifests, **spec})


def test_status_updates_cause_no_run_and_drift_is_mended(lab, kube, proxy):
    kube.create(bundle("a", deployment("web"), config_map("web", {"a": "1"})))
    kube.create(bundle("sentinel", deployment("last")))
    lab.run(BUNDLES, *ONE_SLOT, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(2)
    proxy.watch("deployments")
    for number in range(1, 21):
        kube.patch_status("deployments", "web", {"replicas": number})
    kube.patch("deployments", "last", {"spec": {"replicas": 5}})
    lab.wait_for_records(2, name="sentinel")
    assert runs_by_name(lab)["a"] == 1

    kube.patch("deployments", "web", {"spec": {"replicas": 5}})
    lab.wait_for_records(2, name="a")
    assert kube.get("deployments", "web")["spec"]["replicas"] == 1
    kube.patch("configmaps", "web", {"data": {"a": "2"}})
    lab.wait_for_records(3, name="a")
    assert kube.get("configmaps", "web")["data"] == {"a": "1"}
    kube.delete("configmaps", "web")
    lab.wait_for_records(4, name="a")
    assert kube.get("configmaps", "web")["data"] == {"a": "1"}
    kube.delete("deployments", "last")
    lab.wait_for_records(3, name="sentinel")
    assert runs_by_name(lab)["a"] == 4

    # One watch of each kind served both keys and all their runs, and ends with its last user.
    assert len(proxy.requests("list", "deployments")) == 1
    kube.patch("widgets", "a", {"spec": {"deploys": []}})
    eventually(lambda: not proxy.watches("configmaps"))
    proxy.watch("deployments")
    kube.delete("widgets", "sentinel")
    eventually(lambda: not proxy.watches("deployments"))


def test_a_change_before_the_watch_exists_is_noticed_and_an_own_write_is_no_drift(lab, kube):
    kube.create(config_map("followed", {"a": "1"}))
    kube.create(widget("a", {"follows": "followed", "gate": "gate"}))
    lab.run(BUNDLES, *ONE_SLOT)
    lab.gate().wait_for_arrivals()
    kube.delete("configmaps", "followed")
    kube.create(config_map("followed", {"a": "1"}))
    lab.gate().open()
    lab.wait_for_records(2, name="a")

    kube.create(bundle("b", config_map("b"), then={"data": {"after": "track"}}))
    lab.wait_for_records(name="b")
    kube.patch("configmaps", "followed", {"data": {"a": "2"}})
    lab.wait_for_records(3, name="a")
    assert runs_by_name(lab)["b"] == 1


def test_a_failing_or_expiring_tracked_watch_backs_off_and_wakes_nothing(lab, kube, proxy):
    faults = [
        proxy.on("watch", "configmaps").stream_error(410),
        proxy.on("list", "gadgets").answer(500),
    ]
    kube.create(bundle("a", config_map("a", {"a": "1"}), gadget("a", {"size": 1})))
    operator = lab.run(BUNDLES, kubeconfig=proxy.kubeconfig)
    for fault in faults:
        times = [hit.time for hit in fault.wait_for_hits(5)]
        gaps = [later - earlier for earlier, later in pairwise(times)]
        assert all(gap >= 0.125 * 2**number for number, gap in enumerate(gaps))
    operator.wait_for_log("Cannot watch gadgets")
    assert len(lab.records()) == 1
    kube.patch("gadgets", "a", {"spec": {"size": 2}})
    for fault in faults:
        fault.release()
    eventually(lambda: kube.get("gadgets", "a")["spec"]["size"] == 1)


def test_settled_bundles_cost_no_runs_even_across_a_relist(lab, kube, proxy):
    create_all(kube, [config_map(f"c{n}") for n in range(20)] + [config_map("last")])
    create_all(kube, [widget(f"b{n}", {"follows": f"c{n % 20}"}) for n in range(100)])
    kube.create(widget("sentinel", {"follows": "last"}))
    lab.run(BUNDLES, *ONE_SLOT, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(101)
    proxy.watch("configmaps").inject_error(410)
    eventually(lambda: len(proxy.requests("list", "configmaps")) == 2)
    proxy.watch("configmaps")
    kube.patch("configmaps", "c0", {"metadata": {"labels": {"no": "drift"}}})
    kube.patch("configmaps", "last", {"data": {"a": "1"}})
    lab.wait_for_records(2, name="sentinel")
    assert len(lab.records()) == 102


def test_a_removed_namespace_frees_what_its_keys_tracked(lab, kube, proxy, namespace):
    tenant = new_namespace(kube, "tenant", tenant=namespace)
    tenant.create(bundle("a", config_map("a")))
    flags = ("--namespace-selector", f"tenant={namespace}", "--resync-period", "1h")
    lab.run(BUNDLES, *flags, kubeconfig=proxy.kubeconfig)
    proxy.watch("configmaps")
    kube.patch("namespaces", tenant.namespace, {"metadata": {"labels": {"tenant": None}}})
    eventually(lambda: not proxy.watches(tenant.namespace), timeout=20)
