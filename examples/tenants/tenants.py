"""Watch only the namespaces that Tenants list, and label the ConfigMaps there with their tenant.

    reconciler run examples/tenants/tenants.py --local --apply examples/tenants/manifests

In another terminal, with the kubectl that this prints:

    kubectl patch tenant acme --type=merge -p '{"spec":{"namespaces":["acme-dev","acme-prod"]}}'
    kubectl get configmaps --all-namespaces -L example.org/tenant

The ConfigMap in acme-prod now has the label too. A namespace that leaves keeps its labels.
"""

from collections.abc import Iterator
from typing import Any

from reconciler import Context, Operator, Watch

TENANTS = "tenants.example.org"
LABEL = "example.org/tenant"

# No namespace at first. Tenants are cluster-scoped, so they are watched all the same.
app = Operator("tenants", namespaces=[])
app.permit("configmaps", ["patch"])


@app.aggregate([Watch(TENANTS, on="generation")])
def scope(key: str, ctx: Context) -> None:
    names = sorted({name for tenant in ctx.list(TENANTS) for name in tenant["spec"]["namespaces"]})
    ctx.set_namespaces(names)
    ctx.log.info("Tenant namespaces: %s", ", ".join(names) or "none")


def config_maps_of(tenant: dict[str, Any], ctx: Context) -> Iterator[str]:
    """The keys to wake when a namespace passes from one tenant to another."""
    for namespace in tenant["spec"]["namespaces"]:
        for config_map in ctx.list("configmaps", namespace):
            yield f"{namespace}/{config_map['metadata']['name']}"


@app.reconcile(
    "configmaps",
    on=["metadata.labels"],
    watches=[Watch(TENANTS, on="generation", to=config_maps_of)],
)
def label(config_map: dict[str, Any], ctx: Context) -> None:
    metadata = config_map["metadata"]
    tenants = ctx.list(TENANTS, where={"spec.namespaces[]": metadata["namespace"]})
    if not tenants:  # The namespace is on its way out.
        return
    tenant = tenants[0]["metadata"]["name"]  # Of several, the first by name.
    if metadata.get("labels", {}).get(LABEL) != tenant:
        ctx.patch(config_map, {"metadata": {"labels": {LABEL: tenant}}})
        ctx.log.info("Labelled for %s", tenant)
