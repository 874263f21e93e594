import signal
import threading
import time

from support.fleet import DURATION, LEASES, NO_EXPIRY, SOURCE, identity, lease_object
from support.objects import gadget, widget

from reconciler.kube.leases import OPERATOR_LABEL, SHARDS_ANNOTATION
from reconciler.testing import eventually


def test_three_replicas_share_twelve_shards_through_a_join_a_kill_and_a_stop(fleet, lab, kube):
    names = [fleet.create_in_shard(shard, 12, f"s{shard}", seconds=0.05) for shard in range(12)]
    sizes = dict.fromkeys(names, 1)

    def edit_all():
        for name in names:
            sizes[name] += 1
            kube.patch("widgets", name, {"spec": {"size": sizes[name]}})

    def last_runs():
        ends = {(run["name"], run["size"]): run for run in lab.records(at="end")}
        return [ends[wanted]["replica"] for wanted in sizes.items()]

    def edit_until_shared(shares):
        since = time.monotonic()
        eventually(lambda: edit_all() or fleet.has_shares(shares))
        assert time.monotonic() - since < 2 * DURATION
        eventually(last_runs)

    a, b = (fleet.start(name, "--replica-shards", 12) for name in "ab")
    fleet.wait_for_shares({a: 6, b: 6})
    c = fleet.start("c", "--replica-shards", 12)
    identity(c)
    edit_until_shared({a: 4, b: 4, c: 4})
    edit_all()
    assert sorted(eventually(last_runs)) == list("aaaabbbbcccc")

    edit_all()
    b.kill()
    edit_until_shared({a: 6, c: 6})
    eventually(lambda: len(kube.list(LEASES)) == 12 + 2)  # The dead one's own Lease is removed.

    a.send_signal(signal.SIGTERM)
    edit_until_shared({c: 12})
    assert a.wait() == 0
    fleet.assert_order()


def test_shard_is_drained_before_it_is_released(fleet, lab, kube):
    first = fleet.start("first", "--replica-shards", 2)
    fleet.wait_for_shares({first: 2})
    # The shard with the older run is kept, since that run may never end.
    hung = fleet.create_in_shard(1, 2, "hung", gate="hung")
    lab.wait_for_records(at="gate", name=hung)
    slow = fleet.create_in_shard(0, 2, "slow", gate="slow")
    lab.wait_for_records(at="gate", name=slow)

    second = fleet.start("second", "--replica-shards", 2, **NO_EXPIRY)
    first.wait_for_log(
        f"Lease test is handed over once {kube.namespace}/{slow} has run", timeout=60
    )
    waiting = fleet.create_in_shard(0, 2, "waiting")
    fleet.wait_for_renewals(2)
    assert fleet.has_shares({first: 2})
    lab.gate("slow").open()
    lab.wait_for_records(replica="second", at="end", name=waiting)
    assert lab.records(replica="first", name=waiting) == []
    assert lab.records(replica="first", at="end", name=slow)
    assert fleet.holders() == {"test": identity(second), "test-shard-1": identity(first)}
    fleet.assert_order()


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


def test_shard_is_not_taken_back_while_its_release_is_under_way(fleet, kube, proxy):
    replica = fleet.start("only", "--replica-shards", 2, kubeconfig=proxy.kubeconfig, **NO_EXPIRY)
    fleet.wait_for_shares({replica: 2})
    replica.wait_for_log("Acquired Lease")
    releasing, go_on = threading.Event(), threading.Event()

    def delay_the_release(request):
        if not request.json()["spec"]["holderIdentity"]:
            releasing.set()
            go_on.wait(60)

    proxy.on("update", "leases").before(delay_the_release)
    kube.create(marked_lease("test-replica-brief", 2, "brief", leaseDurationSeconds=600))
    assert releasing.wait(30)
    acquisitions = replica.log.count("Acquired")
    kube.delete(LEASES, "test-replica-brief")
    looks = len(proxy.requests("list", "leases"))
    eventually(lambda: len(proxy.requests("list", "leases")) > looks + 3)
    assert replica.log.count("Acquired") == acquisitions
    go_on.set()
    replica.wait_for_log("(?s)Released Lease.*Acquired Lease")
    fleet.wait_for_shares({replica: 2})


def test_count_is_changed_only_when_all_replicas_have_stopped(fleet, lab, kube):
    kube.create(widget("a", {"size": 1}))
    running = fleet.start("old", "--replica-shards", 3)
    fleet.wait_for_shares({running: 3})
    for flag in ("--replica-shards 2", "--leader-elect"):
        refused = fleet.start("refused", *flag.split())
        assert refused.wait(timeout=60) == 1
        assert f"runs with --replica-shards 3, and this one with {flag}" in refused.log
        assert "stop all replicas" in refused.log
    assert lab.records(replica="refused") == []
    assert (len(kube.list(LEASES)), "Released" in running.log) == (3 + 1, False)

    running.kill()
    changed = fleet.start("new", "--replica-shards", 2)
    changed.wait_for_log("with --replica-shards 3. Waiting for it to expire", timeout=60)
    lab.wait_for_records(replica="new", at="end")
    fleet.wait_for_shares({changed: 2})
    eventually(lambda: len(kube.list(LEASES)) == 2 + 1)

    assert changed.stop() == 0
    fleet.leader("single")
    assert fleet.lease()["metadata"]["annotations"][SHARDS_ANNOTATION] == "1"


def test_new_count_waits_for_a_replica_that_started_under_the_old(fleet, lab, kube, proxy):
    kube.create(widget("a", {"size": 1}))
    kube.create(marked_lease("test", 3, ""))
    rival = marked_lease("test-replica-rival", 3, "rival", leaseDurationSeconds=600)
    recount = proxy.on("update", "leases/test$", times=1).before(lambda _: kube.create(rival))
    fleet.start("new", "--replica-shards", 2, kubeconfig=proxy.kubeconfig)
    recount.wait_for_hits(timeout=60)
    eventually(lambda: len(proxy.requests("list", "leases")) > 5)
    assert fleet.holders() == {"test": ""}
    kube.delete(LEASES, "test-replica-rival")
    lab.wait_for_records(at="end")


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


def marked_lease(name, shards, holder, **spec):
    lease = lease_object(name, holderIdentity=holder, **spec)
    lease["metadata"]["labels"] = {OPERATOR_LABEL: "test"}
    lease["metadata"]["annotations"] = {SHARDS_ANNOTATION: str(shards)}
    return lease
