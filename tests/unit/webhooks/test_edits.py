"""A mutator's patch makes its changes, and no others."""

import jsonpatch
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.kube.edits import edits
from reconciler.objects.paths import canonical

NAMES = st.sampled_from(["a", "b/c", "~0", "0"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, "a"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(NAMES, inner),
    max_leaves=12,
)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.dictionaries(NAMES, VALUES), st.dictionaries(NAMES, VALUES))
def test_the_patch_turns_one_object_into_the_other(before, after):
    assert canonical(jsonpatch.apply_patch(before, list(edits(before, before, after)))) == (
        canonical(after)
    )


def test_what_a_class_defaults_or_respells_is_not_written():
    sent = {"spec": {"at": "2030-01-01T00:00:00+00:00", "list": [{"name": "a"}, {"name": "b"}]}}
    items = [{"name": "a", "size": 1}, {"name": "b", "size": 1}]
    spec = {"at": "2030-01-01T00:00:00Z", "list": items, "size": 1, "inner": {"x": 1, "y": 1}}
    changed = spec | {"list": [{"name": "new"}, *items], "inner": {"x": 1, "y": 2}}
    del changed["size"]
    assert list(edits(sent, {"spec": spec}, {"spec": changed})) == [
        {"op": "add", "path": "/spec/list/0", "value": {"name": "new"}},
        {"op": "add", "path": "/spec/inner", "value": {"y": 2}},
    ]
