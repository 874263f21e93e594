"""The merge patch that brings a stored status to what a run has set."""

import time
from typing import Any

from reconciler.kube.patches import without_nulls
from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.values import Object
from reconciler.typed.structs import with_unknown

_STATUS = path("status")


def status_of(entry: Entry) -> Object:
    stored = next(iter(entry.values(_STATUS)), None)
    return stored if isinstance(stored, dict) else {}  # Without a schema, it can be anything.


def status_patch(
    stored: Object, fields: Object, conditions: dict[str, Object], generation: int, built_in: bool
) -> Object:
    """Empty if there is nothing to write."""
    wanted = wanted_status(stored, fields)
    if conditions:
        merged = list(_conditions_in(wanted))
        for type_, condition in conditions.items():
            old: Object = next((one for one in _conditions_in(stored) if _is_type(one, type_)), {})
            stamped = _stamped(condition, old, generation, built_in)
            position = next((at for at, one in enumerate(merged) if _is_type(one, type_)), None)
            if position is None:
                merged.append(stamped)
            else:
                merged[position] = stamped
        wanted["conditions"] = merged
    changes = _difference(stored, wanted)
    if built_in and "conditions" in changes:
        ours, theirs = _conditions_in(wanted), _conditions_in(stored)
        if len(ours) == len(theirs) and all(map(_is_stored_as, ours, theirs)):
            del changes["conditions"]
    return changes


def wanted_status(stored: Object, fields: Object) -> Object:
    # The server does not store nulls, so they would look like a change on every run.
    status: Object = stored | without_nulls(with_unknown(fields, stored))
    for name, value in fields.items():
        if value is None:
            status.pop(name, None)
    return status


def is_same(one: Any, other: Any) -> bool:
    """Python holds True equal to 1, at any depth, and JSON does not."""
    if one != other or isinstance(one, bool) != isinstance(other, bool):
        return False
    if isinstance(one, dict):
        return all(is_same(item, other[name]) for name, item in one.items())
    return not isinstance(one, list) or all(map(is_same, one, other))


def _conditions_in(status: Object) -> list[Any]:
    listed = status.get("conditions")
    return listed if isinstance(listed, list) else []


def _is_type(condition: Any, type_: str) -> bool:
    return isinstance(condition, dict) and condition.get("type") == type_


def _stamped(condition: Object, stored: Object, generation: int, built_in: bool) -> Object:
    """With its time and generation. The stored one itself, if that says the same."""
    has_same_status = stored.get("status") == condition["status"]
    since = stored.get("lastTransitionTime") if has_same_status else None
    stamps = {"lastTransitionTime": since or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    stamped = condition | stamps | ({"observedGeneration": generation} if generation else {})
    ours_in_stored = {name: stored[name] for name in stamped if name in stored}
    is_unchanged = _is_stored_as(stamped, ours_in_stored) if built_in else stamped == ours_in_stored
    return stored if is_unchanged else stamped


def _is_stored_as(condition: Any, stored: Any) -> bool:
    """A built-in kind omits empty fields, adds null times, and may have no observedGeneration."""
    if not (isinstance(condition, dict) and isinstance(stored, dict)):
        return False
    names = condition.keys() | stored.keys()
    if "observedGeneration" not in stored:
        names -= {"observedGeneration"}
    return all((condition.get(name) or None) == (stored.get(name) or None) for name in names)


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
