"""A mutator's patch makes its changes, and no others."""

import jsonpatch
from hypothesis import given, settings
from hypothesis import strategies as st

from reconciler.kube.edits import edited, patch_between
from reconciler.objects.paths import canonical

NAMES = st.sampled_from(["a", "b/c", "~0", "0"])
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, "a"]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(NAMES, inner),
    max_leaves=12,
)


def edits(sent, before, after):
    return patch_between(sent, edited(sent, before, after))


@settings(derandomize=True, max_examples=200, deadline=None)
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


def test_a_long_list_is_sorted_by_one_operation_and_keeps_its_spelling():
    sent = [{"name": f"{number * 7919 % 20_000:05}"} for number in range(20_000)]
    before = [item | {"size": 1} for item in sent]
    after = sorted(before, key=lambda item: item["name"])
    after[0] = after[0] | {"size": 2}
    [change] = edits({"list": sent}, {"list": before}, {"list": after})
    assert change["value"][:2] == [{"name": "00000", "size": 2}, {"name": "00001"}]
    assert len(change["value"]) == 20_000
