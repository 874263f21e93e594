"""Writing a daemon's status while it runs, since it has no end at which that could happen."""

from collections.abc import Callable

from reconciler.api.run.calls import announced
from reconciler.api.run.session import Session, Steps
from reconciler.api.run.status_write import flush_meanwhile

from . import failures

FIRST_DELAY = 0.25  # Whatever the daemon sets meanwhile joins the same write.
LONGEST_DELAY = 60


class DaemonStatus:
    def __init__(self, session: Session, run_later: Callable[[float, Steps[None]], None]) -> None:
        self._session = session
        self._run_later = run_later
        self._is_scheduled = False
        self._delay = FIRST_DELAY

    def set(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._run_later(self._delay, self._write())

    def _write(self) -> Steps[None]:
        session = self._session
        try:
            if (session.status or session.conditions) and not session.ended:
                yield from announced(session, flush_meanwhile(session))
            self._delay = FIRST_DELAY
        except Exception as error:
            self._delay = min(2 * self._delay, LONGEST_DELAY)
            if not session.ended:
                session.log.error(
                    "The status cannot be written: %s", failures.summary_of(session, error)
                )
        self._is_scheduled = False
        if (session.status or session.conditions) and not session.ended:
            self.set()
