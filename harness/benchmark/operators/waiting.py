from typing import Any

from harness.benchmark.operators.work import work
from reconciler import Context, Operator

app = Operator("benchmark")


@app.reconcile("samples.benchmark.example.com", reads=["jobs.batch"], ready="Ready")
def sample(obj: dict[str, Any], ctx: Context) -> None:
    work(obj["spec"]["index"], 1)
    ctx.wait_for(ctx.get("jobs.batch", "first"))
