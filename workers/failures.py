"""What a failed run logs and reports. A failure that repeats is spelled out only once."""

import threading
import time
import traceback

from reconciler import wire
from reconciler.api.run import events
from reconciler.api.run.session import Session
from reconciler.api.tracebacks import is_ours, user_frames
from reconciler.errors import ApiError, Conflict, Permanent

REPEAT_TRACEBACK_AFTER = 600
MAX_REMEMBERED = 1000
MAX_SUMMARY = 2500
QUIET_CONFLICTS = 10  # Attempts, about five seconds of backoff. After that it is no mere race.


class Failures:
    def __init__(self) -> None:
        self._shown: dict[tuple[object, ...], float] = {}
        self._lock = threading.Lock()

    def failed(self, session: Session, error: BaseException) -> wire.Done:
        summary = _summary(error)
        if isinstance(error, Permanent):
            session.log.error("Failed, and waits for its next change: %s", summary)
            events.record(session, "ReconcileFailed", summary, warning=True)
            return wire.Done(session.run, "permanent", error=summary)
        if isinstance(error, Conflict):
            is_race = session.attempt < QUIET_CONFLICTS and error.reason != "NotOwned"
            log = session.log.debug if is_race else session.log.warning
            log("Failed on a conflict: %s", summary)
            if not is_race:
                events.record(session, "ReconcileFailed", summary, warning=True)
            return wire.Done(session.run, "conflict", error=summary)
        events.record(session, "ReconcileFailed", summary, warning=True)
        frames = user_frames(error)
        place = (frames[-1].filename, frames[-1].lineno) if frames else None
        if _speaks_for_itself(error):
            where = f" (at {place[0]}, line {place[1]})" if place else ""
            session.log.error("Failed: %s%s", summary, where)
        elif self._is_news((session.controller, type(error), place)):
            session.log.error("Failed: %s", summary, exc_info=error)
        else:
            session.log.error("Failed again: %s", summary)
        return wire.Done(session.run, "error", error=summary)

    def timed_out(self, session: Session) -> wire.Done:
        summary = "The run used up its timeout."
        events.record(session, "ReconcileTimedOut", summary, warning=True)
        return wire.Done(session.run, "timeout", error=summary)

    def _is_news(self, failure: tuple[object, ...]) -> bool:
        now = time.monotonic()
        with self._lock:
            if failure in self._shown and now - self._shown[failure] < REPEAT_TRACEBACK_AFTER:
                return False
            if len(self._shown) >= MAX_REMEMBERED:
                self._shown.clear()
            self._shown[failure] = now
            return True


def _speaks_for_itself(error: BaseException) -> bool:
    """A refused request or a wrong call of ours: its message says more than a traceback."""
    if isinstance(error, ApiError):
        return True
    frames = traceback.extract_tb(error.__traceback__)
    return type(error) is ValueError and bool(frames) and is_ours(frames[-1].filename)


def _summary(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    if not (text and (isinstance(error, Permanent) or _speaks_for_itself(error))):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text[:MAX_SUMMARY].encode(errors="backslashreplace").decode()
