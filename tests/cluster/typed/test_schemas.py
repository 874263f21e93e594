"""CRDs from classes, judged by the real API server."""

import enum
import uuid
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta, field
from support.typed_tools import operator_of

from reconciler import ApiError, Column, Condition, Resource, Struct, custom_resource
from reconciler.api.operator import registry_of
from reconciler.typed.conversion import to_manifest
from reconciler.typed.structs import ObjectMeta, from_json


class Tier(enum.Enum):
    FREE = "free"
    PAID = "paid"


class Limits(Struct):
    burst: int = 3


class Spec(Struct):
    """What is wanted."""

    host_name: Annotated[str, Meta(pattern=r"^[a-z*+]+$", max_length=8)]
    """Where it is served."""
    replicas: Annotated[int, Meta(ge=0, lt=10, description="How many.")] = 1
    ratio: Annotated[float, Meta(gt=0)] | None = None
    tier: Tier = Tier.FREE
    mode: Literal["a", "b"] | None = None
    port: int | str = 80
    limits: Limits = field(default_factory=Limits)
    by_name: dict[str, Limits] = field(default_factory=dict)
    holes: Annotated[list[int | None], Meta(max_length=2)] = field(default_factory=list)
    values: dict[str, Any] | None = None
    anything: Any = None
    since: datetime | None = None
    pauses: list[timedelta] | None = None
    times: list[time] | None = None
    prices: list[Decimal] | None = None
    key: bytes | None = None
    token: uuid.UUID = field(default_factory=uuid.uuid4)
    later: "Later | None" = None


class Status(Struct):
    conditions: list[Condition] = field(default_factory=list)


@custom_resource(
    group="schemas.example.com",
    version="v1",
    scope="Cluster",
    short_names=["pol"],
    columns=[Column("Replicas", "spec.replicas"), Column("Since", ".spec.since", wide=True)],
)
class Policy(Resource):
    spec: Spec
    status: Status | None = None


class Later(Struct):
    on: bool = False


@pytest.fixture(scope="module")
def version(control_plane):
    control_plane.apply_objects(registry_of(operator_of(Policy)).crds())
    return control_plane.client.get("crd", "policies.schemas.example.com")["spec"]["versions"][0]


def policy(name, **spec):
    type_ = {"apiVersion": Policy.api_version, "kind": Policy.kind}
    return {**type_, "metadata": {"name": name}, "spec": {"hostName": "a", **spec}}


def test_the_crd_has_docstrings_columns_and_conditions_as_a_map(version):
    spec, status = map(version["schema"]["openAPIV3Schema"]["properties"].get, ("spec", "status"))
    assert spec["description"] == "What is wanted." and spec["required"] == ["hostName"]
    assert spec["properties"]["hostName"]["description"] == "Where it is served."
    assert spec["properties"]["replicas"]["description"] == "How many."
    assert status["properties"]["conditions"]["x-kubernetes-list-map-keys"] == ["type"]
    assert version["subresources"] == {"status": {}}
    columns = [(it["name"], it["type"]) for it in version["additionalPrinterColumns"]]
    assert columns == [("Replicas", "integer"), ("Since", "date"), ("Age", "date")]


def test_the_server_fills_in_constant_defaults(version, kube):
    kube.create(policy("defaults"))
    assert kube.get("pol", "defaults")["spec"] == {
        "hostName": "a",
        "replicas": 1,
        "tier": "free",
        "port": 80,
        "limits": {"burst": 3},
        "byName": {},
        "holes": [],
    }


def test_every_type_comes_back_from_the_server_as_it_went(version, kube):
    spec = Spec(
        host_name="a",
        ratio=0.5,
        tier=Tier.PAID,
        mode="b",
        port="http",
        by_name={"a": Limits()},
        holes=[1, None],
        values={"a": {"b": [1]}},
        anything=[1, "a"],
        since=datetime.now().astimezone(),
        pauses=[timedelta(0), timedelta(days=2), -timedelta(days=1, hours=1, microseconds=5)],
        times=[time(23, 59), time(0, 0, 1, 5, UTC)],
        prices=[Decimal("-1.50"), Decimal("1e30"), Decimal(7)],
        key=b"\xff",
        later=Later(),
    )
    created = kube.create(to_manifest(Policy(metadata=ObjectMeta(name="full"), spec=spec)))
    assert from_json(created, Policy).spec == spec


def test_the_server_refuses_what_the_types_forbid(version, kube):
    wrong = {"hostName": "A", "replicas": 10, "ratio": 0, "tier": "x", "mode": "c", "port": True}
    wrong |= {"pauses": ["5m"], "times": ["12:00"], "prices": ["1,50"]}
    for name, value in (wrong | {"holes": [1, 2, 3], "since": "noon"}).items():
        with pytest.raises(ApiError, match=f"spec.{name}"):
            kube.create(policy("wrong", **{name: value}))
