"""A standby whose watch lags catches up before it runs anything."""

from support.fleet import NO_EXPIRY
from support.objects import widget

from reconciler.testing import eventually


def test_takeover_behind_a_lagging_watch_sees_nothing_older(fleet, lab, kube, proxy):
    for name in ("edited", "deleted"):
        kube.create(widget(name, {"size": 1}))
    leader = fleet.leader("first", **NO_EXPIRY)
    stall = proxy.on("watch", "widgets").stall()
    fleet.standby("second", kubeconfig=proxy.kubeconfig, **NO_EXPIRY)
    kube.delete("widgets", "deleted")
    for size in (2, 3):
        kube.patch("widgets", "edited", {"spec": {"size": size}})
        lab.wait_for_records(at="end", size=size)

    assert leader.stop() == 0
    lab.wait_for_records(replica="second", at="end")
    stall.release()
    kube.create(widget("last", {"size": 1}))
    lab.wait_for_records(at="end", name="last")
    runs = lab.records(replica="second", at="start")
    assert {(run["name"], run["size"]) for run in runs} == {("edited", 3), ("last", 1)}


def test_takeover_behind_a_lagging_watch_revives_no_deleted_object(fleet, lab, kube, proxy):
    leader = fleet.leader("first", **NO_EXPIRY)
    stall = proxy.on("watch", "widgets").stall()
    standby = fleet.standby("second", kubeconfig=proxy.kubeconfig, **NO_EXPIRY)
    watch = proxy.watch("widgets")
    created = kube.create(widget("brief", {"size": 1}))
    kube.patch("widgets", "brief", {"spec": {"size": 2}})
    lab.wait_for_records(at="end", size=2)
    kube.delete("widgets", "brief")

    # Its cache now equals the cluster, yet its watch has the object's whole life ahead.
    assert leader.stop() == 0
    standby.wait_for_log("Acquired Lease")
    watch.inject({"type": "ADDED", "object": created})
    eventually(lambda: watch.closed or lab.records(replica="second"))
    stall.release()
    kube.create(widget("last", {"size": 1}))
    lab.wait_for_records(at="end", name="last")
    assert {run["name"] for run in lab.records(replica="second")} == {"last"}
