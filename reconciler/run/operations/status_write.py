"""Writing the status that a run has gathered, in one request that overwrites nobody."""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from reconciler.errors import Conflict, UnknownFields
from reconciler.kube.conditions import (
    Verdict,
    carried_past,
    with_conditions,
)
from reconciler.kube.http import unknown_fields_error
from reconciler.objects.conditions import (
    OBSERVED,
    STALLED,
    condition_of,
    conditions_in,
    has_same_spec,
    status_of,
)
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, is_built_in, split_key
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations.patching import update
from reconciler.run.operations.reading import fetch
from reconciler.run.operations.status_patch import is_same, status_patch, wanted_status
from reconciler.run.operations.writing import digest_of
from reconciler.run.session import Session
from reconciler.text import some

RETRY_UNKEPT_SECONDS = 600  # The schema may have gained the field by then.

_IN_STATUS = f"status.{OBSERVED}"
_IN_CONDITIONS = f"status.conditions[].{OBSERVED}"

# When the server last refused a field that the runtime adds by itself, by resource and field.
_unkept: dict[tuple[str, str], float] = {}


def flush(session: Session) -> Steps[None]:
    status = session.status
    fields, conditions, seen = status.fields, status.conditions, status.seen
    status.fields, status.conditions, status.seen = {}, {}, {}
    if fields or conditions or (status.ready and status.ready.is_concluded):
        yield from _write(session, fields, conditions, seen)


def flush_meanwhile(session: Session) -> Steps[None]:
    """For a daemon, which may set more, flush or end during this write. So nothing is taken out
    of what it has gathered until that is stored."""
    fields, conditions = dict(session.status.fields), dict(session.status.conditions)
    if fields or conditions:
        yield from _write(session, fields, conditions, {})
    for written, gathered in (
        (fields, session.status.fields),
        (conditions, session.status.conditions),
    ):
        for name, value in written.items():
            latest = gathered.pop(name, value)
            if latest is not value:
                gathered.setdefault(name, latest)


