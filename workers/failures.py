"""What a failed run logs and reports. A failure that repeats is spelled out only once."""

import threading
import time

from reconciler import wire
from reconciler.api.run import events
from reconciler.api.run.session import Session
from reconciler.api.tracebacks import is_raised_by_us, user_frames
from reconciler.errors import ApiError, Conflict, Permanent
from reconciler.log_once import LogOnce

REPEAT_TRACEBACK_AFTER = 600
MAX_SUMMARY = 2500
QUIET_CONFLICTS = 10  # Attempts, about five seconds of backoff. After that it is no mere race.

_tracebacks = LogOnce(every=REPEAT_TRACEBACK_AFTER)
_tracebacks_lock = threading.Lock()


def failed(session: Session, error: BaseException) -> wire.Done:
    summary = summary_of(error)
    if not is_quiet(session, error):
        events.record(session, "ReconcileFailed", summary, warning=True)
    if isinstance(error, Permanent):
        session.log.error("Failed, and waits for its next change: %s", summary)
        return wire.Done(session.run, "permanent", error=summary)
    if isinstance(error, Conflict):
        log = session.log.debug if is_quiet(session, error) else session.log.warning
        log("Failed on a conflict: %s", summary)
        return wire.Done(session.run, "conflict", error=summary)
    log_error(session, error)
    return wire.Done(session.run, "error", error=summary)


def log_error(session: Session, error: BaseException) -> None:
    summary, frames = summary_of(error), user_frames(error)
    place = (frames[-1].filename, frames[-1].lineno) if frames else None
    if _needs_no_traceback(error):
        where = f" (at {place[0]}, line {place[1]})" if place else ""
        session.log.error("Failed: %s%s", summary, where)
    elif _is_traceback_due((session.controller, type(error), place)):
        session.log.error("Failed: %s", summary, exc_info=error)
    else:
        session.log.error("Failed again: %s", summary)


def is_quiet(session: Session, error: BaseException) -> bool:
    is_race = isinstance(error, Conflict) and error.reason != "NotOwned"
    return is_race and session.attempt < QUIET_CONFLICTS


def timed_out(session: Session) -> wire.Done:
    summary = "The run used up its timeout."
    events.record(session, "ReconcileTimedOut", summary, warning=True)
    return wire.Done(session.run, "timeout", error=summary)


def _is_traceback_due(failure: tuple[object, ...]) -> bool:
    with _tracebacks_lock:
        return _tracebacks.is_due(failure, time.monotonic())


def _needs_no_traceback(error: BaseException) -> bool:
    """The server refused a request, or we refused an argument. The message says enough."""
    return isinstance(error, ApiError) or (type(error) is ValueError and is_raised_by_us(error))


def summary_of(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    if not (text and (isinstance(error, Permanent) or _needs_no_traceback(error))):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text[:MAX_SUMMARY].encode(errors="backslashreplace").decode()
