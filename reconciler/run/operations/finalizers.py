"""Adding and removing our finalizer, whatever other controllers do to theirs meanwhile."""

from reconciler.objects.entry import Entry
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations.patching import update
from reconciler.run.session import Session
from reconciler.typed.conversion import from_entry


def add(session: Session, entry: Entry, finalizer: str) -> Steps[Entry | None]:
    """The object as it is afterwards. It lacks the finalizer only if the handler cannot run."""

    def decide(current: Entry) -> Object | None:
        finalizers = current.finalizers()
        if current.deleting or finalizer in finalizers or not _is_readable(session, current):
            return None
        return {"metadata": {"finalizers": [*finalizers, finalizer]}}

    return (yield from update(session, (yield from session.resolve_own()), entry, decide))


def remove(session: Session, finalizer: str) -> Steps[None]:
    def decide(current: Entry) -> Object | None:
        finalizers = current.finalizers()
        if finalizer not in finalizers:
            return None
        return {"metadata": {"finalizers": [one for one in finalizers if one != finalizer]}}

    if session.own and not session.own_is_gone:
        yield from update(session, (yield from session.resolve_own()), session.own, decide)


def _is_readable(session: Session, entry: Entry) -> bool:
    """`finalize=` cannot run on an unreadable object, so a finalizer would block its deletion."""
    assert session.kind is not None
    try:
        from_entry(entry, session.kind)
    except ValueError:
        return False
    return True
