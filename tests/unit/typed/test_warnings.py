"""What a class is warned of, with no cluster to ask."""

import uuid
from datetime import datetime
from typing import Any

import pytest
from msgspec import field
from support.inexact_fields import WARNED, Checked, extra
from support.typed_tools import kind_with, limited, operator_of, struct_with

from reconciler import Column, Condition, ObjectMeta, OwnerReference
from reconciler.api.operator import registry_of


def warnings_for(*fields, **options):
    return registry_of(operator_of(kind_with(*fields, **options))).warnings()


def metadata_with(*fields):
    return "metadata", struct_with(*fields, base=ObjectMeta)


@pytest.mark.parametrize("name", WARNED)
def test_a_field_that_its_crd_cannot_match_is_named_with_the_cause(name):
    declared, words = WARNED[name]
    first, *_ = warnings_for(("spec", struct_with((name, *declared))))
    assert first.startswith(f"Thing.spec.{name}") and words in first


def test_ordinary_fields_get_no_warning():
    rule = {"x-kubernetes-validations": [{"rule": "self.size != 13"}]}
    assert not warnings_for(
        ("host", limited(str, pattern=r"^[\w.-]+(:\d{1,5})?$", max_length=253), "a"),
        ("ratio", limited(float, gt=0, le=0.9), 0.5),
        ("amount", limited(int, ge=0) | limited(float, ge=0)),
        ("since", datetime | None, None),
        ("conditions", list[Condition], []),
        ("values", dict[str, Any], {}),
        ("anything", Any, None),
        ("template", ObjectMeta),
        ("checked", extra(Checked, **rule)),
    )


def test_a_keyword_that_is_none_is_left_out():
    [crd] = registry_of(operator_of(kind_with(("key", extra(uuid.UUID, format=None))))).crds()
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert "format" not in schema["properties"]["key"]


def test_a_kind_that_others_define_has_no_crd_to_disagree_with():
    assert not warnings_for(("size", int | None, 3), crd=False)


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (("namespace", limited(str, max_length=9), ""), "only name and generateName"),
        (("labels", limited(dict[str, str], min_length=1), {}), "only name and generateName"),
        (("finalizers", list[limited(str, pattern="(?!a)")], []), "only name and generateName"),
        (("annotations", dict[str, str]), "cannot require it"),
        (("team", str, ""), "the server drops team"),
    ],
)
def test_what_a_crd_cannot_say_of_metadata_is_named(declared, words):
    [warning] = warnings_for(metadata_with(declared))
    assert warning.startswith(f"Thing.metadata.{declared[0]} ") and words in warning


def test_rules_for_the_whole_metadata_are_warned_of():
    [warning] = warnings_for(("metadata", extra(ObjectMeta, required=["labels"])))
    assert warning.startswith("Thing.metadata and its CRD disagree")


def test_metadata_that_reads_all_that_the_server_stores_gets_no_warning():
    assert not warnings_for(("metadata", dict[str, Any]))
    assert not warnings_for(
        metadata_with(
            ("name", str),
            ("namespace", str),
            ("labels", dict[str, Any] | None, None),
            ("creation_timestamp", str, ""),
            ("owner_references", tuple[OwnerReference, ...], ()),
        )
    )


def test_names_that_the_server_will_not_serve_are_refused():
    with pytest.raises(ValueError, match="longer than 253 characters"):
        warnings_for(group="a." * 125 + "com")
    first, second = kind_with(short_names=["th"]), kind_with(name="Other", short_names=["th"])
    with pytest.raises(ValueError, match="Thing and Other both take the name th"):
        operator_of(first, second)


def test_a_column_that_only_the_server_follows_is_checked_for_python_names():
    columns = [
        Column("Since", '.conditions[?(@.type=="Ready")].last_transition_time'),
        Column("Reason", '.conditions[?(@.type=="Ready")].reason'),
        Column("App", r".metadata.labels.example\.com/app_name"),
    ]
    assert not warnings_for(("conditions", list[Condition]), columns=columns[1:])
    with pytest.raises(ValueError, match=r"Column Since: .*\[\*\]\.lastTransitionTime"):
        warnings_for(("conditions", list[Condition]), columns=columns)


def test_what_a_factory_happened_to_give_is_no_default():
    inner = struct_with(("token", uuid.UUID, field(default_factory=uuid.uuid4)), ("size", int, 1))
    outer = struct_with(("inner", inner, field(default_factory=inner)))
    [crd] = registry_of(
        operator_of(kind_with(("spec", outer, field(default_factory=outer))))
    ).crds()
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["default"] == {"inner": {"size": 1}}
