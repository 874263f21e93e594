"""`--namespace-selector`, `set_namespaces` and `--cache-sync-timeout`."""

from support.objects import config_map, widget

from cluster.triggers.trigger_tools import new_namespace
from reconciler.testing import eventually

TENANTS = """
    from probe import record
    from reconciler import Operator, Watch

    app = Operator("test", namespaces=[])

    @app.aggregate(watches=[Watch("configmaps", namespace="HOME", fields="metadata.name=tenants")])
    def tenants(key, ctx):
        for settings in ctx.list("configmaps", namespace="HOME"):
            if settings["metadata"]["name"] == "tenants":
                ctx.set_namespaces(settings["data"]["names"].split())

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        record(key=ctx.key, size=obj["spec"].get("size"))
"""


def choose(kube, names):
    kube.apply(config_map("tenants", {"names": " ".join(names)}))


def test_slow_and_forbidden_namespaces_start_together_and_hold_up_no_other(
    lab, kube, proxy, namespace
):
    slow = [f"{namespace}-slow-{number}" for number in range(25)]
    forbidden = [f"{namespace}-forbidden-{number}" for number in range(5)]
    new_namespace(kube, "slow-0").create(widget("a"))
    new_namespace(kube, "forbidden-0").create(widget("a"))
    kube.create(widget("old"))
    choose(kube, [namespace])
    held = proxy.on("list", "-slow-").hold()
    refusal = proxy.on("list", "-forbidden-").answer(403)
    source = TENANTS.replace("HOME", namespace)
    operator = lab.run(
        source, "--cache-sync-timeout", "3s", kubeconfig=proxy.kubeconfig, scoped=False
    )
    lab.wait_for_records(key=f"{namespace}/old")

    choose(kube, [namespace, *slow, *forbidden])
    in_flight = held.wait_for_hits(25)
    assert len({seen.path for seen in in_flight}) == 25
    assert all(seen.status is None for seen in in_flight)
    kube.patch("widgets", "old", {"spec": {"size": 2}})
    lab.wait_for_records(key=f"{namespace}/old", size=2)
    operator.wait_for_log(r"Cannot watch widgets\S* in \S+-forbidden-")

    held.release()
    refusal.release()
    lab.wait_for_records(key=f"{slow[0]}/a")
    lab.wait_for_records(key=f"{forbidden[0]}/a")
    eventually(lambda: len(proxy.watches("widgets")) == 31)
    choose(kube, [namespace])
    eventually(lambda: len(proxy.watches("widgets")) == 1)
    assert len(proxy.requests("list", f"/{namespace}/widgets")) == 1
    assert len(lab.records(key=f"{namespace}/old")) == 2


def test_a_selector_follows_labels_and_leaving_is_not_deletion(lab, kube, proxy, namespace):
    source = """
        @app.events("widgets")
        def audit(event, ctx):
            record(type=event.type, name=event.object["metadata"]["name"])

        @app.aggregate(watches=["widgets"])
        def census(key, ctx):
            record(names=[one["metadata"]["name"] for one in ctx.list("widgets")])
    """
    first, second = new_namespace(kube, "a", tenant=namespace), new_namespace(kube, "b")
    first.create(widget("a"))
    second.create(widget("b"))
    lab.run(source, "--namespace-selector", f"tenant={namespace}", kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(names=["a"])
    kube.patch("namespaces", second.namespace, {"metadata": {"labels": {"tenant": namespace}}})
    lab.wait_for_records(names=["a", "b"])
    kube.patch("namespaces", first.namespace, {"metadata": {"labels": {"tenant": None}}})
    lab.wait_for_records(names=["b"])
    eventually(lambda: not proxy.watches(f"{first.namespace}/widgets"))
    second.delete("widgets", "b")
    lab.wait_for_records(type="DELETED")
    events = [(run["type"], run["name"]) for run in lab.records() if "type" in run]
    assert events == [("ADDED", "a"), ("ADDED", "b"), ("DELETED", "b")]


def test_namespaced_roles_are_enough_for_the_flag_and_for_set_namespaces(
    lab, kube, namespace, service_account
):
    account, tenant = service_account(), new_namespace(kube, "tenant")
    account.grant("configmaps", ["list", "watch"])
    account.grant("widgets.example.com", ["list", "watch"])
    account.grant("widgets.example.com", ["list", "watch"], namespace=tenant.namespace)
    kube.create(widget("a"))
    tenant.create(widget("b"))
    source = TENANTS.replace("HOME", namespace)
    operator = lab.run(source, "-n", namespace, kubeconfig=account.kubeconfig)
    lab.wait_for_records(key=f"{namespace}/a")
    choose(kube, [tenant.namespace])
    lab.wait_for_records(key=f"{tenant.namespace}/b")
    tenant.patch("widgets", "b", {"spec": {"size": 2}})
    lab.wait_for_records(size=2)
    assert "Cannot watch" not in operator.log


def test_a_slow_added_namespace_is_reported(lab, kube, proxy, namespace):
    proxy.on("list", "-slow").hold()
    source, flags = TENANTS.replace("HOME", namespace), ("--cache-sync-timeout", "3s")
    operator = lab.run(source, *flags, kubeconfig=proxy.kubeconfig, scoped=False)
    choose(kube, [f"{namespace}-slow"])
    operator.wait_for_log(r"Still listing widgets\S* in \S+-slow")
