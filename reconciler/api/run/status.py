"""Status fields and conditions, gathered during a run and written once."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import msgspec

from reconciler.api.run.reading import fetch
from reconciler.api.run.session import Session, Steps
from reconciler.api.run.status_patch import is_same, status_of, status_patch, wanted_status
from reconciler.api.run.writing import digest_of, update
from reconciler.errors import Conflict
from reconciler.log_once import LogOnce
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, is_built_in, split_key
from reconciler.objects.values import Object, shown
from reconciler.text import some
from reconciler.typed.conversion import to_builtins
from reconciler.typed.decoding import decode
from reconciler.typed.spelling import keys_warning
from reconciler.typed.structs import Resource, Struct, StructDict, wire_names

MAX_MESSAGE = 32768

_REASON = re.compile(r"[A-Za-z](?:[A-Za-z0-9_,:]{0,1022}[A-Za-z0-9_])?")

_pruning_checks = LogOnce()  # Only a controller's first write of each field is checked.


def set_status(session: Session, fields: object) -> None:
    _check_has_object(session)
    plain = to_builtins({"status": fields})["status"]
    if not isinstance(plain, dict) or isinstance(fields, Resource):
        raise ValueError(f"set_status takes the status's fields, not {type(fields).__name__}.")
    if isinstance(plain, StructDict):
        # Unknown fields stay as they are stored, which may be newer than the struct's copy.
        plain = {name: value for name, value in plain.items() if name in plain.known}
        # Conditions are shared: a mere default or an untouched copy must not overwrite them.
        if "conditions" in plain and (
            plain["conditions"] == [] or _has_seen_conditions(session, cast(Struct, fields))
        ):
            del plain["conditions"]
    else:
        session.warn_once(keys_warning(session.kind, plain, under="status"))
    session.status.update(plain)
    session.status_given.update(plain)
    if session.seen:
        session.status_seen.update(dict.fromkeys(plain, session.seen))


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
    session.condition_types.add(condition["type"])


def flush(session: Session) -> Steps[None]:
    own = session.own
    if not (session.status or session.conditions) or own is None or session.own_is_gone:
        return
    fields, conditions, seen = session.status, session.conditions, session.status_seen
    session.status, session.conditions, session.status_seen = {}, {}, {}
    resource = yield from session.resolve_own()
    if session.own_may_be_old:
        latest = yield from fetch(session, resource, own.key)
        if latest is None or latest.uid != own.uid:
            return
        # An event is not delivered again with a newer state, so a conflict would never pass.
        own, seen = latest, {}
    subresource = "status" if resource.has_status else None
    if session.outside_writes:
        url = resource.path(*split_key(own.key), subresource or "")
        if any(written.endswith(url) for written in session.outside_writes):
            seen = {}  # The change may be the handler's own, and then every attempt would meet it.
    write = _StatusWrite(session, resource, fields, conditions, seen)
    result = yield from update(session, resource, own, write.decide, subresource, write.applied)
    if result is None:
        return
    if result is not own:
        written = {name: value for name, value in fields.items() if name not in write.outdated}
        _warn_of_pruning(session, result, written | ({"conditions": True} if conditions else {}))
    if write.outdated:
        names = some([f"status.{name}" for name in write.outdated])
        raise Conflict(
            409,
            "Conflict",
            f"Someone else changed {names} of {resource.kind} {own.key} after this run read it, "
            "so the run's value is not written. If the handler did that through another client, "
            "read the object with ctx.get(..., live=True) before set_status",
        )


@dataclass
class _StatusWrite:
    """Decides on the patch, anew for each state of the object that it is shown."""

    session: Session
    resource: ResourceType
    fields: Object
    conditions: dict[str, Object]
    seen: dict[str, Entry]  # For each field, the state that the handler computed it from.
    outdated: Sequence[str] = ()  # The fields that someone else has changed since that state.
    digest: int = 0

    def applied(self) -> tuple[int, ...]:
        return (self.digest,)

    def decide(self, entry: Entry) -> Object | None:
        stored, generation = status_of(entry), self.session.generation
        self.outdated = [name for name in self.seen if self._is_outdated(name, entry, stored)]
        fields = {name: it for name, it in self.fields.items() if name not in self.outdated}
        conditions, built_in = self.conditions, is_built_in(self.resource.group)
        if self.outdated:  # The run is about to fail.
            conditions = {at: it for at, it in conditions.items() if at != self.session.good_news}
        changes = status_patch(stored, fields, conditions, generation, built_in)
        if not changes:
            return None
        # The server may prune, default or respell a value, so that it never equals ours.
        self.digest = digest_of("status", fields, conditions, generation)
        if self.digest in entry.applied:
            return None
        if conditions and not self.resource.has_status and entry.generation == generation > 0:
            # Without the subresource, this very write makes the next generation.
            changes = status_patch(stored, fields, conditions, generation + 1, built_in)
            self.digest = digest_of("status", fields, conditions, generation + 1)
        return {"status": changes} if changes else None

    def _is_outdated(self, name: str, entry: Entry, stored: Object) -> bool:
        seen = self.seen[name]
        if seen.version == entry.version:
            return False
        expected = status_of(seen).get(name)
        for before, after in self.session.own_steps:
            is_earlier = 0 <= before.version < seen.version
            if not is_earlier and is_same(status_of(before).get(name), expected):
                expected = status_of(after).get(name)
        wanted = wanted_status(stored, {name: self.fields[name]}).get(name)
        patched = self.session.status_patched.get(name, wanted)
        return not any(is_same(stored.get(name), ours) for ours in (expected, wanted, patched))


def _has_seen_conditions(session: Session, struct: Struct) -> bool:
    """Whether they are a copy from this run. Compared decoded, since a time has many spellings."""
    name = wire_names(type(struct))["conditions"]
    for entry in (session.given, session.seen, session.own, *session.own_changes.values()):
        if entry and session.own and entry.uid == session.own.uid:
            with contextlib.suppress(msgspec.ValidationError):
                seen = decode(status_of(entry), type(struct))
                if getattr(seen, name) == getattr(struct, name):
                    return True
    return False


def _warn_of_pruning(session: Session, result: Entry, written: Object) -> None:
    for name, value in written.items():
        # Built-in kinds leave out what is empty.
        is_first = value and _pruning_checks.is_due((session.controller, name))
        if is_first and name not in status_of(result):
            session.log.warning(
                "The server did not keep status.%s. "
                "Use its name on the wire, or add it to the kind's schema.",
                name,
            )


def _check_has_object(session: Session) -> None:
    session.check_writable()
    if session.own is None:
        raise ValueError(
            "An aggregate or a task has no object whose status could be set. "
            "Use ctx.patch(obj, ..., subresource='status')."
        )
