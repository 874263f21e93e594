"""Gathering a run's status fields and conditions, which `status_write` then writes at once."""

import contextlib
import re
from typing import cast

import msgspec

from reconciler.objects.conditions import OBSERVED, status_of
from reconciler.objects.values import shown
from reconciler.run.session import Session
from reconciler.typed.conversion import to_builtins
from reconciler.typed.decoding import decode
from reconciler.typed.spelling import check_keys
from reconciler.typed.structs import Resource, Struct, StructDict, wire_names

MAX_MESSAGE = 32768

_REASON = re.compile(r"[A-Za-z](?:[A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?")


def set_status(session: Session, fields: object) -> None:
    _check_has_object(session)
    plain = to_builtins({"status": fields})["status"]
    if not isinstance(plain, dict) or isinstance(fields, Resource):
        raise ValueError(f"set_status takes the status's fields, not {type(fields).__name__}.")
    is_struct = isinstance(plain, StructDict)
    if isinstance(plain, StructDict):
        # Unknown fields stay as they are stored, which may be newer than the struct's copy.
        # So does a null that was read, which here would mean to remove its field.
        plain = {name: it for name, it in plain.items() if name in plain.known and it is not None}
    else:
        check_keys(session.kind, plain, under="status")
    if session.status.ready and session.seen and OBSERVED in plain:
        session.status.ready.take_observed(plain, status_of(session.seen))
    # Conditions are shared: a mere default or an untouched copy must not overwrite them.
    has_conditions = is_struct and "conditions" in plain
    if has_conditions and (
        plain["conditions"] == [] or _has_seen_conditions(session, cast(Struct, fields))
    ):
        del plain["conditions"]
    session.status.all_fields.update(plain)
    session.status.fields.update(plain)
    if session.seen:
        session.status.seen.update(dict.fromkeys(plain, session.seen))
    if session.status.on_set:
        session.status.on_set()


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
    check_reason(type_, reason)
    cut = (
        session.secrets.masked(str(message))
        .encode(errors="replace")[:MAX_MESSAGE]
        .decode(errors="ignore")
    )
    condition = to_builtins({"type": type_, "status": text, "reason": reason, "message": cut})
    session.status.all_conditions[condition["type"]] = session.status.conditions[
        condition["type"]
    ] = condition

    if session.status.on_set:
        session.status.on_set()


def check_reason(of: str, reason: object) -> None:
    if not isinstance(reason, str) or not _REASON.fullmatch(reason):
        raise ValueError(
            f"The reason of {of} must be one word like 'RolloutComplete', not {shown(reason)}. "
            "Put sentences in message=."
        )


def _has_seen_conditions(session: Session, struct: Struct) -> bool:
    """Whether they are a copy from this run. Compared decoded, since a time has many spellings."""
    name = wire_names(type(struct))["conditions"]
    for entry in (session.given, session.seen, session.own, *session.writes.results.values()):
        if entry and session.own and entry.uid == session.own.uid:
            with contextlib.suppress(msgspec.ValidationError):
                seen = decode(status_of(entry), type(struct))
                if getattr(seen, name) == getattr(struct, name):
                    return True
    return False


def _check_has_object(session: Session) -> None:
    session.check_writable()
    if session.own is None:
        raise ValueError(
            "An aggregate or a task has no object whose status could be set. "
            "Use ctx.patch(obj, ..., subresource='status')."
        )