def _write(
    session: Session, fields: Object, conditions: dict[str, Object], seen: dict[str, Entry]
) -> Steps[None]:
    own = session.own
    if own is None or session.own_is_gone:
        return
    resource = yield from session.resolve_own()
    if session.own_may_be_old:
        latest = yield from fetch(session, resource, own.key)
        if latest is None or latest.uid != own.uid:
            return
        # An event is not delivered again with a newer state, so a conflict would never pass.
        own, seen = latest, {}
    subresource = "status" if resource.has_status else None
    if session.writes.urls:
        url = resource.path(*split_key(own.key), subresource or "")
        if any(written.endswith(url) for written in session.writes.urls):
            seen = {}  # The change may be the handler's own, and then every attempt would meet it.
    write = _StatusWrite(session, resource, fields, conditions, seen)
    try:
        result = yield from update(session, resource, own, write.decide, subresource, write.applied)
    except UnknownFields as refusal:
        # The other fields may record work that has been done, so they are written all the same.
        write.note_unknown(refusal.fields)
        own = own if session.own_may_be_old else session.own or own
        result = yield from update(
            session, resource, own, write.decide, subresource, write.applied, is_strict=False
        )
    if result and write.lost:
        raise unknown_fields_error(422, write.lost)
    if result and write.outdated:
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
    lost: Sequence[str] = ()  # The handler's fields for which the schema has no place.
    digest: int = 0

    def applied(self) -> tuple[int, ...]:
        return () if self.lost else (self.digest,)

    def note_unknown(self, names: Sequence[str]) -> None:
        lost = []
        for name in names:
            plain = re.sub(r"\[\d+\]", "[]", name)
            is_stamp = plain.startswith("status.conditions[].") and "conditions" not in self.fields
            if (
                plain == _IN_CONDITIONS
                or is_stamp
                or (plain == _IN_STATUS and OBSERVED not in self.fields)
            ):
                _unkept[self.resource.name, plain] = time.monotonic()
            else:
                lost.append(name)
        self.lost = lost

    def decide(self, entry: Entry) -> Object | None:
        stored, generation = status_of(entry), self._generation_of(entry)
        self.outdated = [name for name in self.seen if self._is_outdated(name, entry, stored)]
        fields, conditions, verdict = self._what_holds(generation)
        built_in = is_built_in(self.resource.group)
        wanted = wanted_status(stored, fields)
        stamp = (
            0 if _unkept and self._is_unkept(_IN_CONDITIONS, conditions_in(stored)) else generation
        )
        gathered = self.session.status
        observes = bool(verdict and gathered.ready and not gathered.ready.has_own_observed)
        wanted = with_conditions(
            wanted,
            stored,
            conditions,
            verdict,
            stamp,
            built_in=built_in,
            keeps_stalled=STALLED not in gathered.all_conditions,
            observes=observes and not self._is_unkept(_IN_STATUS, [stored]),
        )
        changes = status_patch(stored, wanted, built_in)
        if not changes:
            return None
        # The server may default or respell a value, so that it never equals ours.
        about = "status", fields, conditions, verdict and verdict.is_permanent
        self.digest = digest_of(*about, generation)
        if self.digest in entry.applied:
            return None
        if not self.resource.has_status and entry.generation:
            wanted = carried_past(wanted, entry.generation, with_observed=observes)
            changes = status_patch(stored, wanted, built_in)
            self.digest = digest_of(*about, generation + (generation == entry.generation))
        return {"status": changes} if changes else None

    def _what_holds(self, generation: int) -> tuple[Object, dict[str, Object], Verdict | None]:
        session, ready = self.session, self.session.status.ready
        # A daemon's writes may overlap, and the last one must have the latest values.
        latest = session.status.all_fields
        fields = {name: latest[name] for name in self.fields if name not in self.outdated}
        conditions = {type_: session.status.all_conditions[type_] for type_ in self.conditions}
        is_unsure = bool(self.outdated or self.lost or session.may_be_cut_short())
        if OBSERVED in fields and is_unsure:
            del fields[OBSERVED]  # The next run could take that for a reason to skip its work.
            if ready:
                ready.withdraw_observed()
        if ready is None:
            return fields, conditions, None
        has_failed = conditions.get(ready.type, {}).get("status") == "False"
        if is_unsure and not has_failed:
            # The run is about to fail, or may have left its work half done.
            conditions = {type_: it for type_, it in conditions.items() if type_ != ready.type}
            if condition_of(fields, ready.type).get("status") == "True" and session.is_stopping():
                del fields["conditions"]
            return fields, conditions, None
        is_due = ready.all_types and (ready.is_concluded or ready.type in conditions)
        verdict = Verdict(ready.type, ready.all_types, generation, ready.is_permanent)
        return fields, conditions, verdict if is_due else None

    def _generation_of(self, entry: Entry) -> int:
        """Without the subresource, others' status writes make generations that change no spec."""
        given, generation = self.session.given, self.session.generation
        if self.resource.has_status or given is None or entry.generation == generation:
            return generation
        return entry.generation if has_same_spec(given, entry) else generation

    def _is_unkept(self, field: str, stored: list[Object]) -> bool:
        refused_at = _unkept.get((self.resource.name, field), -math.inf)
        is_stored = any(type(one) is dict and OBSERVED in one for one in stored)
        return not is_stored and time.monotonic() < refused_at + RETRY_UNKEPT_SECONDS

    def _is_outdated(self, name: str, entry: Entry, stored: Object) -> bool:
        seen = self.seen[name]
        if seen.version == entry.version:
            return False
        expected = status_of(seen).get(name)
        for before, after in self.session.writes.of_own_object:
            is_earlier = 0 <= before.version < seen.version
            if not is_earlier and is_same(status_of(before).get(name), expected):
                expected = status_of(after).get(name)
        wanted = wanted_status(stored, {name: self.fields[name]}).get(name)
        patched = self.session.status.patched.get(name, wanted)
        return not any(is_same(stored.get(name), ours) for ours in (expected, wanted, patched))
