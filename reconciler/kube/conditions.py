"""Merging conditions into a stored list. Workers do it, and the dispatcher after a crash."""

import time
from typing import Any, NamedTuple

from reconciler.objects.conditions import (
    FAILURE_REASONS,
    OBSERVED,
    READY,
    STALLED,
    condition_of,
    conditions_in,
    is_of_type,
)
from reconciler.objects.values import Object


class Verdict(NamedTuple):
    """How a run of a `ready=` controller ended, beyond what its own condition says."""

    type: str
    all_types: tuple[str, ...]  # Those of all the controllers that handle this object.
    generation: int
    is_permanent: bool = False


def with_conditions(
    wanted: Object,
    stored: Object,
    conditions: dict[str, Object],
    verdict: Verdict | None,
    generation: int,
    *,
    built_in: bool,
    keeps_stalled: bool = True,
    observes: bool = True,
) -> Object:
    """The `wanted` status with these conditions, and with what follows from the verdict."""
    status = dict(wanted)
    if conditions:
        status["conditions"] = _merged_conditions(status, stored, conditions, generation, built_in)
    if verdict and keeps_stalled and conditions_in(status):
        status["conditions"] = _with_stalled(status, stored, verdict, generation)
    if verdict and observes:
        status[OBSERVED] = _observed_generation(status, verdict)
    return status


def _merged_conditions(
    wanted: Object, stored: Object, conditions: dict[str, Object], generation: int, built_in: bool
) -> list[Any]:
    """Those of the `wanted` status, with these in place of the ones of the same type."""
    merged = list(conditions_in(wanted))
    for type_, condition in conditions.items():
        stamped = _stamped(condition, condition_of(stored, type_), generation, built_in)
        position = next((at for at, one in enumerate(merged) if is_of_type(one, type_)), None)
        if position is None:
            merged.append(stamped)
        else:
            merged[position] = stamped
    return merged


def _observed_generation(status: Object, verdict: Verdict) -> int:
    """The latest generation that every controller has reported on."""
    others = [condition_of(status, type_) for type_ in verdict.all_types if type_ != verdict.type]
    # A schema may have no place for a condition's generation.
    stamps = [one.get(OBSERVED, verdict.generation) if one else 0 for one in others]
    least = min([verdict.generation, *(stamp for stamp in stamps if type(stamp) is int)])
    # Tools read no condition but Ready and Stalled, so only this field can show another's delay.
    is_held_up = any(condition_of(status, it).get("status") != "True" for it in verdict.all_types)
    said = (condition_of(status, type_).get("status") for type_ in (READY, STALLED))
    looks_done = [one == "True" for one in said] == [True, False]
    return min(least, verdict.generation - 1) if is_held_up and looks_done else least


def _with_stalled(wanted: Object, stored: Object, verdict: Verdict, generation: int) -> list[Any]:
    """The conditions, with `Stalled` for exactly as long as some controller has failed for good.

    Its message quotes each such controller's condition, which is how the others know of them.
    """
    stalled, listed = condition_of(wanted, STALLED), conditions_in(wanted)
    is_ours = stalled.get("reason") in FAILURE_REASONS
    if STALLED in verdict.all_types or not (is_ours or verdict.is_permanent):
        return listed
    quotes: dict[str, Any] = {}
    for type_ in verdict.all_types:
        one = condition_of(wanted, type_)
        quote = f"{type_}: {one.get('message')}"
        is_quoted = is_ours and quote in str(stalled.get("message"))
        is_stalled = verdict.is_permanent if type_ == verdict.type else is_quoted
        if is_stalled and one.get("reason") in FAILURE_REASONS:
            quotes[quote] = one["reason"]
    if not quotes:
        return [one for one in listed if not is_of_type(one, STALLED)]
    reason, message = next(iter(quotes.values())), " ".join(quotes)
    condition = {"type": STALLED, "status": "True", "reason": reason, "message": message}
    return _merged_conditions(wanted, stored, {STALLED: condition}, generation, built_in=False)


def carried_past(status: Object, generation: int, *, with_observed: bool) -> Object:
    """For a kind without the status subresource, where a status write makes the next generation.

    Whatever was true of this generation is true of that one. Left behind, each condition would be
    written again by its controller, which would outdate the others in turn.
    """

    def carried(one: Any) -> Any:
        is_current = isinstance(one, dict) and one.get(OBSERVED) == generation
        return one | {OBSERVED: generation + 1} if is_current else one

    if conditions := conditions_in(status):
        status = status | {"conditions": list(map(carried, conditions))}
    return dict(carried(status)) if with_observed else status


def _stamped(condition: Object, stored: Object, generation: int, built_in: bool) -> Object:
    """With its time and generation. The stored one itself, if that says the same."""
    has_same_status = stored.get("status") == condition["status"]
    since = stored.get("lastTransitionTime") if has_same_status else None
    stamps = {"lastTransitionTime": since or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    stamped = condition | stamps | ({OBSERVED: generation} if generation else {})
    ours_in_stored = {name: stored[name] for name in stamped if name in stored}
    is_unchanged = is_stored_as(stamped, ours_in_stored) if built_in else stamped == ours_in_stored
    return stored if is_unchanged else stamped


def is_stored_as(condition: Any, stored: Any) -> bool:
    """A built-in kind omits empty fields, adds null times, and may have no observedGeneration."""
    if not (isinstance(condition, dict) and isinstance(stored, dict)):
        return False
    names = condition.keys() | stored.keys()
    if OBSERVED not in stored:
        names -= {OBSERVED}
    return all((condition.get(name) or None) == (stored.get(name) or None) for name in names)
