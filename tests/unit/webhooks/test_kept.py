"""What a conversion keeps for the way back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import field

from reconciler import Operator, Resource, Struct, custom_resource
from reconciler.errors import Unconvertible


class Port(Struct):
    name: str
    protocol: str | None = None


class PortV1(Struct):
    name: str


class SpecV1(Struct):
    minutes: int
    ports: list[PortV1] = field(default_factory=list)


class Spec(Struct):
    seconds: int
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
    ports = [Port(name=port.name) for port in old.spec.ports]
    return Cache(spec=Spec(seconds=old.spec.minutes * 60, ports=ports))


@app.convert(Cache, CacheV1)
def down(new):
    ports = [PortV1(name=port.name) for port in new.spec.ports]
    return CacheV1(spec=SpecV1(minutes=new.spec.seconds // 60, ports=ports))


[VERSIONS] = app._versions().values()
PORTS = [{"name": "a"}, {"name": "b", "protocol": "UDP"}]
SPEC = {"seconds": 90, "tls": {"ca": "1", "key": "2"}, "ports": PORTS}
ANNOTATIONS = {
    "example.org/004cc62a.kept-by-conversion": '{"v2":[[["spec","seconds"],90]]}',
    "example.org/c1ce15dc.kept-by-conversion": '{"v2":[[["spec","tls"],{"ca":"1"}]]}',
    "example.org/e695eb37.kept-by-conversion": '{"v2":[[["spec","tls"],{"key":"2"}]]}',
    "example.org/5aea8a72.kept-by-conversion": '{"v2":[[["spec","ports",'
    '{"at":1,"name":"b","of":2,"was":"72b3f498"},"protocol"],"UDP"]]}',
}
STORED = {
    "apiVersion": "example.org/v1",
    "kind": "Cache",
    "metadata": {"name": "a", "annotations": ANNOTATIONS},
    "spec": {"minutes": 1, "ports": [{"name": "a"}, {"name": "b"}]},
}


def new(spec):
    return {
        "apiVersion": "example.org/v2",
        "kind": "Cache",
        "metadata": {"name": "a"},
        "spec": spec,
    }


def test_the_annotations_are_a_stored_format():
    """Clusters hold these. A change here needs a migration."""
    assert VERSIONS.convert(new(SPEC), "v1") == STORED
    assert VERSIONS.convert(STORED, "v2") == new(SPEC)


def test_an_edit_through_the_other_version_wins_and_spares_the_rest():
    edited = STORED | {"spec": {"minutes": 2, "ports": [{"name": "b"}, {"name": "c"}]}}
    ports = [PORTS[1], {"name": "c"}]
    assert VERSIONS.convert(edited, "v2") == new(SPEC | {"seconds": 120, "ports": ports})


def test_past_the_limit_it_is_not_stored():
    with pytest.raises(Unconvertible, match="more than 64 KiB"):
        VERSIONS.convert(new(SPEC | {"tls": {"ca": "x" * 65_536}}), "v1")


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"v2": [[]]}', '{"v2": [[1, 2]]}', '{"v2": [[["metadata", "name"], "b"]]}'],
)
def test_a_broken_annotation_does_not_make_the_object_unreadable(text):
    metadata = {"name": "a", "annotations": {"example.org/a.kept-by-conversion": text}}
    read = VERSIONS.convert(STORED | {"metadata": metadata}, "v2")
    assert (read["metadata"], read["spec"]["seconds"]) == ({"name": "a"}, 60)


TEXTS = st.sampled_from(["a", "b", ""])
PORT = st.fixed_dictionaries({"name": TEXTS}, optional={"protocol": TEXTS})
SPECS = st.fixed_dictionaries(
    {"seconds": st.integers(-200, 200), "ports": st.lists(PORT, max_size=4)},
    optional={"tls": st.dictionaries(TEXTS, TEXTS)},
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(SPECS)
def test_whatever_is_stored_reads_back(spec):
    assert VERSIONS.convert(VERSIONS.convert(new(spec), "v1"), "v2") == new(spec)
