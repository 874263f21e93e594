"""Copy each Policy to the member clusters that it selects, and report how each of them is doing.

    reconciler run examples/fleet/fleet.py --local --apply examples/fleet/manifests

In a second terminal, start a member. In a third, add it with the kubectl that the first printed:

    reconciler cluster --write-kubeconfig east
    reconciler cluster-secret east --kubeconfig east --labels fleet=true | kubectl apply -f -
"""

from kubernetes.client import V1LabelSelector

from reconciler import (
    Clusters,
    Condition,
    Context,
    Operator,
    Resource,
    Struct,
    Waiting,
    Watch,
    custom_resource,
)


class PolicySpec(Struct):
    rules: dict[str, str]
    clusters: V1LabelSelector | None = None
    """The members that get it. Without a selector, all do."""


class PolicyStatus(Struct):
    members: dict[str, str] | None = None
    conditions: list[Condition] | None = None


@custom_resource(group="fleet.example.com", version="v1")
class Policy(Resource):
    spec: PolicySpec
    status: PolicyStatus | None = None


app = Operator("fleet")
members = Clusters("members", labels="fleet=true")


@app.reconcile(Policy, owns=[Watch("configmaps", clusters=members)], ready="Ready")
def spread(policy: Policy, ctx: Context) -> None:
    metadata, rules = {"name": policy.metadata.name}, policy.spec.rules
    copy = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": rules}
    states = {}
    for member in ctx.clusters(members, labels=policy.spec.clusters or ""):
        if member.reachable:
            member.apply(copy)
        states[member.name] = "Applied" if member.reachable else "Unreachable"
    ctx.set_status(PolicyStatus(members=states))
    ctx.prune()
    if down := [name for name, state in states.items() if state == "Unreachable"]:
        raise Waiting(f"These clusters are unreachable: {', '.join(down)}.")
