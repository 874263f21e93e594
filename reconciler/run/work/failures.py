"""What a failed run logs and reports. A failure that repeats is spelled out only once."""

import threading
import time

from reconciler import wire
from reconciler.declared import ControllerSpec
from reconciler.errors import (
    ApiError,
    Conflict,
    Ending,
    Misspelled,
    Permanent,
    Temporary,
    Undecodable,
    Unreachable,
    Waiting,
)
from reconciler.kube.http import is_of_ending_kind
from reconciler.log_once import LogOnce
from reconciler.objects.resource import split_key
from reconciler.run.operations import events
from reconciler.run.session import Session
from reconciler.run.tracebacks import is_raised_by_us, user_frames

REPEAT_TRACEBACK_AFTER = 600
MAX_SUMMARY = 2500
QUIET_CONFLICTS, QUIET_SECONDS = 10, 5  # After these attempts or this backoff it is no mere race.
ENDING_DELAY = 30  # No retry can succeed before a deletion has ended, and that takes seconds.

_MEANT_FOR_READERS = (Permanent, Temporary, Waiting, ApiError, Undecodable, Misspelled)

_tracebacks = LogOnce(every=REPEAT_TRACEBACK_AFTER)
_tracebacks_lock = threading.Lock()


def failed(session: Session, error: BaseException, is_quiet: bool) -> wire.Done:
    summary, delay = summary_of(session, error), ENDING_DELAY if isinstance(error, Ending) else 0
    if is_quiet:
        session.log.debug("Failed, and is retried: %s", summary)
        return wire.Done(session.run, "conflict", delay, summary)
    events.record(session, "ReconcileFailed", public_summary(session, error), warning=True)
    if isinstance(error, Permanent):
        session.log.error("Failed, and waits for its next change: %s", summary)
        return wire.Done(session.run, "permanent", error=summary)
    if isinstance(error, Unreachable):  # The dispatcher has told of the cause.
        session.log.warning("Failed, and is retried: %s", summary)
        return wire.Done(session.run, "error", error=summary)
    if isinstance(error, Conflict):
        session.log.warning("Failed on a conflict: %s", summary)
        return wire.Done(session.run, "conflict", error=summary)
    log_error(session, error)
    return wire.Done(session.run, "error", delay, summary)


def log_error(session: Session, error: BaseException) -> None:
    summary, frames = summary_of(session, error), user_frames(error)
    place = (frames[-1].filename, frames[-1].lineno) if frames else None
    if _needs_no_traceback(error):
        where = f" (at {place[0]}, line {place[1]})" if place else ""
        session.log.error("Failed: %s%s", summary, where)
    elif _is_traceback_due((session.controller, type(error), place)):
        session.log.error("Failed: %s", summary, exc_info=error)
    else:
        session.log.error("Failed again: %s", summary)


def meant_by(group: ExceptionGroup[Exception]) -> Exception:
    """A TaskGroup wraps what its tasks raise. That must not turn a wait into a failure."""
    meant = Temporary, Permanent, Waiting  # The first of these that a task has raised decides.
    if group.split(meant)[1] is not None:
        return group
    found: Exception = next(filter(None, (group.subgroup(type_) for type_ in meant)))
    while isinstance(found, ExceptionGroup):
        found = found.exceptions[0]
    return found


def is_race(session: Session, error: BaseException, spec: ControllerSpec) -> bool:
    is_conflict = isinstance(error, Conflict) and error.reason != "NotOwned"
    # An optional kind's objects go a moment before discovery shows that it has gone.
    has_lost_kind = isinstance(error, ApiError) and is_of_ending_kind(error)
    if not (is_conflict or (has_lost_kind and any(watch.optional for watch in spec.watches))):
        return False
    first = spec.backoff[0] if spec.backoff else 0
    is_early = session.attempt < QUIET_CONFLICTS
    return is_early and first * (2 ** (session.attempt - 1) - 1) < QUIET_SECONDS


def is_own_ending(session: Session, error: BaseException) -> bool:
    """Whether it failed only because the handler's object, or its namespace, is being deleted."""
    if not isinstance(error, Ending):
        return False
    namespace = split_key(session.key)[0] or session.key  # The object may be that Namespace.
    return error.reason == "OwnerTerminating" or f" namespace {namespace} " in error.message


def timed_out(session: Session) -> wire.Done:
    summary = "The run used up its timeout."
    events.record(session, "ReconcileTimedOut", summary, warning=True)
    return wire.Done(session.run, "timeout", error=summary)


def _is_traceback_due(failure: tuple[object, ...]) -> bool:
    with _tracebacks_lock:
        return _tracebacks.is_due(failure, time.monotonic())


def _needs_no_traceback(error: BaseException) -> bool:
    """The server refused a request, or we refused an argument. The message says enough."""
    return isinstance(error, _MEANT_FOR_READERS) or (
        type(error) is ValueError and is_raised_by_us(error)
    )


def summary_of(session: Session, error: BaseException) -> str:
    """For the log and `explain`, which only the operator's owners read."""
    try:
        text = str(error)
    except Exception:
        text = ""
    if not (text and _needs_no_traceback(error)):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return session.secrets.masked(text)[:MAX_SUMMARY].encode(errors="backslashreplace").decode()


def public_summary(session: Session, error: BaseException) -> str:
    """For whoever may read the object. Any other exception may quote a password or a URL."""
    if isinstance(error, _MEANT_FOR_READERS):
        return summary_of(session, error)
    return f"{type(error).__name__}. The operator's log has the details."
