"""A Lease is the default, and two installations do not share one without a word."""

from support.fleet import SOURCE
from support.objects import widget

BY_DEFAULT = {"RECONCILER_LEADER_ELECT": ""}  # The fixture would turn it off.
QUICK = (
    *("--leader-elect-lease-duration=1", "--leader-elect-renew-deadline=0.9"),
    "--leader-elect-retry-period=0.2",
)


def test_of_two_plain_copies_only_one_runs_a_key(lab, kube):
    place = f"--leader-elect-resource-namespace={kube.namespace}"
    first = lab.run(SOURCE, place, env=BY_DEFAULT | {"REPLICA": "a"})
    first.wait_for_log("Acquired Lease test")
    lab.run(SOURCE, place, env=BY_DEFAULT | {"REPLICA": "b"}).wait_for_log("Standing by")
    kube.create(widget("w", {"size": 1}))
    lab.wait_for_records(at="end")
    assert first.stop() == 0
    assert [run["replica"] for run in lab.wait_for_records(2, at="end")] == ["a", "b"]


def test_without_the_right_to_its_lease_it_exits_with_both_cures(lab, service_account):
    account = service_account()
    account.grant("widgets.example.com", ["list", "watch"])
    operator = lab.run(SOURCE, kubeconfig=account.kubeconfig, env=BY_DEFAULT | {"REPLICA": "a"})
    assert operator.wait() == 1
    assert "`reconciler manifests` grants. Or pass --no-leader-elect" in operator.log


def test_another_installation_exits_unless_it_has_a_lease_of_its_own_or_is_a_successor(fleet, kube):
    first = fleet.leader("first")
    second = fleet.start("second", "--leader-elect", "-n", "other", *QUICK)
    fleet.leader("third", "-n", "other", "--leader-elect-resource-name=test-other")
    successor = fleet.standby("successor", "-n", f"{kube.namespace},other")
    assert second.wait() == 1
    assert "while this replica is for the namespaces other. Give each" in second.log
    assert first.stop() == 0
    successor.wait_for_log("Acquired Lease test")
