"""Status fields and conditions, gathered during a run and written once."""

import re
import time
from typing import Any

from reconciler.api.conversion import to_builtins
from reconciler.api.reading import fetch
from reconciler.api.session import Session, Steps
from reconciler.api.values import Object
from reconciler.api.writing import update
from reconciler.kube.objects import Entry
from reconciler.kube.paths import path

MAX_MESSAGE = 32768

_STATUS = path("status")
_REASON = re.compile(r"[A-Za-z](?:[A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?")


def set_status(session: Session, fields: object) -> None:
    _check_has_object(session)
    plain = to_builtins({"status": fields})["status"]
    if not isinstance(plain, dict):
        raise ValueError(f"set_status takes the status's fields, not {type(fields).__name__}.")
    session.status.update(plain)


def set_condition(
    session: Session, type_: str, status: bool | str | None, reason: str, message: str
) -> None:
    _check_has_object(session)
    text = "Unknown" if status is None else str(status)
    if not isinstance(type_, str) or not type_:
        raise ValueError(f"A condition's type is a name like 'Ready', not {type_!r}.")
    if text not in ("True", "False", "Unknown"):
        raise ValueError(f"The status of {type_} must be True, False or 'Unknown', not {status!r}.")
    if not isinstance(reason, str) or not _REASON.fullmatch(reason):
        raise ValueError(
            f"The reason of {type_} must be one word like 'RolloutComplete', not {reason!r}. "
            "Put sentences in message=."
        )
    cut = str(message).encode(errors="replace")[:MAX_MESSAGE].decode(errors="ignore")
    session.conditions[type_] = {"type": type_, "status": text, "reason": reason, "message": cut}


def flush(session: Session) -> Steps[None]:
    fields, conditions, own = session.status, session.conditions, session.own
    if not (fields or conditions) or own is None or session.own_is_gone:
        return
    session.status, session.conditions = {}, {}
    resource = yield from session.resolve_own()
    if session.own_may_be_old:
        latest = yield from fetch(session, resource, own.key)
        if latest is None or latest.uid != own.uid:
            return
        own = latest

    def decide(entry: Entry) -> Object | None:
        old: Object = next(iter(_STATUS.values(entry.raw)), {})
        generation = session.generation
        changes = _difference(old, _wanted(old, fields, conditions, generation))
        if (
            changes
            and conditions
            and not resource.has_status
            and entry.generation == generation > 0
        ):
            # Without the subresource, this very write makes the next generation.
            changes = _difference(old, _wanted(old, fields, conditions, generation + 1))
        return {"status": changes} if changes else None

    yield from update(session, resource, own, decide, "status" if resource.has_status else None)


def _check_has_object(session: Session) -> None:
    session.check_writable()
    if session.own is None:
        raise ValueError(
            "An aggregate has no object whose status could be set. "
            "Use ctx.patch(obj, ..., subresource='status')."
        )


def _wanted(old: Object, fields: Object, conditions: dict[str, Object], generation: int) -> Object:
    status: Object = old | _without_nulls(fields)
    for name, value in fields.items():
        if value is None:
            status.pop(name, None)
    if conditions:
        merged = {one.get("type"): one for one in status.get("conditions") or ()}
        stored = {one.get("type"): one for one in old.get("conditions") or ()}
        for type_, condition in conditions.items():
            merged[type_] = _stamped(condition, stored.get(type_, {}), generation)
        status["conditions"] = list(merged.values())
    return status


def _stamped(condition: Object, stored: Object, generation: int) -> Object:
    since = (
        stored.get("lastTransitionTime") if stored.get("status") == condition["status"] else None
    )
    stamps = {"lastTransitionTime": since or time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    return condition | stamps | ({"observedGeneration": generation} if generation else {})


def _without_nulls(value: Any) -> Any:
    """The server does not store them, so they would look like a change on every run."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _difference(old: Object, new: Object) -> Object:
    """The merge patch that turns one into the other."""
    changes: Object = {name: None for name in old if name not in new}
    for name, value in new.items():
        before = old.get(name)
        if isinstance(before, dict) and isinstance(value, dict):
            if nested := _difference(before, value):
                changes[name] = nested
        elif before != value or isinstance(before, bool) != isinstance(value, bool):
            changes[name] = value
    return changes
