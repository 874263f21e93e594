"""Merging conditions into a stored list. Workers do it, and the dispatcher after a crash."""

import time
from typing import Any

from reconciler.objects.values import Object

# The reasons that `ready=` gives for a run that failed. Users' alerts name them.
FAILED, TIMED_OUT, CRASHED, UNREADABLE = FAILURE_REASONS = (
    *("ReconcileFailed", "ReconcileTimedOut"),
    *("Crashed", "Unreadable"),
)


def conditions_in(status: Object) -> list[Any]:
    listed = status.get("conditions")
    return listed if isinstance(listed, list) else []


def condition_of(status: Object, type_: str) -> Object:
    """Empty if there is none."""
    return next((one for one in conditions_in(status) if _is_type(one, type_)), {})


def merged_conditions(
    wanted: Object, stored: Object, conditions: dict[str, Object], generation: int, built_in: bool
) -> list[Any]:
    """Those of the `wanted` status, with these in place of the ones of the same type."""
    merged = list(conditions_in(wanted))
    for type_, condition in conditions.items():
        stamped = _stamped(condition, condition_of(stored, type_), generation, built_in)
        position = next((at for at, one in enumerate(merged) if _is_type(one, type_)), None)
        if position is None:
            merged.append(stamped)
        else:
            merged[position] = stamped
    return merged


def _is_type(condition: Any, type_: str) -> bool:
    return isinstance(condition, dict) and condition.get("type") == type_


def _stamped(condition: Object, stored: Object, generation: int, built_in: bool) -> Object:
    """With its time and generation. The stored one itself, if that says the same."""
    has_same_status = stored.get("status") == condition["status"]
    since = stored.get("lastTransitionTime") if has_same_status else None
    stamps = {"lastTransitionTime": since or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    stamped = condition | stamps | ({"observedGeneration": generation} if generation else {})
    ours_in_stored = {name: stored[name] for name in stamped if name in stored}
    is_unchanged = is_stored_as(stamped, ours_in_stored) if built_in else stamped == ours_in_stored
    return stored if is_unchanged else stamped


def is_stored_as(condition: Any, stored: Any) -> bool:
    """A built-in kind omits empty fields, adds null times, and may have no observedGeneration."""
    if not (isinstance(condition, dict) and isinstance(stored, dict)):
        return False
    names = condition.keys() | stored.keys()
    if "observedGeneration" not in stored:
        names -= {"observedGeneration"}
    return all((condition.get(name) or None) == (stored.get(name) or None) for name in names)
