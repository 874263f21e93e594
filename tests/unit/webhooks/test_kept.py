"""What a conversion keeps for the way back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import field

from reconciler import Operator, Resource, Struct, custom_resource
from reconciler.api.operator import registry_of
from reconciler.errors import Unconvertible


class Port(Struct):
    name: str
    number: int | None = None
    protocol: str | None = None


class Variable(Struct):
    name: str
    value: str


class PortV1(Struct):
    name: str
    number: int | None = None


class SpecV1(Struct):
    minutes: int
    env: dict[str, str]
    ports: list[PortV1] = field(default_factory=list)


class Spec(Struct):
    seconds: int
    env: list[Variable]
    tls: dict[str, str] | None = None
    ports: list[Port] = field(default_factory=list)


@custom_resource(group="example.org", version="v1", kind="Cache", storage=True)
class CacheV1(Resource):
    spec: SpecV1


@custom_resource(group="example.org", version="v2")
class Cache(Resource):
    spec: Spec


app = Operator("caches")


@app.convert(CacheV1, Cache)
def up(old):
    ports = [Port(name=port.name, number=port.number) for port in old.spec.ports]
    env = [Variable(name=name, value=value) for name, value in old.spec.env.items()]
    return Cache(spec=Spec(env=env, seconds=old.spec.minutes * 60, ports=ports))


@app.convert(Cache, CacheV1)
def down(new):
    ports = [PortV1(name=port.name, number=port.number) for port in new.spec.ports]
    env = {one.name: one.value for one in new.spec.env}
    return CacheV1(spec=SpecV1(env=env, minutes=new.spec.seconds // 60, ports=ports))


[VERSIONS] = registry_of(app).versions().values()
PORTS = [{"name": "a"}, {"name": "b", "protocol": "UDP"}]
ENV = [{"name": "b", "value": ""}, {"name": "a", "value": ""}]
SPEC = {"env": ENV, "seconds": 90, "tls": {"ca": "1", "key": "2"}, "ports": PORTS}
MANAGERS = [{"manager": "a", "apiVersion": "example.org/v2", "fieldsV1": {}}]
KEPT = (
    '{"v2":[[["spec","env",{"order":["name"]}],["83033359","f95b9f01"]],'
    '[["spec","ports",{"at":1,"is":"83033359","key":["name"],"was":"72b3f498"},"protocol"],"UDP"],'
    '[["spec","seconds"],90],[["spec","tls"],{"ca":"1","key":"2"}]]}'
)
STORED = {
    "apiVersion": "example.org/v1",
    "kind": "Cache",
    "metadata": {"name": "a", "annotations": {"example.org/kept-by-conversion": KEPT}},
    "spec": {"env": {"a": "", "b": ""}, "minutes": 1, "ports": [{"name": "a"}, {"name": "b"}]},
}


def new(spec):
    head = {"apiVersion": "example.org/v2", "kind": "Cache", "metadata": {"name": "a"}}
    return head | {"spec": dict(sorted(spec.items()))}


def convert(obj, version):
    return VERSIONS.convert(
        obj | {"metadata": obj["metadata"] | {"managedFields": MANAGERS}}, version
    )


def test_the_annotation_is_a_stored_format():
    """Clusters hold this. A change here needs a migration."""
    assert convert(new(SPEC), "v1") == STORED
    assert convert(STORED, "v2") == new(SPEC)


def test_an_edit_through_the_other_version_wins_and_spares_the_rest():
    env = {"a": "1", "aa": "", "b": ""}
    edited = {"minutes": 2, "ports": [{"name": "b", "number": 1}, {"name": "c"}], "env": env}
    read = convert(STORED | {"spec": edited}, "v2")["spec"]
    assert [(one["name"], one["value"]) for one in read.pop("env")] == [
        ("b", ""),
        ("a", "1"),
        ("aa", ""),
    ]
    ports = [PORTS[1] | {"number": 1}, {"name": "c"}]
    assert read == {"seconds": 120, "ports": ports, "tls": SPEC["tls"]}


def test_what_is_kept_for_an_item_never_lands_on_another():
    edited = STORED["spec"] | {"ports": [{"name": "c"}, {"name": "a"}]}
    assert convert(STORED | {"spec": edited}, "v2")["spec"]["ports"] == edited["ports"]


def test_past_the_limit_it_is_not_stored():
    with pytest.raises(Unconvertible, match="more than 64 KiB"):
        convert(new(SPEC | {"tls": {"ca": "x" * 65_536}}), "v1")


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"v2": [[]]}', '{"v2": [[1, 2]]}', '{"v2": [[["metadata", "name"], "b"]]}'],
)
def test_a_broken_annotation_does_not_make_the_object_unreadable(text):
    metadata = {"name": "a", "annotations": {"example.org/kept-by-conversion": text}}
    read = convert(STORED | {"metadata": metadata}, "v2")
    assert (read["metadata"], read["spec"]["seconds"]) == ({"name": "a"}, 60)


TEXTS = st.sampled_from(["a", "b", ""])
PORT = st.fixed_dictionaries({"name": TEXTS}, optional={"protocol": TEXTS})
SPECS = st.fixed_dictionaries(
    {
        "env": st.lists(st.fixed_dictionaries({"name": TEXTS, "value": TEXTS}), max_size=3),
        "seconds": st.integers(-200, 200),
        "ports": st.lists(PORT, max_size=4),
    },
    optional={"tls": st.dictionaries(TEXTS, TEXTS)},
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(SPECS)
def test_whatever_is_stored_reads_back(spec):
    assert convert(convert(new(spec), "v1"), "v2") == new(spec)
