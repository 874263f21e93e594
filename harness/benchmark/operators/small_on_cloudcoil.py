"""cloudcoil at its leanest: 16 tasks, no Events, and a model that validates nothing of ours."""

from typing import Any, Literal

import uvloop
from cloudcoil.client import Config
from cloudcoil.controller import Controller
from cloudcoil.resources import Resource
from pydantic import Field

from harness.benchmark.operators.work import NAMESPACE, WRITES_STATUS, work


class Sample(Resource):
    api_version: Literal["benchmark.example.com/v1"] = Field(
        default="benchmark.example.com/v1", alias="apiVersion"
    )
    kind: Literal["Sample"] = "Sample"
    spec: dict[str, Any]
    status: dict[str, Any] | None = None


async def reconcile(request: Any) -> Any:
    obj = request.resource
    work(obj.spec["index"], obj.spec["revision"])
    if WRITES_STATUS and obj.status["revision"] != obj.spec["revision"]:
        obj.status["revision"] = obj.spec["revision"]
        return obj
    return None


async def main() -> None:
    options = {"namespace": NAMESPACE, "workers": 16, "events": False, "sync_timeout": 600}
    await Controller(Sample, reconcile, config=Config(), **options).run()


if __name__ == "__main__":
    uvloop.run(main())
