import signal
import time

import pytest
from support.fleet import DEADLINE, DURATION, LEASES, NO_EXPIRY, SOURCE, identity
from support.objects import widget
from support.processes import is_gone, worker_pids

from reconciler.testing import eventually

HANGING_TEARDOWN = """
    @app.lifespan
    def lifespan():
        yield
        record(replica=REPLICA, at="teardown", name="lifespan", size=0, began=0)
        time.sleep(600)
"""


def alive_at_takeover(proxy, pids):
    """Filled as the standby behind this proxy sends its first write to the Lease."""
    found = []
    proxy.on("update", "leases", times=1).before(
        lambda request: found.append([pid for pid in pids if not is_gone(pid)])
    )
    return found


@pytest.mark.parametrize("stopping", [False, True], ids=["running", "stopping"])
def test_workers_are_gone_before_the_standby_takes_an_unrenewed_lease(
    fleet, lab, kube, make_proxy, stopping
):
    first, second = make_proxy(), make_proxy()
    source = SOURCE + HANGING_TEARDOWN
    kube.create(widget("a", {"size": 1, "gate": "gate"}))
    flags = ("--workers", 2, "--shutdown-timeout", "10m")
    leader = fleet.leader("first", *flags, source=source, kubeconfig=first.kubeconfig)
    fleet.standby("second", kubeconfig=second.kubeconfig)
    lab.wait_for_records(at="gate")
    workers = worker_pids(leader)
    alive = alive_at_takeover(second, workers)
    if stopping:  # One worker hangs in its handler, and the other in its teardown.
        leader.send_signal(signal.SIGTERM)
        lab.wait_for_records(at="teardown")
    first.on(None, "leases").hold()

    lab.wait_for_records(replica="second", at="start")
    assert (len(workers), alive) == (2, [[]])
    leader.wait_for_log(f"not renewed within {DEADLINE} s. The workers are killed")
    fleet.assert_order()
    if stopping:
        leader.wait()
    else:
        assert leader.running


def test_frozen_leader_is_fenced_and_stands_by_when_it_thaws(fleet, lab, kube, proxy):
    kube.create(widget("a", {"size": 1, "gate": "gate"}))
    leader = fleet.leader("first")
    standby = fleet.standby("second", kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(at="gate")
    alive = alive_at_takeover(proxy, worker_pids(leader))

    leader.send_signal(signal.SIGSTOP)
    lab.wait_for_records(replica="second", at="start")
    assert alive == [[]]
    lab.gate().open()
    kube.patch("widgets", "a", {"spec": {"size": 2}})
    kube.create(widget("b", {"size": 1}))

    leader.send_signal(signal.SIGCONT)
    leader.wait_for_log("(?s)The workers are killed.*Standing by")
    eventually(lambda: worker_pids(leader))
    lab.wait_for_records(replica="second", at="end", name="b")
    fleet.wait_for_renewals(2)
    assert fleet.holders() == {"test": identity(standby)}
    assert len(lab.records(replica="first", at="start")) == 1

    assert standby.stop() == 0
    again = lab.wait_for_records(replica="first", at="start", size=2)
    assert again[0]["attempt"] == 1  # Its key is not blamed for the kill.
    assert "with 1 runs in it" not in leader.log
    fleet.assert_order()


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


def test_lease_deleted_under_its_holder_is_waited_out(fleet, lab, kube, proxy):
    kube.create(widget("a", {"size": 1, "gate": "gate"}))
    leader = fleet.leader("first")
    fleet.standby("second", kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(at="gate")
    blind = proxy.on("get", "leases").answer(503)
    fleet.wait_for_renewals(8)

    leader.send_signal(signal.SIGSTOP)
    deleted_at = time.monotonic()
    kube.delete(LEASES, "test")
    blind.release()
    lab.wait_for_records(replica="second", at="start")
    assert proxy.requests("create", "leases")[0].time > deleted_at + DURATION
    fleet.assert_order()


def test_a_renewal_that_is_slow_but_in_time_keeps_the_lease(fleet, proxy):
    leader = fleet.leader("first", kubeconfig=proxy.kubeconfig)
    fleet.wait_for_renewals(1)
    # The first is answered after more than half of the deadline, and none before it.
    slow = proxy.on("update", "leases", times=1).queue(DEADLINE * 0.6)
    [first] = slow.wait_for_hits()
    hung = proxy.on("update", "leases").hold()
    eventually(lambda: first.status == 200)
    hung.release()
    fleet.wait_for_renewals(2)
    assert "Cannot renew" not in leader.log and "not renewed" not in leader.log
