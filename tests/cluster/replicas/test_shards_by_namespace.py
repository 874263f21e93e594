"""Replicas that watch only their own namespaces."""

import json
from collections import Counter

from support.command import run_command
from support.fleet import SOURCE
from support.objects import widget

from reconciler.testing import eventually

BY_NAMESPACE = ["--replica-shards=4", "--shard-by=namespace"]


def test_each_caches_its_share_and_a_shard_takes_its_watches_along(fleet, lab, kube):
    names = [f"{kube.namespace}-{number}" for number in range(12)]

    def create(name):
        kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        kube.in_namespace(name).create(widget(name, {"size": 1}, labels={"test": kube.namespace}))

    def watched(replica):
        status = run_command("status", "--json", f"--control={replica}", cwd=lab.directory).stdout
        watches = json.loads(status or "{}")["watches"]
        return {one["namespace"] for one in watches if one["objects"]} & set(names)

    for name in names[:-1]:
        create(name)
    # It watches all namespaces, where earlier tests may have left widgets.
    source = SOURCE.replace('"widgets"', f'"widgets.example.com", labels="test={kube.namespace}"')
    options = {"source": source, "scoped": False, "rbac": True}
    first, _ = (
        fleet.start(one, *BY_NAMESPACE, f"--control={lab.directory / one}", **options)
        for one in "ab"
    )
    eventually(lambda: list(Counter(fleet.holders().values()).values()) == [2, 2])
    create(names[-1])
    lab.wait_for_records(at="end", name=names[-1])
    eventually(lambda: watched("a") ^ watched("b") == set(names))

    by_key = fleet.start("c", "--replica-shards=4")
    assert by_key.wait() == 1 and "runs with --replica-shards 4 --shard-by namespace" in by_key.log
    assert first.stop() == 0
    eventually(lambda: watched("b") == set(names))
    for name in names:
        kube.patch("widgets", name, {"spec": {"size": 2}}, namespace=name)
        lab.wait_for_records(at="end", name=name, size=2, replica="b")
        kube.delete("namespaces", name)


def test_groups_need_shards_by_namespace(fleet):
    source = """
        app.reconcile("widgets", name="a", group="spec.db")(lambda obj, ctx: None)
    """
    refused = fleet.start("a", "--replica-shards=2", source=source)
    assert refused.wait() == 1 and "Add --shard-by namespace" in refused.log
