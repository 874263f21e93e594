"""A run of `@app.reconcile`, with its finalizer and its `ready=` condition."""

import contextlib
from typing import Any

from reconciler import wire
from reconciler.errors import Permanent
from reconciler.objects.conditions import FAILED, TIMED_OUT, UNREADABLE
from reconciler.objects.filters import group_of
from reconciler.run.effects import Steps
from reconciler.run.operations import finalizers
from reconciler.run.operations.remote_deletion import awaits_children, delete_remote_children
from reconciler.run.operations.remote_record import note_place
from reconciler.run.operations.status_write import flush
from reconciler.run.ready_condition import ReadyCondition
from reconciler.run.work import failures, ready
from reconciler.run.work.base import Calls, RunLater
from reconciler.run.work.handling import Handling
from reconciler.wire import work

DAEMON_POLL_SECONDS = 0.25


class Reconciling(Handling[work.Reconcile]):
    """Adds the finalizer before the handler's first call, and removes it after `finalize=`."""

    _put_off: wire.Done | None = None  # It is set if the handler must not be called now.
    _is_paused = False
    _is_finalizing = False
    _was_called = False  # It is not for an object that has gone.

    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        session, spec, given = self.session, self.declaration.spec, self.work
        if spec.ready:
            subject = spec.name, given.entry.uid
            session.status.ready = ReadyCondition(spec.ready, given.ready_types, subject)
        if spec.children_finalizer:
            session.note_place = note_place
        session.set_object(given.entry)  # A failure before the handler gets its Event too.
        entry = (yield from self.read_afresh()) if given.live else given.entry
        function, finalize = self.function, self.declaration.finalize
        if entry and spec.finalizer and finalize and not self.is_paused(entry):
            session.set_object(entry)
            entry = yield from finalizers.add(session, entry, spec.finalizer)
            if entry and entry.deleting:
                self._is_finalizing, function = True, finalize
                entry = entry if spec.finalizer in entry.finalizers() else None
        if entry is None:
            return []
        if self.is_paused(entry):
            session.set_object(entry)
            self._is_paused = session.wanted.has_waited = True
            return []
        if self._is_finalizing and given.has_daemon:
            self._put_off = wire.Done(self.run.id, "requeue", after=DAEMON_POLL_SECONDS)
        elif spec.group and (found := group_of(spec.group, entry)) != given.group:
            self._put_off = wire.Done(self.run.id, "requeue", group=found)
        if self._put_off:
            return []
        if entry is not session.given:
            session.set_object(entry)
        if not self._is_finalizing and awaits_children(session, entry) and spec.children_finalizer:
            return []  # It would only make them again.
        self._was_called = True
        return [(function, self.decode(entry))]

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Done]:
        if self._put_off:
            return _already(self._put_off)
        session, own = self.session, self.session.own
        is_over = own and own.deleting and error is None and not (any(results) or self._is_paused)
        if is_over and own and not session.own_is_gone and awaits_children(session, own):
            return self._conclude_deletion(results)
        return super().conclude(results, error)

    def _conclude_deletion(self, results: list[Any]) -> Steps[wire.Done]:
        """`finalize=` may need the children, so it is over for good before the first one goes."""
        session, finalizer, failure = self.session, self.declaration.spec.finalizer, None
        try:
            if not session.may_be_cut_short():
                if finalizer:
                    yield from flush(session)
                    yield from finalizers.remove(session, finalizer)
                yield from delete_remote_children(session)
        except GeneratorExit:
            raise
        except BaseException as error:
            failure = error
        return (yield from super().conclude(results, failure))

    def read_results(self, results: list[Any], done: wire.Done) -> None:
        super().read_results(results, done)
        if self._is_paused:
            done.outcome = "paused"

    def write_last(self, done: wire.Done, error: BaseException | None) -> Steps[None]:
        session = self.session
        if session.status.ready:
            self._note_readiness(session.status.ready, done, error)
        if session.status.ready or session.status.is_pending:
            yield from flush(session)
        has_succeeded = error is None and done.outcome == "success"
        if self._is_finalizing and has_succeeded and not session.may_be_cut_short():
            yield from finalizers.remove(session, self.declaration.spec.finalizer or "")

    def after_failed_write(self, done: wire.Done, error: BaseException) -> Steps[None]:
        """What the handler put in the status may be the cause, so the condition goes alone."""
        if condition := self.session.status.ready:
            self._note_readiness(condition, done, error)
            with contextlib.suppress(Exception):  # The first failure is the one to tell.
                yield from flush(self.session)

    def ends_anyway(self, error: BaseException) -> bool:
        """The key will not go if this very run must let it go."""
        return not self._is_finalizing and super().ends_anyway(error)

    def _note_readiness(
        self, condition: ReadyCondition, done: wire.Done, error: BaseException | None
    ) -> None:
        session, condition.is_concluded = self.session, False
        if self.is_interrupted:
            message = f"The run timed out after {self.run.timeout:g} s."
            ready.note_failure(session, condition, TIMED_OUT, message)
        elif error is not None:
            if not self.is_quiet(error):
                reason = UNREADABLE if self._is_unreadable else FAILED
                message = failures.public_summary(session, error)
                is_permanent = isinstance(error, Permanent)
                ready.note_failure(session, condition, reason, message, is_permanent)
        elif self._is_paused:
            ready.note_pause(session, condition)
        elif self.wait:
            ready.note_wait(session, condition, self.wait.reason, done.error)
        elif done.outcome == "requeue":
            ready.note_requeue(session, condition)
        elif self._was_called:
            ready.note_success(session, condition)


def _already(done: wire.Done) -> Steps[wire.Done]:
    yield from ()
    return done
