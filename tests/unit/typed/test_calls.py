"""A Python name where the name on the wire belongs is refused in every call that takes one."""

import pytest

from reconciler import Resource, Struct, custom_resource
from reconciler.testing import FakeContext


class Part(Struct):
    secret_name: str = ""
    weight: float = 0


@custom_resource(group="example.com", version="v1")
class Site(Resource):
    spec: Part
    status: Part | None = None


def site():
    made = Site(spec=Part(weight=2))
    made.metadata.name = "a"
    return made


CALLS = {
    "where": lambda ctx, name: ctx.list(Site, where={f"spec.{name}": "a"}),
    "track": lambda ctx, name: ctx.track(ctx.object, on=[f"spec.{name}"]),
    "patch": lambda ctx, name: ctx.patch(ctx.object, {"spec": {name: "a"}}),
    "status": lambda ctx, name: ctx.set_status({name: "a"}),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_right_spelling_is_given(call):
    ctx = FakeContext(site())
    CALLS[call](ctx, "secretName")
    with pytest.raises(ValueError, match=r"secret_name.*\.secretName\.$"):
        CALLS[call](ctx, "secret_name")


def test_where_finds_a_whole_float_as_the_server_stores_it():
    assert FakeContext(site()).list(Site, where={"spec.weight": 2.0})
