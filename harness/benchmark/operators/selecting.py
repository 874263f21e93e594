"""An edit wakes its sample only through `SelectedBy`, since `on=` lets none pass."""

from typing import Any

from harness.benchmark.operators.work import work
from reconciler import Context, Operator, SelectedBy, Watch

KIND = "samples.benchmark.example.com"

app = Operator("benchmark")


@app.reconcile(KIND, on=["spec.index"], watches=[Watch(KIND, to=SelectedBy("spec.selector"))])
def sample(obj: dict[str, Any], ctx: Context) -> None:
    work(obj["spec"]["index"], obj["spec"]["revision"])
