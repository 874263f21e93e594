from typing import Any

from harness.benchmark.operators.work import WRITES_STATUS, work
from reconciler import Context, Operator

app = Operator("benchmark")


@app.reconcile("samples.benchmark.example.com")
def sample(obj: dict[str, Any], ctx: Context) -> None:
    spec = obj["spec"]
    work(spec["index"], spec["revision"])
    if WRITES_STATUS and obj["status"]["revision"] != spec["revision"]:
        ctx.set_status({"revision": spec["revision"]})
