from typing import Any

from harness.benchmark.operators.children import children_of
from harness.benchmark.operators.work import work
from reconciler import Context, Operator

app = Operator("benchmark")


@app.reconcile("samples.benchmark.example.com", owns=["configmaps"], reads=["secrets"])
def sample(obj: dict[str, Any], ctx: Context) -> None:
    spec = obj["spec"]
    login, common = ctx.get("secrets", "login"), ctx.get("configmaps", "common")
    assert login and common
    for child in children_of(obj["metadata"]["name"], spec, login["data"], common["data"]):
        ctx.apply(child)
    ctx.set_condition("Ready", True, "Applied")
    work(spec["index"], spec["revision"])
