from typing import Any

from harness.benchmark.operators.small import app
from reconciler import Context, Review


@app.mutate("configmaps", labels="hooked=yes", operations=["CREATE"])
def mark(review: Review[dict[str, Any]], ctx: Context) -> None:
    review.object["metadata"]["labels"]["marked"] = "yes"
