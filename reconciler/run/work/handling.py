"""What the runs of all controllers share: writing what was gathered, and the outcome."""

from typing import Any, Generic, TypeVar, cast

from reconciler import wire
from reconciler.errors import Permanent, Waiting
from reconciler.objects.entry import Entry
from reconciler.objects.marks import is_paused
from reconciler.objects.resource import split_cluster
from reconciler.run.declarations import Declaration
from reconciler.run.effects import Steps
from reconciler.run.host import RunHost
from reconciler.run.interceptors.ahead import AnsweringAhead, AnswersAhead
from reconciler.run.interceptors.confirm import Confirming
from reconciler.run.operations.pruning import wanted_of_shared_kinds
from reconciler.run.operations.reading import fetch_by_listing, fetch_live
from reconciler.run.operations.status import check_reason
from reconciler.run.operations.status_write import flush
from reconciler.run.operations.waking import report_tracked
from reconciler.run.session import Session
from reconciler.run.values import Requeue, seconds_until
from reconciler.run.work import failures
from reconciler.run.work.base import Calls, Execution, RunLater
from reconciler.typed.conversion import from_body
from reconciler.wire import work

SHORTEST_WAIT = 1e-3  # In a message, 0 means that no timer ends the wait.

W = TypeVar("W", bound=work.Work)


class Handling(Execution, Generic[W]):
    """A run of a controller. Its subclasses say what the handler is called with."""

    session_type = Session
    failure: BaseException | None = None  # Once it is concluded, this is what made it fail.
    wait: Waiting | None = None  # Or this is what the handler raised, if it waits.
    _ahead: AnswersAhead | None = None
    _is_unreadable = False

    def __init__(self, host: RunHost, declaration: Declaration, run: wire.Run) -> None:
        session = self.session_type(
            host, run.id, run.controller, run.key, run.attempt, declaration.kind
        )
        # A `to=` function's object may be a member's even if the controller's are not.
        if isinstance(run.work, work.ObjectWork) and run.key != run.work.entry.key:
            session.cluster = session.own_cluster = split_cluster(run.key)[0]
            session.key = run.work.entry.key
        super().__init__(run, session, declaration.handler)
        self.work = cast(W, run.work)
        self.declaration = declaration
        session.optional_kinds = declaration.optional_kinds
        session.wanted.shared_kinds = run.shared_kinds
        if run.ahead:
            self._ahead = AnswersAhead(run.ahead, run.ahead_until)
            session.effects = AnsweringAhead(session.effects, self._ahead)
        if run.suspected:
            session.effects = Confirming(session.effects)

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Done]:
        session, done = self.session, wire.Done(self.run.id, "success")
        if isinstance(error, ExceptionGroup):
            error = failures.meant_by(error)
        try:
            if error is None:
                self.read_results(results, done)
            elif isinstance(error, Waiting):
                self.read_wait(error, done)
                self.wait, error = error, None
        except BaseException as bad_result:  # A lazy result runs the user's code.
            error = bad_result
        try:
            if session.tracked.objects or session.tracked.lists:
                yield from report_tracked(session)
            yield from self.write_last(done, error)
        except GeneratorExit:
            raise
        except BaseException as write_error:
            # A permanent failure whose status is still unwritten needs another attempt.
            if error is not None and not isinstance(error, Permanent):
                session.log.warning("The status was not written either: %s", write_error)
            else:
                error = write_error
            yield from self.after_failed_write(done, error)
        session.has_ended, session.status.on_set, self.failure = True, None, error
        if self._ahead:
            self._ahead.void_all()
        return self.interrupted(error) if self.is_interrupted else self._outcome(done, error)

    def read_results(self, results: list[Any], done: wire.Done) -> None:
        for result in results:
            if isinstance(result, Requeue):
                done.outcome, done.after = "requeue", seconds_until(result)
            elif result is not None:
                raise ValueError(
                    f"The handler returned {type(result).__name__}, but may return only None or "
                    "Requeue(after=...). To set the status, call ctx.set_status."
                )

    def read_wait(self, wait: Waiting, done: wire.Done) -> None:
        check_reason("Waiting", wait.reason)
        self.session.wanted.has_waited = True
        done.outcome, done.error = "waiting", failures.summary_of(self.session, wait)
        if wait.after is not None:
            done.after = max(Requeue(after=wait.after).after, SHORTEST_WAIT)

    def write_last(self, done: wire.Done, error: BaseException | None) -> Steps[None]:
        return flush(self.session)

    def after_failed_write(self, done: wire.Done, error: BaseException) -> Steps[None]:
        yield from ()

    def interrupted(self, error: BaseException | None) -> wire.Done:
        return failures.timed_out(self.session)

    def is_quiet(self, error: BaseException) -> bool:
        """Whether this failure is routine, and so worth no line in the log and no Event."""
        spec = self.declaration.spec
        return failures.is_race(self.session, error, spec) or self.ends_anyway(error)

    def ends_anyway(self, error: BaseException) -> bool:
        return failures.is_own_ending(self.session, error)

    def is_paused(self, entry: Entry) -> bool:
        name = self.declaration.spec.paused_by
        return name is not None and is_paused(name, entry.annotations())

    def decode(self, entry: Entry) -> Any:
        assert self.declaration.kind is not None
        try:
            body, condition = entry.decode(), self.session.status.ready
            shown = condition.hide_unfinished(body) if condition else body
            return from_body(shown, self.declaration.kind)
        except ValueError as error:
            self._is_unreadable = True
            raise Permanent(f"The object cannot be read: {error}.") from None

    def read_afresh(self) -> Steps[Entry | None]:
        session, spec = self.session, self.declaration.spec
        assert spec.primary is not None
        labels, fields = spec.primary.labels, spec.primary.fields
        resource = yield from session.resolve_own()
        entry = yield from fetch_by_listing(session, resource, session.key, labels, fields)
        if entry is None and spec.finalizers and (labels or fields):
            entry = yield from fetch_live(session, resource, session.key)
            return entry if entry and entry.deleting else None
        return entry

    def _outcome(self, done: wire.Done, error: BaseException | None) -> wire.Done:
        if error is not None:
            done = failures.failed(self.session, error, self.is_quiet(error))
        elif self.run.shared_kinds:
            done.wanted = wanted_of_shared_kinds(self.session, done.outcome == "requeue")
        if self._ahead:
            done.unread = self._ahead.unread()
        return done


class Aggregating(Handling[work.Aggregate]):
    def prepare(self, run_later: RunLater) -> Steps[Calls]:
        yield from ()
        return [(self.function, self.run.key)]
