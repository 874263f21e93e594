import asyncio
from typing import Any

import kopf

from harness.benchmark.operators.work import work


@kopf.on.startup()
async def configure(settings: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.queueing.worker_limit = 100  # Else it writes all its finalizers at once.


@kopf.daemon("benchmark.example.com", "v1", "samples", cancellation_timeout=1)
async def sample(spec: Any, **_: Any) -> None:
    while True:
        work(spec["index"], 1)
        await asyncio.sleep(3600)
