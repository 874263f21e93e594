"""Typed objects on their way from and to JSON."""

import copy
import pickle
import subprocess
import sys

import msgspec
import pytest
from kubernetes import client
from msgspec import field

from reconciler import ObjectMeta, Operator, Resource, Struct, custom_resource
from reconciler.typed.conversion import to_builtins, to_manifest
from reconciler.typed.structs import from_json, with_unknown


class Port(Struct, frozen=True):
    name: str
    target_port: int = 80


class Spec(Struct):
    note: str | None = None
    host_name: str
    ports: list[Port] = field(default_factory=list)
    by_zone: dict[str, tuple[Port, ...]] = field(default_factory=dict)


@custom_resource(group="example.com", version="v1")
class Proxy(Resource):
    spec: Spec


STORED = {
    "apiVersion": "example.com/v1",
    "kind": "Proxy",
    "metadata": {"name": "a", "novel": 1},
    "spec": {
        "hostName": "h",
        "ports": [{"name": "web", "targetPort": 1, "tls": {"on": True}}],
        "byZone": {"z": [{"name": "db", "targetPort": 2, "$unknownFields": 3}]},
        "extra": [1],
    },
    "status": {"phase": "Up"},
}


def stored():
    return from_json(copy.deepcopy(STORED), Proxy)


def test_none_is_not_written_and_a_default_is():
    proxy = Proxy(metadata=ObjectMeta(name="a"), spec=Spec(host_name="h", ports=[Port(name="p")]))
    assert to_manifest(proxy) == {
        "apiVersion": "example.com/v1",
        "kind": "Proxy",
        "metadata": {"name": "a"},
        "spec": {"hostName": "h", "ports": [{"name": "p", "targetPort": 80}], "byZone": {}},
    }


def test_subclasses_are_keyword_only():
    with pytest.raises(TypeError, match="positional"):
        Port("web")


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, msgspec.structs.replace, lambda it: pickle.loads(pickle.dumps(it))],
)
def test_unknown_fields_survive_a_copy_at_every_depth(duplicate):
    proxy = duplicate(stored())
    proxy.spec = duplicate(proxy.spec)
    proxy.spec.ports = [duplicate(port) for port in proxy.spec.ports]
    assert to_manifest(proxy) == STORED


def test_unknown_fields_play_no_part_in_equality_hash_or_repr():
    [port], plain = stored().spec.ports, Port(name="web", target_port=1)
    assert port == plain and plain == port and hash(port) == hash(plain)
    assert port != Port(name="web", target_port=2)
    assert repr(port) == "Port(name='web', target_port=1)"


def test_new_list_items_inherit_unknown_fields_only_from_their_namesakes():
    old = [{"name": "a", "targetPort": 80, "x": 1}, {"name": "b", "targetPort": 1, "x": 2}]
    new = to_builtins([Port(name="c"), Port(name="b"), Port(name="a")])
    assert [port.get("x") for port in with_unknown(new, old)] == [None, 2, 1]


def test_what_does_not_fit_is_named_in_both_directions():
    with pytest.raises(ValueError, match=r"^spec.ports\[0\].name: Expected `str`, got `int`"):
        from_json({"spec": {"hostName": "h", "ports": [{"name": 1}]}}, Proxy)
    with pytest.raises(ValueError, match=r"spec.hostName is of type object"):
        to_manifest(Proxy(spec=Spec(host_name=object())))


def test_a_class_without_the_decorator_is_refused():
    class Bare(Resource):
        pass

    for use in (lambda: to_manifest(Bare()), lambda: Operator("a").reconcile(Bare)):
        with pytest.raises(ValueError, match=r"Bare has no apiVersion and kind.*@custom_resource"):
            use()


@pytest.mark.parametrize(
    ("model", "api_version", "kind"),
    [
        (client.V1ConfigMap, "v1", "ConfigMap"),
        (client.V1Deployment, "apps/v1", "Deployment"),
        (client.V1HorizontalPodAutoscaler, "autoscaling/v1", "HorizontalPodAutoscaler"),
        (client.CoreV1Event, "v1", "Event"),
        (client.EventsV1Event, "events.k8s.io/v1", "Event"),
    ],
)
def test_a_models_class_supplies_its_api_version_and_kind(model, api_version, kind):
    written = to_manifest(model.model_construct(metadata=client.V1ObjectMeta(generate_name="a")))
    assert written == {"apiVersion": api_version, "kind": kind, "metadata": {"generateName": "a"}}


def test_a_model_that_is_no_kind_is_not_guessed_at():
    with pytest.raises(ValueError, match="has no apiVersion"):
        to_manifest(client.V1Container(name="a"))


def test_an_untyped_operator_loads_neither_kubernetes_nor_the_schema_code():
    source = """
import sys, reconciler.workers.runtime
from reconciler import Operator
app = Operator("a")
app.reconcile("pods", name="a")(lambda obj, ctx: None)
crds = reconciler.api.operator.registry_of(app).crds()
print(crds, {"kubernetes", "yaml", "reconciler.typed.schema"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "[] set()\n"
