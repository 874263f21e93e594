"""A key reads its own writes and is not woken by them, however far the watches lag."""

from support.objects import widget

from cluster.triggers.trigger_tools import ONE_SLOT, runs_by_name

WRITER = """
    import time

    @app.reconcile("widgets", owns=["configmaps"])
    def widgets(obj, ctx):
        name, spec = obj["metadata"]["name"], obj["spec"]
        if "gate" in spec:
            gate(spec["gate"])
        child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        stamp = spec.get("stamp") or str(time.time_ns())
        ctx.apply({**child, "data": {"stamp": stamp}})
        ctx.set_status({"stamp": stamp})
        ctx.flush_status()
        record(name=name, stamp=stamp, read=obj.get("status"), labels=obj["metadata"].get("labels"))
"""


def settle(lab, kube):
    """Returns once both watches have delivered all that happened before."""
    kube.create(widget("sentinel"))
    lab.wait_for_records(name="sentinel")
    kube.patch("configmaps", "sentinel", {"data": {"stamp": "foreign"}})
    lab.wait_for_records(2, name="sentinel")


def test_behind_a_lagging_watch_one_child_is_made_and_no_status_goes_back(lab, kube, proxy):
    source = """
        from reconciler import Requeue

        @app.reconcile("widgets", owns=["configmaps"])
        def widgets(obj, ctx):
            if not ctx.children("configmaps"):
                metadata = {"generateName": "child-", "labels": {"made": "here"}}
                ctx.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
            count = obj.get("status", {}).get("count", 0)
            record(count=count, listed=len(ctx.list("configmaps", labels="made=here")))
            if count < 60:
                ctx.set_status({"count": count + 1})
                return Requeue()
    """
    proxy.on("watch").lag(0.5)
    lab.run(source, "--workers", 2, kubeconfig=proxy.kubeconfig)
    kube.create(widget("a"))
    lab.wait_for_records(count=60)
    assert [(run["count"], run["listed"]) for run in lab.records()] == [(n, 1) for n in range(61)]
    assert len(kube.list("configmaps", labels="made=here")) == 1
    assert len(proxy.requests("list", "configmaps")) == 1


def test_a_fresh_timestamp_wakes_nothing_whether_its_echo_is_early_or_late(lab, kube, proxy):
    lab.run(WRITER, *ONE_SLOT, kubeconfig=proxy.kubeconfig)
    kube.create(widget("early"))
    lab.wait_for_records(name="early")
    for kind in ("widgets", "configmaps"):
        proxy.watch(kind).lag(0.5)
    kube.create(widget("late"))
    (first,) = lab.wait_for_records(name="late")
    kube.patch("widgets", "late", {"metadata": {"labels": {"by": "another"}}})
    settle(lab, kube)
    assert runs_by_name(lab) == {"early": 1, "late": 2, "sentinel": 2}
    second = lab.records(name="late")[1]
    assert (second["read"], second["labels"]) == ({"stamp": first["stamp"]}, {"by": "another"})


def test_a_write_that_changes_nothing_does_not_hide_a_foreign_change(lab, kube, proxy):
    gate = lab.gate()
    gate.open()
    kube.create(widget("a", {"stamp": "same", "gate": "gate"}))
    lab.run(WRITER, *ONE_SLOT, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(name="a")
    gate.close()
    watch = proxy.watch("configmaps")
    watch.stall()
    kube.patch("widgets", "a", {"spec": {"size": 2}})
    gate.wait_for_arrivals(2)
    foreign = kube.patch("configmaps", "a", {"data": {"extra": "foreign"}})
    gate.open()
    lab.wait_for_records(2, name="a")
    assert kube.get("configmaps", "a") == foreign
    watch.resume()
    settle(lab, kube)
    assert runs_by_name(lab)["a"] == 3
