"""The operator at the hub, and ways to look at what it did."""

HEAD = """
    import os
    from reconciler import Clusters, Watch

    members = Clusters("members", labels="fleet=true", namespace=os.environ["HUB"])

    def config(name, data=None, **metadata):
        head = {"apiVersion": "v1", "kind": "ConfigMap"}
        return head | {"metadata": {"name": name, **metadata}, "data": data}
"""
SPREAD = """
    @app.reconcile("widgets", owns=[Watch("configmaps", clusters=members)], ready="Ready")
    def spread(obj, ctx):
        for member in ctx.clusters(members, labels=obj["spec"].get("text", "")):
            member.apply(config(obj["metadata"]["name"], {"size": str(obj["spec"]["size"])}))
        ctx.prune()
"""
ASYNC_SPREAD = (
    SPREAD.replace("def spread", "async def spread")
    .replace("in ctx.clusters", "in await ctx.clusters")
    .replace("member.apply", "await member.apply")
    .replace("ctx.prune", "await ctx.prune")
)


def sizes(member):
    return {one["metadata"]["name"]: one["data"]["size"] for one in member.list("configmaps")}


def ready_of(kube, name="w", kind="widgets"):
    [ready] = [it for it in kube.get(kind, name)["status"]["conditions"] if it["type"] == "Ready"]
    return ready


def edit(kube, **spec):
    kube.patch("widgets", "w", {"spec": spec})
