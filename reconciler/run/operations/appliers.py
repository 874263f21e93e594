"""Keeping two keys that apply one object from removing each other's fields.

All keys share the operator's field manager, and an apply removes what that manager applied before
and now leaves out. So the object records whose apply the manager's fields come from. Another key
may apply the same fields, or more, but it may remove some only once that key is gone.
"""

from collections import OrderedDict
from contextlib import suppress
from typing import NamedTuple

from reconciler.errors import ApiError, Conflict
from reconciler.objects.entry import Entry
from reconciler.objects.marks import APPLIED_BY, MADE_BY, with_annotations
from reconciler.objects.resource import ResourceType, split_cluster
from reconciler.objects.selectors import labels_match
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations import managed_fields, ownership, reading
from reconciler.run.operations.owned_kinds import served
from reconciler.run.session import Session
from reconciler.text import some
from reconciler.wire import Enqueue, IsKey

MAX_STATUS_APPLIERS = 10_000


class Applier(NamedTuple):
    controller: str
    key: str


# A write of the status cannot change an annotation, so the worker remembers these, by UID.
_status_appliers: OrderedDict[str, Applier] = OrderedDict()


def other_applier(session: Session, current: Entry, subresource: str) -> Applier | None:
    """The key that applied it last, if that is another key of a controller that is declared."""
    found = _status_appliers.get(current.uid) if subresource else _on_record(session, current)
    is_other = found is not None and found != (session.controller, session.queue_key)
    return found if found and is_other and found.controller in session.host.controllers else None


def with_applier(
    session: Session,
    resource: ResourceType,
    current: Entry | None,
    manifest: Object,
    subresource: str,
) -> Steps[Object]:
    """The manifest with its record. Raises Conflict if it would remove another key's fields."""
    applier = Applier(session.controller, session.queue_key)
    if current and (other := other_applier(session, current, subresource)):
        owned = managed_fields.fields_applied_by(current, session.host.operator_name, subresource)
        as_theirs = _recorded(session, manifest, other, subresource)
        removed = [it for it in managed_fields.removed_by(as_theirs, owned) if _is_users(it)]
        if removed and (yield from _has_a_claim(session, other)):
            yield from _refuse(session, resource, current, other, removed)
        if owned and not (removed or managed_fields.adds_to(as_theirs, owned, subresource)):
            applier = other  # Keys that apply alike would otherwise rewrite the record for ever.
    if subresource and current:
        _status_appliers[current.uid] = applier
        if len(_status_appliers) > MAX_STATUS_APPLIERS:
            _status_appliers.popitem(last=False)
    return _recorded(session, manifest, applier, subresource)


def _on_record(session: Session, current: Entry) -> Applier | None:
    annotations, operator = current.annotations(), session.host.operator_name
    if text := annotations.get(operator + APPLIED_BY):
        controller, _, key = text.partition(" ")
        return Applier(controller, key)
    maker = annotations.get(operator + MADE_BY)
    is_our_child = maker and session.own and ownership.is_controller(session, current)
    return Applier(maker, session.queue_key) if maker and is_our_child else None


def _recorded(session: Session, manifest: Object, applier: Applier, subresource: str) -> Object:
    """A child that its maker applies needs no second mark."""
    operator, annotations = session.host.operator_name, manifest["metadata"].get("annotations")
    maker = annotations.get(operator + MADE_BY) if isinstance(annotations, dict) else None
    if subresource or applier == (maker, session.queue_key):
        return manifest
    return with_annotations(manifest, {operator + APPLIED_BY: " ".join(applier)})


def _is_users(field: str) -> bool:
    return not field.endswith(APPLIED_BY)


def _has_a_claim(session: Session, applier: Applier) -> Steps[bool]:
    """Not once it is gone. Nor against a run that has listed all such keys, and speaks for them."""
    declaration = session.host.controllers[applier.controller]
    kind, primary = declaration.kind, declaration.spec.primary
    if kind is None or primary is None:
        return (yield from session.ask(IsKey(*applier))).is_true
    cluster, key = split_cluster(applier.key) if primary.in_members else ("", applier.key)
    session = session.in_cluster(cluster)
    resource = yield from served(session, kind)
    if resource is None or resource.id in session.listed:
        return False
    try:
        entry = yield from reading.fetch(session, resource, key)
    except ApiError as error:
        if error.status != 403:
            raise
        return False  # It lies in a namespace that the operator has left.
    return entry is not None and not entry.deleting and labels_match(primary.labels, entry.labels())


def _refuse(
    session: Session, resource: ResourceType, current: Entry, other: Applier, removed: list[str]
) -> Steps[None]:
    if session.attempt == 1 and other.controller == session.controller:
        # If all keys apply alike and have dropped a field, that key's run ends the conflict.
        with suppress(ValueError):
            yield from session.ask(Enqueue(*other))
    raise Conflict(
        409,
        "SharedFieldManager",
        f"This apply would remove {some(removed)} from {resource.kind} {current.key}, which "
        f"controller {other.controller} applied for {other.key}. Give each of them a "
        "field_manager= of its own. If that key no longer applies this object, remove the "
        f"annotation {session.host.operator_name}{APPLIED_BY}",
    )
