"""How values and manifests are prepared for the server."""

import enum
import json
from dataclasses import dataclass

import msgspec
import pytest
from support.objects import config_map, widget

from reconciler import ObjectMeta
from reconciler.kube.apply_body import as_json, encode_apply
from reconciler.kube.wire_forms import for_patching, for_writing
from reconciler.testing import FakeContext
from reconciler.typed.conversion import to_builtins


@dataclass(frozen=True, slots=True)
class Box:
    content: object


class Renamed(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True):
    host_names: frozenset[str]
    unused: set[str] = set()


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


def test_a_set_at_any_depth_of_a_dataclass_becomes_a_sorted_list():
    names = {f"name-{number}" for number in range(30)}
    box = Box({"a": [Box(names), Renamed(frozenset(names))]})
    assert to_builtins(box) == {
        "content": {"a": [{"content": sorted(names)}, {"hostNames": sorted(names)}]}
    }
    assert box.content["a"][0].content is names
    for items, ordered in [
        ({10, 9, 100}, [9, 10, 100]),
        (set(Colour), ["blue", "red"]),
        ({"b", None, 1, "a"}, ["a", "b", 1, None]),
        ({Box("b"), Box("a")}, [{"content": "a"}, {"content": "b"}]),
    ]:
        assert to_builtins(Box(items)) == {"content": ordered}


def test_a_struct_inside_a_dataclass_is_written_as_it_is_anywhere():
    assert to_builtins(Box(ObjectMeta(name="a"))) == {"content": {"name": "a"}}


def test_nulls_stay_where_a_built_in_kind_holds_any_json():
    revision = {"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": {}}
    assert for_writing(revision | {"data": {"a": None}, "revision": None}) == revision | {
        "data": {"a": None}
    }
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    schema = {"enum": ["a", None], "default": {"a": None}}
    written = for_writing(definition | {"metadata": {}, "spec": schema | {"title": None}})
    assert written["spec"] == schema


def test_a_crd_in_a_group_of_kubernetes_keeps_its_nulls():
    route = {"apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {}}
    assert for_writing(route | {"spec": {"a": None}})["spec"] == {"a": None}


def test_only_the_fields_that_need_microseconds_get_them():
    time = "2026-01-02T12:00:00Z"
    same = {"metadata": {"annotations": {"eventTime": time}}, "deprecatedLastTimestamp": time}
    event = same | {
        "eventTime": time,
        "series": {"lastObservedTime": "2026-01-02T12:00:00.123456789Z"},
    }
    assert for_patching("events.k8s.io", "Event", event) == same | {
        "eventTime": "2026-01-02T12:00:00.000000Z",
        "series": {"lastObservedTime": "2026-01-02T12:00:00.123456Z"},
    }
    assert for_patching("example.com", "Event", event) == event


def test_string_data_that_is_no_text_is_refused_without_showing_it():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {}, "stringData": {"pin": 1234}}
    with pytest.raises(ValueError, match=r"stringData\['pin'\].*of type int") as failure:
        for_writing(secret)
    assert "1234" not in str(failure.value)


def test_an_applys_body_still_reads_as_json_in_the_fake():
    spec = {"k" * 2000: "\n? \x85\x7f", "\u2028": "v" * 2000}
    assert json.loads(as_json(encode_apply(spec))) == spec
    ctx = FakeContext(widget("a"))
    assert ctx.apply(widget("b", spec))["spec"] == spec


def test_the_fake_does_not_take_an_owner_that_it_was_not_given_for_deleted():
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "1"}]
    ctx = FakeContext(widget("a"), objects=[config_map("b")])
    written = ctx.apply(config_map("b", ownerReferences=owners), owned=False)
    assert written["metadata"]["ownerReferences"] == owners


def test_none_in_a_list_is_left_for_the_server_to_judge():
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {}}
    policy["spec"] = {"ingress": [{"from": [None]}]}
    assert for_writing(policy) == policy
