"""Reading the nulls that Go writes."""

import dataclasses
from typing import Any, Literal

import pytest
from msgspec import field
from support.typed_tools import kind_with, limited, struct_with

from reconciler import Struct
from reconciler.typed.conversion import to_manifest
from reconciler.typed.structs import from_json


class Node(Struct):
    children: list["Node"]


class Cat(Struct, tag=True):
    toys: dict[str, int]


class Dog(Struct, tag=True):
    toys: list[str]


@dataclasses.dataclass
class Plain:
    names: list[str]


def read(raw, *declared):
    return from_json({"value": raw}, kind_with(("value", *declared), crd=False))


@pytest.mark.parametrize(
    ("declared", "raw", "expected"),
    [
        ((list[int],), None, []),
        ((limited(dict[str, int], description="Sizes."),), None, {}),
        ((tuple[int, ...] | str,), None, ()),
        ((dict[str, bytes],), {"a": None}, {"a": b""}),
        ((dict[str, list[set[int]]] | None,), {"a": [None], "b": None}, {"a": [set()], "b": []}),
        ((tuple[list[int], int],), [None, 1], ([], 1)),
        ((int, 3), None, 3),
        ((list[int], field(default_factory=lambda: [1])), None, [1]),
        ((Node,), {"children": [{"children": None}]}, Node(children=[Node(children=[])])),
        ((Cat | Dog,), {"type": "Dog", "toys": None}, Dog(toys=[])),
        ((Plain,), {"names": None}, Plain([])),
    ],
)
def test_null_reads_as_empty_or_as_the_default(declared, raw, expected):
    assert read(raw, *declared).value == expected


def test_the_nulls_beside_it_and_the_unknown_fields_are_kept():
    part = struct_with(
        ("empty", list[int]),
        ("optional", list[int] | None, ()),
        ("choice", Literal["a", None], "a"),
        ("free", Any, 1),
    )
    raw = dict.fromkeys(["empty", "optional", "choice", "free", "unknown"])
    thing = read(raw, part)
    assert thing.value == part(empty=[], optional=None, choice=None, free=None)
    assert to_manifest(thing)["value"] == {"empty": [], "unknown": None}


@pytest.mark.parametrize("wrong", [None, 1.5, "1"])
def test_a_real_fault_beside_a_null_is_the_one_that_is_named(wrong):
    part = struct_with(("empty", list[int]), ("size", int))
    with pytest.raises(ValueError, match=r"^value\.size: Expected `int`"):
        read({"empty": None, "size": wrong}, part)
