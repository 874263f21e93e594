"""JSON patches in a fake context. Each expected result is what kube-apiserver 1.34 answers."""

import pytest

from reconciler import ApiError
from reconciler.testing import FakeContext

SPEC = {"n": [1, 2, 3], "m": {"a": 1, "t": True}, "l": [{"x": 1}, {"x": 2}]}


def patched(operation):
    obj = {"apiVersion": "a.io/v1", "kind": "W", "metadata": {"name": "w"}, "spec": SPEC}
    ctx = FakeContext(obj)
    return ctx.patch(ctx.object, [operation])["spec"]


@pytest.mark.parametrize(
    ("operation", "changed"),
    [
        ({"op": "remove", "path": "/spec/n/-1"}, {"n": [1, 2]}),
        ({"op": "remove", "path": "/spec/n/01"}, {"n": [1, 3]}),
        ({"op": "add", "path": "/spec/n/-1", "value": 9}, {"n": [1, 2, 3, 9]}),
        ({"op": "add", "path": "/spec/n/-2", "value": 9}, {"n": [1, 2, 9, 3]}),
        ({"op": "replace", "path": "/spec/n/-1", "value": 9}, {"n": [1, 2, 9]}),
        ({"op": "replace", "path": "/spec/l/-1/x", "value": 9}, {"l": [{"x": 1}, {"x": 9}]}),
        ({"op": "test", "path": "/spec/n/-1", "value": 3}, {}),
        ({"op": "move", "from": "/spec/n/-1", "path": "/spec/z"}, {"n": [1, 2], "z": 3}),
        ({"op": "add", "path": "/spec/a~b", "value": 1}, {"a~b": 1}),
    ],
)
def test_pointers_are_read_as_loosely_as_by_the_server(operation, changed):
    assert patched(operation) == SPEC | changed


@pytest.mark.parametrize(
    "operation",
    [
        {"op": "remove", "path": "/spec/n/-4"},
        {"op": "remove", "path": "/spec/z"},
        {"op": "add", "path": "/spec/n/4", "value": 1},
        {"op": "add", "path": "/spec/z/y", "value": 1},
        {"op": "test", "path": "/spec/m/t", "value": 1},
        {"op": "frob", "path": "/spec/z", "value": 1},
        {"op": "add"},
    ],
)
def test_an_operation_that_does_not_fit_is_invalid(operation):
    with pytest.raises(ApiError) as failure:
        patched(operation)
    assert failure.value.status == 422
