"""The reconciles compute in threads, since on the loop they would hold the hook up for longer."""

import os
from typing import Any

import kopf

from harness.benchmark.operators.work import work


@kopf.on.startup()
async def configure(settings: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        port=int(os.environ["BENCHMARK_HOOK_PORT"]),
        certfile="hook-certificates/tls.crt",
        pkeyfile="hook-certificates/tls.key",
    )


@kopf.on.event("benchmark.example.com", "v1", "samples")
def sample(event: dict[str, Any], **_: Any) -> None:
    spec = event["object"]["spec"]
    work(spec["index"], spec["revision"])


@kopf.on.mutate("", "v1", "configmaps")
async def mark(patch: Any, **_: Any) -> None:
    patch.metadata.labels["marked"] = "yes"
