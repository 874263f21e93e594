"""Status fields and conditions, gathered during a run and written once."""

import contextlib
import re
import time
from typing import Any, cast

import msgspec

from reconciler.api.conversion import to_builtins
from reconciler.api.reading import fetch
from reconciler.api.session import Session, Steps
from reconciler.api.structs import Resource, Struct, Written, wire_names, with_unknown
from reconciler.api.values import Object, shown
from reconciler.api.writing import update
from reconciler.kube.objects import Entry
from reconciler.kube.paths import path

MAX_MESSAGE = 32768
MAX_CHECKED = 1000

_STATUS = path("status")
_REASON = re.compile(r"[A-Za-z](?:[A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?")

_checked: set[tuple[str, str]] = set()  # The controllers and fields that this worker has written.


def set_status(session: Session, fields: object) -> None:
    _check_has_object(session)
    plain = to_builtins({"status": fields})["status"]
    if not isinstance(plain, dict) or isinstance(fields, Resource):
        raise ValueError(f"set_status takes the status's fields, not {type(fields).__name__}.")
    if isinstance(plain, Written):
        # Unknown fields stay as they are stored, which may be newer than the struct's copy.
        plain = {name: value for name, value in plain.items() if name in plain.known}
        # Conditions are shared: a mere default or an untouched copy must not overwrite them.
        if "conditions" in plain and (
            plain["conditions"] == [] or _has_seen_conditions(session, cast(Struct, fields))
        ):
            del plain["conditions"]
    session.status.update(plain)


def set_condition(
    session: Session, type_: str, status: bool | str | None, reason: str, message: str
) -> None:
    _check_has_object(session)
    text = "Unknown" if status is None else str(status)
    if not isinstance(type_, str) or not type_:
        raise ValueError(f"A condition's type is a name like 'Ready', not {shown(type_)}.")
    if text not in ("True", "False", "Unknown"):
        raise ValueError(
            f"The status of {type_} must be True, False or 'Unknown', not {shown(status)}."
        )
    if not isinstance(reason, str) or not _REASON.fullmatch(reason):
        raise ValueError(
            f"The reason of {type_} must be one word like 'RolloutComplete', not {shown(reason)}. "
            "Put sentences in message=."
        )
    cut = str(message).encode(errors="replace")[:MAX_MESSAGE].decode(errors="ignore")
    condition = to_builtins({"type": type_, "status": text, "reason": reason, "message": cut})
    session.conditions[condition["type"]] = condition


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
        old, generation = _status_of(entry), session.generation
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

    subresource = "status" if resource.has_status else None
    result = yield from update(session, resource, own, decide, subresource)
    if result and result is not own:
        _warn_of_pruning(session, result, fields | ({"conditions": True} if conditions else {}))


def _has_seen_conditions(session: Session, struct: Struct) -> bool:
    """Whether they are a copy from this run. Compared decoded, since a time has many spellings."""
    name = wire_names(type(struct))["conditions"]
    for entry in (session.given, session.own, *session.own_changes.values()):
        if entry and session.own and entry.uid == session.own.uid:
            with contextlib.suppress(msgspec.ValidationError):
                seen = msgspec.convert(_status_of(entry), type(struct), str_keys=True)
                if getattr(seen, name) == getattr(struct, name):
                    return True
    return False


def _warn_of_pruning(session: Session, result: Entry, written: Object) -> None:
    for name, value in written.items():
        field = (session.controller, name)
        # Built-in kinds leave out what is empty.
        if not value or field in _checked or len(_checked) >= MAX_CHECKED:
            continue
        _checked.add(field)
        if name not in _status_of(result):
            session.log.warning(
                "The server did not keep status.%s, so every run writes it again. "
                "Use its name on the wire, or add it to the kind's schema.",
                name,
            )


def _status_of(entry: Entry) -> Object:
    stored = next(iter(_STATUS.values(entry.raw)), None)
    return stored if isinstance(stored, dict) else {}  # No schema, no guarantee.


def _check_has_object(session: Session) -> None:
    session.check_writable()
    if session.own is None:
        raise ValueError(
            "An aggregate has no object whose status could be set. "
            "Use ctx.patch(obj, ..., subresource='status')."
        )


def _wanted(old: Object, fields: Object, conditions: dict[str, Object], generation: int) -> Object:
    status: Object = old | _without_nulls(with_unknown(fields, old))
    for name, value in fields.items():
        if value is None:
            status.pop(name, None)
    if conditions:
        merged, stored = _conditions_by_type(status), _conditions_by_type(old)
        for type_, condition in conditions.items():
            merged[type_] = _stamped(condition, stored.get(type_, {}), generation)
        status["conditions"] = list(merged.values())
    return status


def _conditions_by_type(status: Object) -> dict[str | int, Any]:
    """What someone else stored without a type is kept too, under its position."""
    listed = status.get("conditions")
    by_type: dict[str | int, Any] = {}
    for position, one in enumerate(listed if isinstance(listed, list) else ()):
        type_ = one.get("type") if isinstance(one, dict) else None
        by_type[type_ if isinstance(type_, str) else position] = one
    return by_type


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
        elif not _same(before, value):
            changes[name] = value
    return changes


def _same(one: Any, other: Any) -> bool:
    """Python holds True equal to 1, at any depth, and JSON does not."""
    if one != other or isinstance(one, bool) != isinstance(other, bool):
        return False
    if isinstance(one, dict):
        return all(_same(item, other[name]) for name, item in one.items())
    return not isinstance(one, list) or all(map(_same, one, other))
