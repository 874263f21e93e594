"""Noticing that someone keeps undoing a key's write, and finding out who, and which field."""

import time
from copy import deepcopy

import msgspec

from reconciler.errors import ApiError
from reconciler.kube.http import Response
from reconciler.objects.differences import Place, differences, spelled, without_bookkeeping
from reconciler.objects.fights import REPAIRS_IN_A_FIGHT, describe_fight, rest_after
from reconciler.objects.marks import APPLIED_BY, hide_marks, marks_in
from reconciler.objects.paths import path
from reconciler.objects.values import Object
from reconciler.run.effects import Call, Steps
from reconciler.run.operations import events
from reconciler.run.operations.managed_fields import depth_owned
from reconciler.run.repairs import Streak
from reconciler.run.session import Session
from reconciler.wire import Fought

_VERSION = path("metadata.resourceVersion")
_MAKING = "making"

CREATION = "the creation"  # It stands where a field would.
CURE = "This key slows down, to once a minute. Have one of the two leave it alone."


def send_watchfully(
    session: Session, call: Call, digest: int, version: str | None
) -> Steps[Response]:
    """Send a write of an object that is at this version. The same wish has the same `digest`.

    Only a write that has been needed several times in a row costs a read, which shows the cause.
    """
    updates = session.host.repairs.of(
        (session.controller, session.queue_key, call.resource, call.key)
    )
    streak = updates.streaks.get(verb := call.verb + call.subresource)
    is_anothers = version is None or version != updates.version
    is_examined = is_anothers and streak is not None and streak.is_suspect(digest)
    before = (yield from _with_managers(session, call)) if is_examined else None
    response = yield from session.send(call)
    if not response.ok:
        return response
    version = before["metadata"].get("resourceVersion") if before else version
    updates.version = next(iter(_VERSION.values(response.body)), None)
    if not is_anothers or updates.version == version:
        return response
    streak, updates.at = updates.streaks.setdefault(verb, Streak()), time.monotonic()
    if before:
        _examine(session, call, streak, digest, before, msgspec.json.decode(response.body))
    elif is_examined:  # It may not be read.
        streak.acquit()
    else:
        streak.repairs = streak.repairs + 1 if digest == streak.digest else 1
        streak.unexamined += 1
    streak.digest = digest
    return response


def note_making(session: Session, call: Call, wish: int) -> None:
    """An object that the key must make again and again is being deleted or replaced by someone."""
    repairs, ours = session.host.repairs, (session.controller, session.queue_key)
    updates, now = repairs.of((*ours, call.resource, call.key)), time.monotonic()
    earlier = updates.streaks.get(_MAKING)
    is_again = earlier and earlier.digest == wish and not repairs.has_deleted(ours, updates.at)
    count = earlier.repairs + 1 if earlier and is_again else 0
    # What was known of the last object's fields says nothing of this one's.
    updates.streaks, updates.at = {_MAKING: Streak(wish, count)}, now
    if count >= REPAIRS_IN_A_FIGHT:
        _tell(
            session, Fought(session.run, call.resource, call.key, CREATION, "", rest_after(count))
        )


def _with_managers(session: Session, write: Call) -> Steps[Object | None]:
    """The cache keeps no record of other managers."""
    call = Call.of("get", write.resource, write.key, write.subresource)
    try:
        response: Response = yield from session.effects.perform(call)
    except ApiError:
        return None
    return msgspec.json.decode(response.body, type=Object) if response.ok else None


def _examine(
    session: Session, call: Call, streak: Streak, digest: int, before: Object, after: Object
) -> None:
    """A field has been undone if this write and the last both had to put it right."""
    ours, earlier = call.request.query.get("fieldManager", ""), streak.changed
    # The object's controller may have written the status between our read and our write.
    skips_status = call.resource.has_status and call.subresource != "status"
    old, new = (hide_marks(deepcopy(without_bookkeeping(it))) for it in (before, after))
    changes = {
        spelled(one.place): one
        for one in differences(old, new)
        if not (skips_status and one.place[:1] == ("status",))
    }
    streak.changed = {field: hash(repr(one.after)) for field, one in changes.items()}
    if earlier is None:
        streak.repairs = streak.repairs + 1 if digest == streak.digest else 1
        return
    managers = {it: _manager_of(before, changes[it].place) for it in changes if it in earlier}
    same = [field for field in managers if earlier[field] == streak.changed[field]]
    if not (undone := same or [it for it in managers if managers[it] not in ("", ours)]):
        streak.acquit()
        return
    streak.repairs += 1
    if streak.repairs >= REPAIRS_IN_A_FIGHT:
        field, manager = undone[0], managers[undone[0]]
        if manager == ours:
            applier = marks_in(before).get(session.host.operator_name + APPLIED_BY, "")
            is_named = applier not in ("", f"{session.controller} {session.queue_key}")
            manager += f" (for {applier if is_named else 'another of its keys'})"
        field, manager = map(session.secrets.masked, (field, manager))
        rest = rest_after(streak.repairs)
        _tell(session, Fought(session.run, call.resource, call.key, field, manager, rest))


def _manager_of(obj: Object, place: Place) -> str:
    """Empty for a field that someone has removed, since that leaves no record."""
    records = obj["metadata"].get("managedFields") or ()
    owners = [
        (depth_owned(it.get("fieldsV1") or {}, obj, place), it.get("manager", "")) for it in records
    ]
    depth, manager = max(owners, default=(0, ""))
    return str(manager) if depth else ""


def _tell(session: Session, fight: Fought) -> None:
    text = describe_fight(fight.resource.kind, fight.key, fight.field, fight.manager)
    session.host.report(fight)
    session.warn_once(f"{text} {CURE}")
    events.record(session, "FieldFight", text, warning=True)
