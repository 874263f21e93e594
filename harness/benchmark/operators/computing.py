"""A fixed amount of work that allocates, as rendering does. So it feels a cold cache."""

from typing import Any

from harness.benchmark.operators.work import work
from reconciler import Context, Operator

app = Operator("benchmark")


@app.reconcile("samples.benchmark.example.com")
def sample(obj: dict[str, Any], ctx: Context) -> None:
    rows = {}
    for number in range(60_000):
        rows[str(number % 5000)] = (number, number * number)
    work(obj["spec"]["index"], obj["spec"]["revision"])
