"""A leader's workers are dead before its Lease expires, even if only the watchdog can kill them."""

import signal

import pytest
from support.fleet import DEADLINE, SOURCE, identity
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
    assert "because the dispatcher's loop was held up for" in leader.log
    assert "Cannot renew" not in leader.log
    eventually(lambda: worker_pids(leader))
    lab.wait_for_records(replica="second", at="end", name="b")
    fleet.wait_for_renewals(2)
    assert fleet.holders() == {"test": identity(standby)}
    assert len(lab.records(replica="first", at="start")) == 1

    assert standby.stop() == 0
    again = lab.wait_for_records(replica="first", at="start", size=2)
    assert again[0]["attempt"] == 1  # Its key is not blamed for the kill.
    assert "with 1 run in it" not in leader.log
    fleet.assert_order()
