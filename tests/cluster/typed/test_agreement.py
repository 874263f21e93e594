"""Known ways for a class and its CRD to disagree, on the real API server."""

import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta, field
from support.generated_classes import Labelled, Level, Tier
from support.inexact_fields import WARNED
from support.typed_tools import installed, kind_with, limited, operator_of, ready, struct_with

from reconciler import ApiError, Column, Condition, ObjectMeta, Resource, Struct, custom_resource
from reconciler.api.operator import registry_of
from reconciler.testing import eventually
from reconciler.typed.conversion import to_builtins, to_manifest
from reconciler.typed.structs import from_json


class LooseCondition(Condition):
    type: str | None = None


class ShortName(ObjectMeta):
    name: Annotated[str, Meta(max_length=5)] = ""


# A type, values that must come back equal, and JSON that the server must refuse.
CASES = {
    "nullable_literal": (list[Literal["a", "b"] | None], [["a", None]], [["c"]]),
    "nullable_enum": (dict[str, Level | None], [{"a": None, "b": Level.HIGH}], [{"a": 2}]),
    "largest_integer": (limited(int, le=2**63 - 1), [5, 2**63 - 1], []),
    "rounded_integer": (limited(int, le=2**62 - 1), [2**62 - 1], [2**62]),
    "open_integer": (limited(int, gt=5), [6], [5, 5.0000000001]),
    "open_fraction": (limited(float, gt=-0.5, lt=0.5), [0.0, 0.4], [0.5, -0.5, 1]),
    "closed_fraction": (limited(float, ge=0.5), [0.5, 1.0], [0, 0.4]),
    "negative_fraction": (limited(float, le=-0.5), [-0.5, -1.0], [0]),
    "huge_float": (limited(float, le=1e300), [5.0, 1e300], [1e301]),
    "empty_bytes": (bytes, [b"", b"a"], ["YQ", []]),
    "short_bytes": (limited(bytes, min_length=2, max_length=4), [b"abcd"], ["YQ==", "YWJjZGU="]),
    "date_time": (
        datetime,
        [datetime(1, 1, 1, tzinfo=UTC)],
        [[], "0000-01-01T00:00:00Z", "2020-01-01T00:00:00,5Z", "2020-01-01T00:00:00+24:00"],
    ),
    "naive_date_time": (
        limited(datetime, tz=False),
        [datetime(2000, 2, 29)],
        ["2100-02-29T00:00:00", "2020-01-01T00:00:00Z"],
    ),
    "date": (date, [date.max], ["0000-01-01", ["a"]]),
    "zoned_time": (limited(time, tz=True), [time(1, tzinfo=UTC)], ["01:00:00"]),
    "uuid": (uuid.UUID, [uuid.UUID(int=1)], ["aaaaaaaa-" + "a" * 24, []]),
    "duration": (int | timedelta, [timedelta.max, timedelta.min, 5], ["-P999999999DT1S"]),
    "decimal": (Decimal, [Decimal("-Infinity"), Decimal("1e9999999999")], ["1,5"]),
    "unicode_classes": (limited(str, pattern=r"^\d\w\s$"), ["٣é\xa0"], ["a"]),
    "negated_classes": (limited(str, pattern=r"^\S+$"), ["é"], ["\xa0", "\v"]),
    "ascii_classes": (limited(str, pattern=r"(?a)^\w+\Z"), ["a"], ["é", "a\n"]),
    "python_syntax": (limited(str, pattern=r"^\N{DEGREE SIGN}a{,2}$"), ["°aa"], ["°a{,2}"]),
    "described_any": (dict[str, limited(Any, description="Free.")], [{"a": None}], []),
    "enum_keys": (dict[Tier, int], [{Tier.FREE: 1}], [{"gold": 1}]),
    "text_keys": (
        limited(dict[limited(str, pattern=r'^["\d]+$', max_length=2), int], max_length=9),
        [{'1"': 1}],
        [{"a": 1}, {"111": 1}],
    ),
    "nested_metadata": (Labelled, [Labelled(visible=False, deletion_grace_period_seconds=0)], []),
    "keyless_conditions": (list[LooseCondition], [[LooseCondition(status="True")]], []),
    "atomic_conditions": (
        limited(list[Condition], extra_json_schema={"x-kubernetes-list-type": "atomic"}),
        [[ready(), ready()]],
        [],
    ),
    "two_patterns": (limited(Decimal, extra_json_schema={"pattern": "5$"}), [], ["x5", "4"]),
}


