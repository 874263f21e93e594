import asyncio
from typing import Any

from harness.benchmark.operators.work import work
from reconciler import AsyncContext, Operator

app = Operator("benchmark")


@app.daemon("samples.benchmark.example.com")
async def sample(obj: dict[str, Any], ctx: AsyncContext) -> None:
    while True:
        work(obj["spec"]["index"], 1)
        await asyncio.sleep(3600)
