"""A run of `@app.events`: one change, as it was then."""

from reconciler import wire
from reconciler.errors import Permanent, Waiting
from reconciler.run.effects import Steps
from reconciler.run.operations.reading import fetch_live
from reconciler.run.session import Session
from reconciler.run.values import Event
from reconciler.run.work.base import Calls, RunLater
from reconciler.run.work.handling import Handling
from reconciler.wire import work


class _EventSession(Session):
    own_may_be_old = True

    def check_may_track(self, call: str) -> None:
        raise ValueError(f"Only an event can run an events handler. Use {call} in @app.reconcile.")


class Delivering(Handling[work.Delivery]):
    session_type = _EventSession

    def read_wait(self, wait: Waiting, done: wire.Done) -> None:
        """The event stays first in its line, as after a `Requeue`."""
        if wait.after is None:
            raise ValueError(
                "Nothing could end the wait of an events handler, since later events queue behind "
                "this one. Pass after= to Waiting."
            ) from wait
        super().read_wait(wait, done)
        done.outcome, done.error = "requeue", ""

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        session, primary = self.session, self.declaration.spec.primary
        entry, before, event = self.work.entry, self.work.old, self.work.event
        if before:
            session.secrets.note_if_secret(before.json())
        session.set_object(entry)
        left_scope = False
        if event == "DELETED" and primary and (primary.labels or primary.fields):
            current = yield from fetch_live(session, (yield from session.resolve_own()), entry.key)
            left_scope = current is not None and current.uid == entry.uid
        session.own_is_gone = event == "DELETED" and not left_scope
        try:
            old = self.decode(before) if before else None
        except Permanent:
            old = None  # The event that mends an unreadable object must get through.
        return [
            (self.function, Event(event, self.decode(entry), old, self.work.initial, left_scope))
        ]
