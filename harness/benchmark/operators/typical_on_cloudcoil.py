"""The typical operator on cloudcoil. `ensure` reads live, so it is called only for a difference."""

from typing import Any, Literal

import uvloop
from cloudcoil.client import Config
from cloudcoil.controller import Controller, ReconcileStatus, Result
from cloudcoil.resources import Resource
from pydantic import Field

from harness.benchmark.operators.children import children_of
from harness.benchmark.operators.work import NAMESPACE, RESYNC, work


class Status(ReconcileStatus):
    revision: int = 0


class Sample(Resource):
    api_version: Literal["benchmark.example.com/v1"] = Field(
        default="benchmark.example.com/v1", alias="apiVersion"
    )
    kind: Literal["Sample"] = "Sample"
    spec: dict[str, Any]
    status: Status | None = None


class ConfigMap(Resource):
    api_version: Literal["v1"] = Field(default="v1", alias="apiVersion")
    kind: Literal["ConfigMap"] = "ConfigMap"
    data: dict[str, str] = Field(default_factory=dict)


class Secret(Resource):
    api_version: Literal["v1"] = Field(default="v1", alias="apiVersion")
    kind: Literal["Secret"] = "Secret"
    data: dict[str, str] = Field(default_factory=dict)


async def reconcile(request: Any) -> Any:
    obj, config_maps = request.resource, request.cached(ConfigMap)
    login, common = request.cached(Secret).get("login"), config_maps.get("common")
    for child in children_of(obj.name, obj.spec, login.data, common.data):
        metadata = child["metadata"]
        stored = config_maps.get(metadata["name"])
        if not stored or (stored.metadata.labels, stored.data) != (
            metadata["labels"],
            child["data"],
        ):
            await request.ensure(ConfigMap.model_validate(child))
    conditions = obj.status.conditions if obj.status else []
    if [one.observed_generation for one in conditions] != [obj.metadata.generation]:
        request.condition("Ready", True, reason="Applied")
    work(obj.spec["index"], obj.spec["revision"])
    # Its own resync would also replay every child, and wake each owner several times.
    return Result(requeue_after=RESYNC or None)


async def main() -> None:
    options = {"namespace": NAMESPACE, "workers": 16, "events": False, "status_updates": False}
    controller = Controller(
        Sample, reconcile, config=Config(), owns=(ConfigMap,), resync_period=3600, **options
    )
    controller.watch(Secret, mapper=lambda secret: ())
    await controller.run()


if __name__ == "__main__":
    uvloop.run(main())
