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
app.permit("*", ["get", "list", "watch", "create", "patch", "delete"])


@app.reconcile("bundles.example.org", on="generation", ready="Ready")
def bundle(obj: dict[str, Any], ctx: Context) -> None:
    known = {one["metadata"]["uid"]: one for one in obj.get("status", {}).get("deployed", [])}
    current = {}
    for manifest in obj["spec"]["resources"]:
        deployed = ctx.apply(manifest)
        current[deployed["metadata"]["uid"]] = deployed
        # After each one, so that a failure of the next leaves no object unrecorded.
        ctx.set_status({"deployed": list(map(reference_to, (known | current).values()))})

    for uid in known.keys() - current.keys():
        ctx.delete(known[uid])  # By UID, so a newer object of the same name is safe.
    ctx.set_status({"deployed": list(map(reference_to, current.values()))})
    # `owns` needs its kinds in advance. This wakes the key for any change of these, of any kind.
    ctx.wait_for(*current.values())


def reference_to(obj: dict[str, Any]) -> dict[str, Any]:
    metadata = {field: obj["metadata"][field] for field in ("name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
