"""Replicas that connect only to their own members."""

import json

from support.command import run_command

from harness.benchmark.member_replay import replayed_members
from reconciler.core.scheduling.placement import ReplicaShards
from reconciler.kube.leases import recorded_count
from reconciler.testing import eventually

SOURCE = """
    import os
    from reconciler import Clusters

    members = Clusters("members", labels="fleet=true", namespace="{namespace}")

    @app.reconcile("configmaps", clusters=members, group="metadata.name")
    def each(obj, ctx):
        record(cluster=ctx.cluster, replica=os.environ["REPLICA"])
"""


def test_the_shard_of_a_cluster_is_a_stored_format():
    shards = ReplicaShards(12, by_cluster=True)
    assert [shards.shard_of(key) for key in ("east:a/b", "east:c", "west:a/b")] == [5, 5, 2]
    assert recorded_count(12, by_namespace=False, by_cluster=True) == 2012


def test_three_replicas_each_connect_to_about_a_third(fleet, lab, kube, control_plane, tmp_path):
    def connected(replica):
        status = run_command("status", "--json", f"--control={replica}", cwd=lab.directory).stdout
        return {it["name"] for it in json.loads(status or "{}")["members"] if it["watches"]}

    def shares():
        found = [connected(replica) for replica in "abc"]
        assert sum(map(len, found)) == len(set().union(*found)) == len(names)
        assert all(5 <= len(share) <= 16 for share in found), found
        return found

    names, source = {f"m{number}" for number in range(30)}, SOURCE.format(namespace=kube.namespace)
    with replayed_members(control_plane) as server:
        for name in names:
            server.add(kube, name, tmp_path)
        flags = ["--replica-shards=12", "--shard-by=cluster"]
        replicas = [
            fleet.start(it, *flags, f"--control={lab.directory / it}", source=source)
            for it in "abc"
        ]
        first = eventually(shares, timeout=60)[0]
        assert replicas[0].stop() == 0
        eventually(lambda: connected("b") | connected("c") == names)
        eventually(lambda: first <= {it["cluster"] for it in lab.records() if it["replica"] != "a"})
