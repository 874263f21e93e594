"""The run of a daemon or a task, which goes on until it is asked to end."""

from collections.abc import Callable
from typing import Any, TypeVar

from reconciler import wire
from reconciler.errors import Waiting
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType
from reconciler.run.effects import Steps
from reconciler.run.interceptors.announce import Announcing
from reconciler.run.operations.status_write import flush_meanwhile
from reconciler.run.session import Session
from reconciler.run.work import failures
from reconciler.run.work.base import Calls, RunLater
from reconciler.run.work.handling import Handling
from reconciler.wire import Get, work

REMEMBERED_WRITES = 4  # There may be thousands of daemons, and the dispatcher remembers too.
FIRST_DELAY = 0.25  # Whatever status a daemon sets meanwhile joins the same write.
LONGEST_DELAY = 60

E = TypeVar("E", bound=work.Endless)


class _EndlessSession(Session):
    """It must not grow, however much it does."""

    own_may_be_old = True

    def want(self, resource: ResourceType, key: str) -> None:
        """It never prunes."""

    def note_url(self, method: str, url: str) -> None:
        """Neither `prune` nor a status write will ask for it."""

    def wrote(
        self, resource: ResourceType, entry: Entry, base: int | None, *, gone: bool = False
    ) -> None:
        self.writes.forget_past(REMEMBERED_WRITES)
        super().wrote(resource, entry, base, gone=gone)

    def may_be_cut_short(self) -> bool:
        return False  # To be asked to stop is its usual end.

    def own_to_pin(self) -> Entry | None:
        return self.own

    def check_may_track(self, call: str) -> None:
        raise ValueError(
            f"A daemon or a task has no next run to wake. Use {call} in @app.reconcile."
        )

    def note_missing(self, question: Get) -> None:
        """It never waits for an object."""


class _Endless(Handling[E]):
    session_type = _EndlessSession

    def interrupted(self, error: BaseException | None) -> wire.Done:
        if isinstance(error, Exception):
            failures.log_error(self.session, error)
        return wire.Done(self.run.id, "requeue")


class RunningTask(_Endless[work.Task]):
    def read_wait(self, wait: Waiting, done: wire.Done) -> None:
        if wait.after is None:
            raise ValueError(
                "No trigger could end a task's wait. Pass after= to Waiting."
            ) from wait
        super().read_wait(wait, done)

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        yield from ()
        task: Callable[..., Any] = self.function
        return [(lambda _, context: task(context), None)]


class RunningDaemon(_Endless[work.Daemon]):
    """Its status is written while it runs, since it has no end at which that could happen."""

    _is_paused = False
    _is_write_due = False
    _delay = FIRST_DELAY

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        session, self._run_later = self.session, run_later
        session.effects = Announcing(session)
        session.status.on_set = self._write_status_soon
        session.set_object(self.work.entry)
        entry = (yield from self.read_afresh()) if self.work.live else self.work.entry
        if entry is None or entry.deleting:
            return []
        session.set_object(entry)
        self._is_paused = self.is_paused(entry)
        return [] if self._is_paused else [(self.function, self.decode(entry))]

    def read_results(self, results: list[Any], done: wire.Done) -> None:
        super().read_results(results, done)
        if self._is_paused:
            done.outcome = "paused"

    def _write_status_soon(self) -> None:
        if not self._is_write_due:
            self._is_write_due = True
            self._run_later(self.session, self._delay, self._write_status())

    def _write_status(self) -> Steps[None]:
        session = self.session
        try:
            if session.status.is_pending and not session.has_ended:
                yield from session.effects.around(flush_meanwhile(session), may_change_own=True)
            self._delay = FIRST_DELAY
        except Exception as error:
            self._delay = min(2 * self._delay, LONGEST_DELAY)
            if not session.has_ended:
                summary = failures.summary_of(session, error)
                session.log.error("The status cannot be written: %s", summary)
        self._is_write_due = False
        if session.status.is_pending and not session.has_ended:
            self._write_status_soon()
