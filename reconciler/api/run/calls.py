"""What surrounds the calls of a context, whichever operation they carry out."""

from typing import TypeVar

from reconciler.api.run.session import Session, Steps
from reconciler.errors import ApiError
from reconciler.wire import WriteBegins, WriteEnded

T = TypeVar("T")

_NOT_SERVED = ("the server could not find the requested resource", "404 page not found")


def noting_failure(session: Session, steps: Steps[T]) -> Steps[T]:
    """A handler that catches a failure may skip the writes of children that it still wants."""
    try:
        return (yield from steps)
    except BaseException as error:
        if not _is_routine(error):
            session.unfinished = "one of its calls of ctx failed"
        raise


def announced(session: Session, write: Steps[T]) -> Steps[T]:
    """Tell the dispatcher of a daemon's write, so that the write's echo does not restart it."""
    return _announced(session, write) if session.lasts and session.own else write


def _announced(session: Session, write: Steps[T]) -> Steps[T]:
    session.check_writable()
    try:
        yield WriteBegins()
        return (yield from write)
    finally:
        session.host.report(WriteEnded(session.run))


def _is_routine(error: BaseException) -> bool:
    """Handlers catch these around one call, to make a child only once or only where they can."""
    if not isinstance(error, ApiError):
        return False
    is_unserved = error.status == 404 and error.message.startswith(_NOT_SERVED)
    return is_unserved or error.reason in ("AlreadyExists", "UnknownKind")
