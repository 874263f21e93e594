"""Deleting an owner's remote children before it goes, as no garbage collector would."""

from reconciler.errors import ApiError, NotFound, Temporary, Waiting
from reconciler.objects.entry import Entry
from reconciler.objects.marks import MADE_BY, REMOTE_CHILDREN
from reconciler.objects.remote_children import ChildPlace, record_of
from reconciler.run.effects import Steps
from reconciler.run.operations import deleting, reading
from reconciler.run.operations.members import roll_of
from reconciler.run.operations.remote_record import forget_places
from reconciler.run.session import Session
from reconciler.text import some

POLL_SECONDS = 2


def awaits_children(session: Session, owner: Entry) -> bool:
    return owner.deleting and session.host.operator_name + REMOTE_CHILDREN in owner.finalizers()


def delete_remote_children(session: Session) -> Steps[None]:
    """Raises Waiting while any is left. A failure in one place spares the others nothing."""
    assert session.own is not None
    host = session.host
    record = record_of(session.own, host.operator_name)
    ours = [name for name in record if not _is_sibling(session, name)]
    places = sorted({place for name in ours for place in record[name]})
    members = (yield from roll_of(session)).members if any(it.member for it in places) else {}
    down = {name for name, member in members.items() if member.problem}
    cleared, lingering, failure = [], [], None
    for place in (one for one in places if one.cluster not in down):
        try:
            has_left = place.member and place.member not in members
            left = [] if has_left else (yield from _clear(session, place))
        except ApiError as error:
            cure = "delete that cluster's Secret" if place.member else "use `reconciler release`"
            where = place.member or f"namespace {place.namespace}"
            failure = Temporary(
                f"Its children in {where} cannot be deleted: {error}. To leave them, {cure}."
            )
            continue
        lingering += left
        cleared += [] if left else [place]
    yield from forget_places(session, cleared, ours)
    if failure:
        raise failure
    if held := sorted(down.intersection(place.cluster for place in places)):
        problem = members[held[0]].problem.rstrip(".")
        raise Waiting(
            f"Its children in {some(held)} cannot be deleted: {problem}. "
            "To leave them there, delete that cluster's Secret.",
            after=POLL_SECONDS if lingering else None,
        )
    if lingering:
        raise Waiting(f"Its children are being deleted: {some(lingering)}.", after=POLL_SECONDS)


def _is_sibling(session: Session, controller: str | None) -> bool:
    """It clears its own children, after its own `finalize=`. One that was renamed cannot."""
    declared = session.host.controllers.get(controller or "")
    return controller != session.controller and bool(declared and declared.spec.children_finalizer)


def _clear(session: Session, place: ChildPlace) -> Steps[list[str]]:
    """Returns the children that are still there."""
    there = session.in_cluster(place.cluster_from(session.own_cluster))
    mark = session.host.operator_name + MADE_BY
    try:
        resource = yield from there.resolve(place.resource)
        for is_checking in (False, True):
            found = yield from reading.remote_children(there, resource, place.namespace, live=True)
            found = [it for it in found if not _is_sibling(session, it.annotations().get(mark))]
            for child in () if is_checking else (it for it in found if not it.deleting):
                call = deleting.delete_call(resource, child.key, {"uid": child.uid}, "Background")
                response = yield from there.send(call)
                deleting.report_deletion(there, call, response, child.identity_only())
            if not found:
                break
    except NotFound:  # The kind has gone, and its objects with it.
        return []
    return [f"{resource.id} {child.key}" for child in found]
