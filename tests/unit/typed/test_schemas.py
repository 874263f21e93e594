"""Classes from which no CRD can be made."""

import dataclasses
from typing import Annotated, Literal

import pytest
from msgspec import Meta, field
from support.typed_tools import kind_with, operator_of

from reconciler import Column, Condition, Struct
from reconciler.api.operator import registry_of


class Limits(Struct):
    burst: int = 3


class Spec(Struct):
    host_name: str


class Status(Struct):
    conditions: list[Condition] = field(default_factory=list)


class Later(Struct):
    on: bool = False


class Tree(Struct):
    branches: list["Tree"] = field(default_factory=list)


class Either(Struct):
    value: Limits | Later


@dataclasses.dataclass
class Plain:
    size: int


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (("spec", Tree), r"Thing.spec.branches\[\]: Tree contains itself"),
        (("spec", Either), r"Thing.spec.value: "),
        (("size", bool | str), r"Thing.size: it is a union"),
        (("size", Literal[1, "a"]), r"Thing.size: its values differ"),
        (("tags", set[str]), r"Thing.tags: .*Use a list"),
        (("ids", dict[int, str]), r"Thing.ids: its keys are not strings"),
        (("spec", Plain), r"Thing.spec: it is a Plain"),
        (("name", Annotated[str, Meta(pattern="(?!a)")]), r"Thing.name: .*RE2"),
        (("size", int | None), r"Thing.size can be missing"),
        (("status", Status), r"Thing.status can be missing"),
        (("size", Annotated[int, Meta(ge=1)], 0), r"default of Thing.size does not fit"),
    ],
)
def test_a_type_that_no_schema_can_express_is_refused_by_field(declared, message):
    with pytest.raises(ValueError, match=message):
        kind_with(declared)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "example"}, "group= takes"),
        ({"group": "things.k8s.io"}, "crd=False"),
        ({"plural": "Things"}, "plural= takes"),
        ({"scope": "cluster"}, "scope= takes"),
        ({"short_names": "th"}, "short_names= takes a list"),
        ({"columns": [Column("Host", ".spec.host_name")]}, "host_name.*hostName"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        kind_with(("spec", Spec), **options)


def test_only_one_class_may_define_a_crd():
    first, view = kind_with(("spec", Limits)), kind_with(("spec", Tree), version="v2", crd=False)
    [crd] = registry_of(operator_of(first, view, first)).crds()
    assert "subresources" not in crd["spec"]["versions"][0]
    with pytest.raises(ValueError, match=r"both define things\.example\.com"):
        registry_of(operator_of(first, kind_with(("spec", Spec)))).crds()
