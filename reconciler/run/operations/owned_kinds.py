"""What the kinds in a controller's `owns` mean in the cluster that a call is for."""

from reconciler.errors import NotFound
from reconciler.objects.resource import ResourceType
from reconciler.run.declarations import Owned
from reconciler.run.effects import Steps
from reconciler.run.session import Session
from reconciler.typed.conversion import Kind


def owned_here(session: Session) -> list[Owned]:
    elsewhere = "member" if session.cluster else "home"
    here = "own" if session.cluster == session.own_cluster else elsewhere
    return [one for one in session.host.owns(session.controller) if one.cluster == here]


def is_kind(session: Session, kind: Kind, resource: ResourceType) -> Steps[bool]:
    found = yield from served(session, kind)
    return found is not None and found.name == resource.name


def served(session: Session, kind: Kind) -> Steps[ResourceType | None]:
    """None for a declared kind that is not installed. Asking again would cost a discovery."""
    if (session.cluster, kind) in session.host.missing_kinds:
        return None
    try:
        return (yield from session.resolve(kind))
    except NotFound:
        session.host.missing_kinds.add((session.cluster, kind))
        return None
