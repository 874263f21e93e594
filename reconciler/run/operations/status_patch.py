"""The merge patch that brings a stored status to what a run has set."""

from typing import Any

from reconciler.kube.conditions import is_stored_as
from reconciler.kube.patches import without_nulls
from reconciler.objects.conditions import conditions_in
from reconciler.objects.values import Object
from reconciler.typed.structs import with_unknown


def status_patch(stored: Object, wanted: Object, built_in: bool) -> Object:
    """Empty if there is nothing to write."""
    changes = _difference(stored, wanted)
    if built_in and "conditions" in changes:
        ours, theirs = conditions_in(wanted), conditions_in(stored)
        if len(ours) == len(theirs) and all(map(is_stored_as, ours, theirs)):
            del changes["conditions"]
    return changes


def wanted_status(stored: Object, fields: Object) -> Object:
    # The server does not store nulls, so they would look like a change on every run.
    if not fields:
        return dict(stored)
    status: Object = stored | without_nulls(with_unknown(fields, stored))
    for name, value in fields.items():
        if value is None:
            status.pop(name, None)
    return status


def is_same(one: Any, other: Any) -> bool:
    """Python holds True equal to 1, at any depth, and JSON does not."""
    if one is other:
        return True
    if one != other or isinstance(one, bool) != isinstance(other, bool):
        return False
    if isinstance(one, dict):
        return all(is_same(item, other[name]) for name, item in one.items())
    return not isinstance(one, list) or all(map(is_same, one, other))


def _difference(old: Object, new: Object) -> Object:
    """The merge patch that turns one into the other."""
    changes: Object = {name: None for name in old if name not in new}
    for name, value in new.items():
        before = old.get(name)
        if isinstance(before, dict) and isinstance(value, dict):
            if nested := _difference(before, value):
                changes[name] = nested
        elif not is_same(before, value):
            changes[name] = value
    return changes
