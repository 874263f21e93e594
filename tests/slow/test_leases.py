"""Replicas, where a test must outlast a Lease or its renew deadline."""

import signal
import time

from support.fleet import DURATION, LEASES, PERIOD, SOURCE, identity
from support.objects import gadget

from reconciler.testing import eventually


def test_renewals_go_on_while_writes_use_up_the_request_budget(fleet, lab, kube):
    source = (
        SOURCE
        + """
    @app.reconcile("gadgets")
    def gadgets(obj, ctx):
        record(at="writing")
        for number in range(1000):
            ctx.patch(obj, {"spec": {"number": number}})
    """
    )
    for number in range(4):
        kube.create(gadget(f"g{number}"))
    flags = ("--kube-api-qps", 0.1, "--kube-api-burst", 1)  # One request outlasts the deadline.
    since = time.monotonic()
    leader = fleet.leader("only", *flags, source=source)
    lab.wait_for_records(4, at="writing")
    fleet.wait_for_renewals(int(DURATION / PERIOD))
    writes = sum(one["metadata"]["generation"] - 1 for one in kube.list("gadgets"))
    assert 0 < writes <= 1 + 0.1 * (time.monotonic() - since)
    assert "workers are killed" not in leader.log
    assert len(lab.records(at="writing")) == 4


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