def body(cls, name, **fields):
    return {"apiVersion": cls.api_version, "kind": cls.kind, "metadata": {"name": name}, **fields}


@pytest.fixture
def group(kube):
    return f"{kube.namespace}.example.com"


@pytest.fixture(scope="module")
def every_case(control_plane):
    """One kind for all, because the server delays what is created in a CRD's first seconds."""
    fields = [(name, annotation | None, None) for name, (annotation, *_) in CASES.items()]
    thing = kind_with(("spec", struct_with(*fields, rename=None)), group="agreed.example.com")
    with installed(control_plane.client, thing):
        yield thing


@pytest.mark.parametrize("case", CASES)
def test_the_server_stores_what_the_class_accepts_and_nothing_else(case, every_case, kube):
    _, accepted, refused = CASES[case]
    for number, value in enumerate(accepted):
        for write in (kube.create, kube.apply):
            spec = {case: to_builtins(value)}
            stored = write(body(every_case, f"{write.__name__}{number}", spec=spec))
            assert getattr(from_json(stored, every_case).spec, case) == value
    for raw in refused:
        with pytest.raises(ApiError, match=f"spec.{case}"):
            kube.create(body(every_case, "refused", spec={case: raw}))


def test_none_of_those_cases_is_warned_of(every_case):
    assert not registry_of(operator_of(every_case)).warnings()


def test_the_server_accepts_the_crd_of_a_class_that_is_warned_of(kube, group):
    fields = [(name, *declared) for name, (declared, _) in WARNED.items()]
    with installed(kube, kind_with(*fields, group=group)) as crd:
        assert kube.get("crd", crd["metadata"]["name"])["spec"]["group"] == group


def test_the_class_reads_what_the_server_is_lenient_about(kube, group):
    thing = kind_with(("count", int), ("level", Level), ("until", datetime), group=group)
    raw = {"count": 3.0000000001, "level": 1.0000000001, "until": "9999-12-31T23:59:59.999999999Z"}
    with installed(kube, thing):
        read = from_json(kube.apply(body(thing, "a", **raw)), thing)
    assert (read.count, read.level) == (3, Level.LOW)
    assert read.until == datetime.max.replace(tzinfo=UTC)


def test_nested_metadata_is_stored_without_its_empty_fields(kube, group):
    template = struct_with(("metadata", ObjectMeta, field(default_factory=ObjectMeta)))
    thing = kind_with(("template", template), group=group)
    labelled = template(metadata=ObjectMeta(labels={"a": "b"}))
    with installed(kube, thing):
        stored = kube.apply(to_manifest(thing(metadata=ObjectMeta(name="a"), template=labelled)))
    assert stored["template"] == {"metadata": {"labels": {"a": "b"}}}


def test_a_constraint_on_the_name_is_kept(kube, group):
    columns = [Column("Namespace", ".metadata.namespace")]
    thing = kind_with(("metadata", ShortName), group=group, columns=columns)
    assert not registry_of(operator_of(thing)).warnings()
    with installed(kube, thing):
        kube.apply(body(thing, "short"))
        with pytest.raises(ApiError, match=r"metadata\.name: Too long"):
            kube.apply(body(thing, "longer"))


def test_an_object_from_before_a_stricter_crd_can_still_be_changed(kube, group):
    before = kind_with(("since", str), ("size", int), group=group)
    after = kind_with(("metadata", ShortName), ("since", datetime), ("size", int), group=group)
    with installed(kube, before):
        kube.apply(body(before, "longer", since="0000-01-01T00:00:00Z", size=1))
        kube.apply(*registry_of(operator_of(after)).crds())

        def is_stricter():
            probe = body(after, f"probe-{uuid.uuid4()}", since="2020-01-01T00:00:00Z", size=1)
            try:
                kube.apply(probe)
            except ApiError as error:
                return "Too long" in str(error)
            return False

        eventually(is_stricter)
        assert kube.patch(f"things.{group}", "longer", {"size": 2})["size"] == 2


def test_an_empty_endpoint_slice_decodes(kube):
    class Endpoint(Struct):
        addresses: list[str]

    @custom_resource(group="discovery.k8s.io", version="v1", crd=False)
    class EndpointSlice(Resource):
        endpoints: list[Endpoint] = []  # noqa: RUF012
        ports: list[dict[str, Any]]

    stored = kube.create(body(EndpointSlice, "empty", addressType="IPv4"))
    assert stored["endpoints"] is None
    read = from_json(stored, EndpointSlice)
    assert (read.endpoints, read.ports) == ([], [])
