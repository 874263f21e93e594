"""`ensure`: a child that is made once, such as a generated password, and then left alone."""

from reconciler.errors import Conflict
from reconciler.run.effects import Steps
from reconciler.run.operations import ownership, writing
from reconciler.run.operations.reading import fetch, fetch_live
from reconciler.run.operations.recreating import wait_until_gone
from reconciler.run.operations.writing import M
from reconciler.run.session import Session
from reconciler.typed.conversion import like, to_manifest


def ensure(session: Session, obj: M, owned: bool) -> Steps[M]:
    resource, key = yield from writing.locate(session, obj, to_manifest(obj))
    session.want(resource, key)
    must_be_ours = owned and session.own is not None
    current = yield from fetch(session, resource, key)
    if current and must_be_ours and not ownership.is_controller(session, current):
        current = yield from fetch_live(session, resource, key)  # It may have gone meanwhile.
    if current is None:
        try:
            return (yield from writing.create(session, obj, owned))
        except Conflict as conflict:
            current = yield from fetch_live(session, resource, key)
            if conflict.reason != "AlreadyExists" or current is None:
                raise
    if must_be_ours and not ownership.is_controller(session, current):
        cure = "Choose another name, delete it, or pass owned=False to use it as it is"
        raise ownership.not_owned(session, resource, current, cure)
    if current.deleting and not (session.own and session.own.deleting):
        wait_until_gone(session, resource, current)
    return like(obj, current)
