"""Adding and removing our finalizer, whatever other controllers do to theirs meanwhile."""

from reconciler.api.session import Session, Steps
from reconciler.api.values import Object
from reconciler.api.writing import update
from reconciler.kube.objects import Entry
from reconciler.kube.paths import finalizers_of


def add(session: Session, entry: Entry, finalizer: str) -> Steps[Entry | None]:
    """The object as it is afterwards. It lacks the finalizer only if its deletion has begun."""

    def decide(current: Entry) -> Object | None:
        finalizers = finalizers_of(current.raw)
        if current.deleting or finalizer in finalizers:
            return None
        return {"metadata": {"finalizers": [*finalizers, finalizer]}}

    return (yield from update(session, (yield from session.resolve_own()), entry, decide))


def remove(session: Session, finalizer: str) -> Steps[None]:
    def decide(current: Entry) -> Object | None:
        finalizers = finalizers_of(current.raw)
        if finalizer not in finalizers:
            return None
        return {"metadata": {"finalizers": [one for one in finalizers if one != finalizer]}}

    if session.own and not session.own_is_gone:
        yield from update(session, (yield from session.resolve_own()), session.own, decide)
