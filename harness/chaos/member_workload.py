"""The operator of the chaos test with members. Each source names the members that get its copy."""

from typing import Any

from reconciler import Clusters, Context, Operator, Watch

app = Operator("chaos")
members = Clusters("members", labels="fleet=true")


@app.reconcile("configmaps", labels="source", owns=[Watch("configmaps", clusters=members)])
def spread(source: dict[str, Any], ctx: Context) -> None:
    metadata, data = {"name": source["metadata"]["name"]}, source["data"]
    copy = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
    for member in ctx.clusters(members):
        # Half of the keys skip a member that is down, and half fail on it.
        if member.name in data["members"].split() and (member.reachable or data["insists"]):
            member.apply(copy)
    ctx.prune()
