"""Noticing that someone keeps undoing a key's write, and finding out who, and which field."""

from typing import Any

import msgspec

from reconciler.errors import ApiError
from reconciler.kube.http import Response
from reconciler.objects.differences import ABSENT, Place, differences, spelled, without_bookkeeping
from reconciler.objects.entry import version_number
from reconciler.objects.fights import REPAIRS_IN_A_FIGHT, describe_fight, rest_after
from reconciler.objects.paths import path
from reconciler.objects.values import Object
from reconciler.run.effects import Call, Steps
from reconciler.run.operations import events
from reconciler.run.operations.managed_fields import depth_owned
from reconciler.run.session import Session
from reconciler.wire import Fought

_VERSION = path("metadata.resourceVersion")

CURE = "This key slows down, to once a minute. Have one of the two leave that field alone."


def send_watchfully(
    session: Session, call: Call, digest: int, version: str | None
) -> Steps[Response]:
    """Send a write of an object that is at this version. The same wish has the same `digest`.

    Only a write that has been needed several times in a row costs a read, which shows the cause.
    """
    repairs = session.host.repairs
    topic = session.controller, session.key, call.resource, call.key, call.verb, call.subresource
    count = repairs.count(topic, digest) + 1
    before = (yield from _with_managers(session, call)) if count >= REPAIRS_IN_A_FIGHT else None
    response = yield from session.send(call)
    if not response.ok:
        return response
    if before and (undone := _undone(before, msgspec.json.decode(response.body), call)):
        field, manager = (session.secrets.masked(text) for text in undone)
        _tell(
            session, Fought(session.run, call.resource, call.key, field, manager, rest_after(count))
        )
        repairs.note(topic, digest, count)
    elif count == REPAIRS_IN_A_FIGHT:  # Nobody has undone anything.
        repairs.note(topic, digest, 0)
    elif count < REPAIRS_IN_A_FIGHT and _VERSION.values(response.body) != [version]:
        repairs.note(topic, digest, count)
    return response


def _with_managers(session: Session, write: Call) -> Steps[Object | None]:
    """The cache keeps no record of other managers."""
    call = Call.of("get", write.resource, write.key, write.subresource)
    try:
        response: Response = yield from session.effects.perform(call)
    except ApiError:
        return None
    return msgspec.json.decode(response.body, type=Object) if response.ok else None


def _undone(before: Object, after: Object, call: Call) -> tuple[str, str] | None:
    """A field that the write has had to put right, and the manager that had changed it."""
    old, new = (version_number(it["metadata"].get("resourceVersion", "")) for it in (before, after))
    if old == new:
        return None
    ours = call.request.query.get("fieldManager")
    records = before["metadata"].get("managedFields") or ()
    others = [one for one in records if one.get("manager", ours) != ours]
    removed: list[Place] = []
    for place, value, _ in differences(without_bookkeeping(before), without_bookkeeping(after)):
        # Its controller may have written the status between our read and our write.
        if place[:1] == ("status",) and call.resource.has_status and call.subresource != "status":
            continue
        if value is ABSENT:
            removed.append(place)
        elif manager := _owner_among(others, before, place):
            return spelled(place), manager
        elif not records:  # A Scale has none.
            return spelled(place), ""
    return (spelled(removed[0]), "") if removed else None  # A removal leaves no record.


def _owner_among(records: list[Any], obj: Object, place: Place) -> str:
    owners = [(depth_owned(it.get("fieldsV1") or {}, obj, place), it["manager"]) for it in records]
    depth, manager = max(owners, default=(0, ""))
    return str(manager) if depth else ""


def _tell(session: Session, fight: Fought) -> None:
    text = describe_fight(fight.resource.kind, fight.key, fight.field, fight.manager)
    session.host.report(fight)
    session.warn_once(f"{text} {CURE}")
    events.record(session, "FieldFight", text, warning=True)
