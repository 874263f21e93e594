"""`--leader-elect` in real processes. tests/unit/dispatcher/replicas holds its timing."""

import re
import signal
import time

from support.fleet import DURATION, LEASES, NO_EXPIRY, identity, lease_object
from support.objects import widget

MICRO_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z"


def test_standby_is_warm_and_idle_and_a_clean_stop_hands_over_at_once(fleet, lab, kube, proxy):
    kube.create(widget("a", {"size": 1}))
    leader = fleet.leader("first", **NO_EXPIRY)
    standby = fleet.standby("second", kubeconfig=proxy.kubeconfig, **NO_EXPIRY)
    assert "started, with 1 object cached" in standby.log
    proxy.watch("widgets")
    kube.patch("widgets", "a", {"spec": {"size": 2, "gate": "gate"}})
    lab.wait_for_records(at="gate", size=2)

    leader.send_signal(signal.SIGTERM)
    leader.wait_for_log("Stopping")
    fleet.wait_for_renewals(2)
    assert fleet.holders() == {"test": identity(leader)}
    assert lab.records(replica="second") == []

    lab.gate().open()
    assert leader.wait() == 0
    lab.wait_for_records(replica="second", at="end", size=2)
    fleet.assert_order()
    whole_lists = [
        request
        for request in proxy.requests("list", "widgets")
        if "PartialObjectMetadata" not in request.headers["accept"]
    ]
    assert len(whole_lists) == 1


def test_lease_is_shared_with_a_client_go_holder(fleet, lab, kube, proxy):
    kube.create(widget("a", {"size": 1}))
    # Its clock is years behind, and its duration is not ours.
    old = "2001-01-01T00:00:00.000000Z"
    spec = {"holderIdentity": "go", "acquireTime": old, "renewTime": old, "leaseTransitions": 7}
    theirs = lease_object("test", leaseDurationSeconds=600, **spec)
    theirs["metadata"]["labels"] = {"theirs": "kept"}
    kube.create(theirs)
    replica = fleet.standby("ours", kubeconfig=proxy.kubeconfig)
    assert (fleet.holders(), lab.records()) == ({"test": "go"}, [])

    last_renewal = time.monotonic()
    kube.patch(LEASES, "test", {"spec": {"leaseDurationSeconds": 2}})
    lab.wait_for_records(at="end")
    takeover = proxy.requests("update", "leases")[0]
    assert takeover.time > last_renewal + 2
    assert takeover.json()["metadata"]["resourceVersion"]
    sent = takeover.json()["spec"]
    assert re.fullmatch(MICRO_TIME, sent["acquireTime"])
    assert sent == {
        "holderIdentity": identity(replica),
        "leaseDurationSeconds": DURATION,
        "acquireTime": sent["renewTime"],
        "renewTime": sent["acquireTime"],
        "leaseTransitions": 8,
    }
    fleet.wait_for_renewals(1)
    renewed = fleet.lease()
    assert renewed["spec"] == sent | {"renewTime": renewed["spec"]["renewTime"]}
    assert renewed["metadata"]["labels"]["theirs"] == "kept"

    assert replica.stop() == 0
    released = fleet.lease()["spec"]
    assert not released.get("holderIdentity")
    assert (released["leaseDurationSeconds"], released["leaseTransitions"]) == (1, 8)


def test_leader_restores_a_deleted_lease(fleet, lab, kube):
    kube.create(widget("a", {"size": 1, "gate": "gate"}))
    leader = fleet.leader("only", **NO_EXPIRY)
    lab.wait_for_records(at="gate")
    kube.delete(LEASES, "test")
    fleet.wait_for_renewals(1)
    assert fleet.holders() == {"test": identity(leader)}
    assert len(lab.records(at="start")) == 1


def test_403_on_leases_is_reported_with_its_cure(fleet, lab, kube, service_account):
    account = service_account()
    account.grant("widgets.example.com", ["list", "watch"])
    kube.create(widget("a", {"size": 1}))
    replica = fleet.start("only", "--leader-elect", kubeconfig=account.kubeconfig)
    line = replica.wait_for_log(f"Cannot use the Leases in {kube.namespace}.*", timeout=60)[0]
    assert 'Grant "get" on "leases.coordination.k8s.io"' in line
    verbs = re.search("--leader-elect needs (.*) on them", line)[1].split(", ")
    assert verbs == ["get", "list", "create", "update"]
    assert lab.records() == []
    account.grant(LEASES, verbs)
    lab.wait_for_records(at="end")
    assert replica.stop() == 0
    assert not fleet.holders()["test"]


def test_missing_lease_namespace_is_reported_with_its_cure(fleet, namespace):
    flag = "--leader-elect-resource-namespace"
    replica = fleet.start("only", "--leader-elect", flag, f"{namespace}-absent")
    replica.wait_for_log(f"not found.* Create it, or name another with {flag}", timeout=60)
    assert replica.stop() == 0
