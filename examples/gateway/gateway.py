"""Gather all Routes, and the Services behind them, into one routing table.

    reconciler run examples/gateway/gateway.py --local --apply examples/gateway/manifests

In another terminal, with the kubectl that this prints:

    kubectl create service clusterip blog --tcp=80
    kubectl get configmap routing-table -o yaml

The Route `blog` was waiting for that Service, and is now in the table.
"""

import json

from reconciler import OWN_NAMESPACE, Context, Operator, Watch

TABLE = "routing-table"

app = Operator("gateway")
app.permit("configmaps", ["create", "patch"], namespace=OWN_NAMESPACE)


@app.aggregate(
    [
        Watch("routes.example.org", on="generation"),
        Watch("services", on=["spec.ports"]),
        # The output too, so that an edit of it is undone. Our own writes wake nothing.
        Watch("configmaps", namespace=OWN_NAMESPACE, fields=f"metadata.name={TABLE}"),
    ],
    debounce=0.2,
)
def routing_table(key: str, ctx: Context) -> None:
    routes = ctx.list("routes.example.org")
    backends: dict[str, str] = {}
    # Of two Routes for one address, the older wins.
    for route in sorted(routes, key=lambda route: route["metadata"]["creationTimestamp"]):
        namespace, spec = route["metadata"]["namespace"], route["spec"]
        service = ctx.get("services", spec["service"], namespace)
        ports = service["spec"].get("ports", []) if service else []
        if any(port["port"] == spec["port"] for port in ports):
            backend = f"{spec['service']}.{namespace}.svc:{spec['port']}"
            backends.setdefault(spec["host"] + spec["path"], backend)

    metadata = {"namespace": OWN_NAMESPACE, "name": TABLE}
    data = {"routes.json": json.dumps(backends, indent=2, sort_keys=True)}
    ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    ctx.log.info("Serving %d of %d routes", len(backends), len(routes))
