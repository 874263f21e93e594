"""`--replica-shards` in real processes. tests/unit/dispatcher/replicas holds its timing."""

import signal

from support.fleet import LEASES, NO_EXPIRY, SOURCE, identity, lease_object, marked_lease
from support.objects import gadget


def test_stop_hands_over_idle_shards_while_a_run_goes_on(fleet, lab):
    first, second = (fleet.start(name, "--replica-shards", 4, **NO_EXPIRY) for name in "ab")
    fleet.wait_for_shares({first: 2, second: 2})
    held = next(name for name, holder in fleet.holders().items() if holder == identity(first))
    fleet.create_in_shard(int(held.partition("-shard-")[2] or 0), 4, "slow", gate="gate")
    lab.wait_for_records(replica="a", at="gate")

    first.send_signal(signal.SIGTERM)
    fleet.wait_for_shares({first: 1, second: 3})
    assert fleet.holders()[held] == identity(first)
    lab.gate().open()
    assert first.wait() == 0
    lab.wait_for_records(replica="b", at="end")
    fleet.assert_order()


def test_shards_need_only_the_verbs_that_are_named_and_find_unlabelled_leases(
    fleet, kube, service_account
):
    kube.create(lease_object("test-shard-1"))
    account = service_account()
    account.grant("widgets.example.com", ["list", "watch"])
    replica = fleet.start("only", "--replica-shards", 2, kubeconfig=account.kubeconfig)
    verbs = replica.wait_for_log("--replica-shards 2 needs (.*) on them", timeout=60)[1].split(", ")
    assert verbs == ["get", "list", "create", "update", "delete"]
    account.grant(LEASES, verbs)
    fleet.wait_for_shares({replica: 2})
    assert replica.stop() == 0
    assert [lease["spec"]["holderIdentity"] for lease in kube.list(LEASES)] == ["", ""]


def test_set_namespaces_and_enqueue_of_a_foreign_key_raise(fleet, lab, kube):
    source = (
        SOURCE
        + """
    @app.reconcile("gadgets")
    def asks(obj, ctx):
        calls = {
            "own": lambda: ctx.enqueue("widgets", obj["spec"]["own"]),
            "foreign": lambda: ctx.enqueue("widgets", obj["spec"]["foreign"]),
            "namespaces": lambda: ctx.set_namespaces(["other"]),
        }
        for name, call in calls.items():
            try:
                record(call=name, error=call())
            except ValueError as error:
                record(call=name, error=str(error))
    """
    )
    kube.create(marked_lease("test", 2, ""))
    kube.create(marked_lease("test-shard-1", 2, "other", leaseDurationSeconds=600))
    own, foreign = (fleet.create_in_shard(shard, 2, f"s{shard}") for shard in (0, 1))
    fleet.start("only", "--replica-shards", 2, source=source)
    lab.wait_for_records(at="end", name=own, timeout=60)
    keys = {"own": f"{kube.namespace}/{own}", "foreign": f"{kube.namespace}/{foreign}"}
    kube.create(gadget(fleet.name_in_shard(0, 2, "asks"), keys))

    assert "Use --namespace-selector" in lab.wait_for_records(call="namespaces")[0]["error"]
    assert "belongs to another replica" in lab.records(call="foreign")[0]["error"]
    lab.wait_for_records(2, at="end", name=own)
    assert lab.records(name=foreign) == []
