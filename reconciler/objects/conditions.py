"""Reading the conditions of a status, and the names in them that users and their tools rely on."""

import re
from typing import Any

from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.values import Object

READY, STALLED = "Ready", "Stalled"  # The types by which Helm and Flux judge an object.
OBSERVED = "observedGeneration"
NEVER_OBSERVED = -1

# The reasons that `ready=` gives.
RECONCILED, REQUEUED, WAITING, PAUSED = "Reconciled", "Requeued", "Waiting", "Paused"
FAILED, TIMED_OUT, CRASHED, UNREADABLE = FAILURE_REASONS = (
    *("ReconcileFailed", "ReconcileTimedOut"),
    *("Crashed", "Unreadable"),
)

_STATUS = path("status")
_ANY_FAILURE = re.compile("|".join(FAILURE_REASONS).encode())


def status_of(entry: Entry) -> Object:
    stored = next(iter(entry.values(_STATUS)), None)
    return stored if isinstance(stored, dict) else {}  # Without a schema, it can be anything.


def conditions_in(status: Object) -> list[Any]:
    listed = status.get("conditions")
    return listed if isinstance(listed, list) else []


def condition_of(status: Object, type_: str) -> Object:
    """Empty if there is none."""
    return next((one for one in conditions_in(status) if is_of_type(one, type_)), {})


def is_of_type(condition: Any, type_: str) -> bool:
    return isinstance(condition, dict) and condition.get("type") == type_


def has_same_spec(one: Entry, other: Entry) -> bool:
    """Whether two states differ at most in their status, and in what follows from writing it."""
    return not (one.unreadable or other.unreadable) and _rest_of(one) == _rest_of(other)


def only_reports_failure(old: Entry, new: Entry) -> bool:
    """Whether this update is the status write of a `ready=` controller whose run has failed."""
    if not _ANY_FAILURE.search(new.json()):  # Nearly every update ends here.
        return False
    before, after = (list(map(_said, conditions_in(status_of(one)))) for one in (old, new))
    reasons = [said[1] for said in after if said not in before]
    return (
        bool(reasons) and all(it in FAILURE_REASONS for it in reasons) and has_same_spec(old, new)
    )


def _said(condition: Any) -> list[Any]:
    fields = condition if isinstance(condition, dict) else {}
    return [fields.get(name) for name in ("type", "reason", "status", "message")]


def _rest_of(entry: Entry) -> Object:
    body = entry.decode()
    metadata = body["metadata"] | {"resourceVersion": None, "generation": None}
    return body | {"status": None, "metadata": metadata}
