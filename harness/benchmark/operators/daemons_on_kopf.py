import asyncio
from typing import Any

import kopf

from harness.benchmark.operators.work import work


@kopf.on.startup()
async def configure(settings: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.queueing.worker_limit = 100  # Else it writes all its finalizers at once.
    settings.queueing.idle_timeout = 0.1  # Else each object keeps one of those places for 5 s.


@kopf.daemon("benchmark.example.com", "v1", "samples", cancellation_timeout=1)
async def sample(spec: Any, **_: Any) -> None:
    while True:
        work(spec["index"], 1)
        await asyncio.sleep(3600)
