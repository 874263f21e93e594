from typing import Any

from harness.benchmark.operators.work import NAMESPACE, work
from reconciler import Clusters, Context, Operator

app = Operator("benchmark")
members = Clusters("members", labels="fleet=true", namespace=NAMESPACE)


@app.reconcile("samples.benchmark.example.com")
def sample(obj: dict[str, Any], ctx: Context) -> None:
    work(obj["spec"]["index"], obj["spec"]["revision"])


@app.reconcile("configmaps", clusters=members, reads=["secrets", "services"])
def in_member(obj: dict[str, Any], ctx: Context) -> None:
    ctx.get("secrets", obj["metadata"]["name"])
