"""Keeping the owner's record of its remote children, and the finalizer that goes with it."""

from collections.abc import Callable, Collection

from reconciler.errors import Ending
from reconciler.objects.entry import Entry
from reconciler.objects.marks import REMOTE_CHILDREN
from reconciler.objects.remote_children import HOME, ChildPlace, Record, as_annotation, record_of
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations.patching import update
from reconciler.run.session import Session


def note_place(session: Session, resource: ResourceType, namespace: str) -> Steps[None]:
    cluster = "" if resource.cluster == session.own_cluster else resource.cluster or HOME
    place, name = ChildPlace(cluster, resource.name, namespace), session.controller

    def with_place(owner: Entry, record: Record) -> Record:
        is_held = session.host.operator_name + REMOTE_CHILDREN in owner.finalizers()
        if owner.deleting and not (is_held and place in record.get(name, ())):
            raise _ending(session, resource)
        return record | {name: list({*record.get(name, ()), place})}

    if (yield from _change(session, with_place)) is None:
        raise _ending(session, resource)


def forget_places(
    session: Session, places: Collection[ChildPlace], of: Collection[str]
) -> Steps[None]:
    """`of` are controllers. The finalizer goes with the last place of the last of them."""

    def without(owner: Entry, record: Record) -> Record:
        return record | {name: list(set(record.get(name, ())) - set(places)) for name in of}

    yield from _change(session, without)


def _change(session: Session, edit: Callable[[Entry, Record], Record]) -> Steps[Entry | None]:
    operator, own = session.host.operator_name, session.own
    name = operator + REMOTE_CHILDREN
    assert own is not None

    def decide(owner: Entry) -> Object | None:
        text, present = as_annotation(edit(owner, record_of(owner, operator))), owner.finalizers()
        is_held = bool(text) and (name in present or not owner.deleting)
        if text == owner.annotations().get(name) and is_held == (name in present):
            return None
        others = [one for one in present if one != name]
        return {"metadata": {"annotations": {name: text}, "finalizers": others + [name] * is_held}}

    return (yield from update(session, (yield from session.resolve_own()), own, decide))


def _ending(session: Session, resource: ResourceType) -> Ending:
    message = f"{session.queue_key} is being deleted, so it gets no new {resource.kind} elsewhere"
    return Ending(409, "OwnerTerminating", message)
