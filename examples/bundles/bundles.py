"""Deploy the objects that a Bundle lists, of whatever kind, and mend them when they drift.

    reconciler run examples/bundles/bundles.py --local --apply examples/bundles/manifests

In another terminal, with the kubectl that this prints:

    kubectl scale deployment cache --replicas=5
    kubectl get deployment cache

It is back at 2. Whoever may write a Bundle can use this operator's permissions in its namespace.
"""

from typing import Any

from reconciler import Context, Operator

app = Operator("bundles")
# For `reconciler manifests`: the kinds that a Bundle may then list.
for kind in ("configmaps", "deployments.apps"):
    app.permit(kind, ["get", "list", "watch", "create", "patch", "delete"])


@app.reconcile("bundles.example.org", on="generation")
def bundle(obj: dict[str, Any], ctx: Context) -> None:
    known = {one["metadata"]["uid"]: one for one in obj.get("status", {}).get("deployed", [])}
    current = {}
    ctx.set_condition("Ready", False, "Incomplete")  # Written only if something below raises.
    for manifest in obj["spec"]["resources"]:
        deployed = ctx.apply(manifest)
        # `owns` needs its kinds in advance, and these are known only now.
        ctx.track(deployed)
        current[deployed["metadata"]["uid"]] = reference_to(deployed)
        # After each one, so that a failure of the next leaves no object unrecorded.
        ctx.set_status({"deployed": list((known | current).values())})

    for uid in known.keys() - current.keys():
        ctx.delete(known[uid])  # By UID, so a newer object of the same name is safe.
    ctx.set_status({"deployed": list(current.values())})
    ctx.set_condition("Ready", True, "Deployed")
    ctx.log.info("Objects in place: %d", len(current))


def reference_to(obj: dict[str, Any]) -> dict[str, Any]:
    metadata = {field: obj["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
