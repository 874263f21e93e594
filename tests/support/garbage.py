"""Waiting for the garbage collector, which orphans or awaits only the children that it has seen."""

from reconciler.testing import eventually


def wait_for_the_collector(kube, child):
    """It sees the objects of a kind in order. Once it has deleted a later one, it knows `child`."""
    dangling = [{"apiVersion": "v1", "kind": "Secret", "name": "none", "uid": "none"}]
    metadata = {"generateName": "sentinel-", "ownerReferences": dangling}
    kind = child["kind"]
    sentinel = kube.create({"apiVersion": child["apiVersion"], "kind": kind, "metadata": metadata})
    selector = f"metadata.name={sentinel['metadata']['name']}"
    eventually(lambda: not kube.list(kind, fields=selector), timeout=60)
