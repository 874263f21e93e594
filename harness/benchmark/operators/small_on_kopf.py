"""kopf at its leanest: a raw async event handler, with no Events, peering or scanning."""

from typing import Any

import kopf

from harness.benchmark.operators.work import WRITES_STATUS, work


@kopf.on.startup()
async def configure(settings: Any, **_: Any) -> None:
    settings.posting.enabled = False
    settings.scanning.disabled = True


@kopf.on.event("benchmark.example.com", "v1", "samples")
async def sample(event: dict[str, Any], patch: Any, **_: Any) -> None:
    obj = event["object"]
    spec = obj["spec"]
    work(spec["index"], spec["revision"])
    if WRITES_STATUS and obj["status"]["revision"] != spec["revision"]:
        patch.status["revision"] = spec["revision"]
