"""One run, around its handler: what to call with what, and how it turned out."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from reconciler import wire
from reconciler.api.declaration import Declaration
from reconciler.api.run import finalizers, readiness
from reconciler.api.run.ahead import AnswersAhead
from reconciler.api.run.pruning import wanted_of_shared_kinds
from reconciler.api.run.reading import fetch_by_listing, fetch_live
from reconciler.api.run.ready_condition import ReadyCondition
from reconciler.api.run.session import RunHost, Session, Steps
from reconciler.api.run.status_write import flush
from reconciler.api.values import Event, Requeue
from reconciler.errors import Permanent
from reconciler.objects.conditions import FAILED, TIMED_OUT, UNREADABLE
from reconciler.objects.entry import Entry
from reconciler.objects.filters import group_of
from reconciler.objects.values import check_text
from reconciler.typed.conversion import Kind, from_body, from_entry
from reconciler.wire.work import Endless

from . import failures

DAEMON_POLL_SECONDS = 0.25

Call = tuple[Callable[[Any, Any], Any], Any]  # A function and its first argument.


class Work(Protocol):
    """What a runner carries out: a run's `Execution`, or a review."""

    run: wire.Run
    session: Session
    timed_out: bool

    def prepare(self) -> Steps[list[Call]]: ...

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Ended]: ...


class Execution:
    """Run `prepare`, make the calls that it returns, then run `conclude`."""

    def __init__(self, host: RunHost, declaration: Declaration, run: wire.Run) -> None:
        self.run = run
        self.session = Session(host, run.id, run.controller, run.key, run.attempt, declaration.kind)
        if run.ahead:
            self.session.ahead = AnswersAhead(run.ahead, run.ahead_until)
        if declaration.spec.ready and run.entry and getattr(run.work, "mapper", None) is None:
            subject = run.controller, run.entry.uid
            self.session.ready = ReadyCondition(
                declaration.spec.ready, getattr(run.work, "ready_types", ()), subject
            )
        self.session.shared_kinds = run.shared_kinds
        self.session.lasts = self.session.own_may_be_old = isinstance(run.work, Endless)
        self.timed_out = False  # Or, for a daemon or a task, it has been asked to end.
        self._put_off: wire.Done | None = None  # Set if the handler must not be called now.
        self._declaration = declaration
        self._finalizing = False
        self._is_unreadable = False
        self._maps_new_state = False  # If so, that is the last call of a mapping run.

    def prepare(self) -> Steps[list[Call]]:
        run, declaration = self.run, self._declaration
        if isinstance(run.work, Endless) and run.entry is None:
            task: Callable[..., Any] = declaration.handler
            return [(lambda _, context: task(context), None)]
        if run.entry is None:
            return [(declaration.handler, run.key)]
        if getattr(run.work, "old", None):
            self.session.secrets.note_if_secret(getattr(run.work, "old", None).json())
        if getattr(run.work, "mapper", None) is not None:
            self.session.secrets.note_if_secret(run.entry.json())
            return self._mapping_calls(
                run.entry, *declaration.mappers[getattr(run.work, "mapper", None)]
            )
        # So that a failure before the handler gets its Event too.
        self.session.set_object(run.entry)
        if getattr(run.work, "event", None) is not None:
            return [
                (
                    declaration.handler,
                    (yield from self._event(run.entry, getattr(run.work, "event", None))),
                )
            ]
        entry = (yield from self._read_afresh()) if getattr(run.work, "live", False) else run.entry
        finalizer, function = declaration.spec.finalizer, declaration.handler
        if entry and finalizer and declaration.finalize:
            self.session.set_object(entry)
            entry = yield from finalizers.add(self.session, entry, finalizer)
            if entry and entry.deleting:
                self._finalizing, function = True, declaration.finalize
                entry = entry if finalizer in entry.finalizers() else None
        if entry is None or (isinstance(run.work, Endless) and entry.deleting):
            return []
        group = declaration.spec.group
        if self._finalizing and getattr(run.work, "has_daemon", False):
            self._put_off = wire.Done(run.id, "requeue", after=DAEMON_POLL_SECONDS)
        elif group and (found := group_of(group, entry)) != getattr(run.work, "group", ""):
            self._put_off = wire.Done(run.id, "requeue", group=found)
        if self._put_off:
            return []
        self.session.set_object(entry)
        return [(function, self._decode(entry))]

    def conclude(self, results: list[Any], error: BaseException | None) -> Steps[wire.Done]:
        """Write what the run gathered, also after a failure. Never raises."""
        session = self.session
        if self._put_off:
            return self._put_off
        done = wire.Done(self.run.id, "success")
        try:
            if error is None:
                self._read_results(results, done)
        except BaseException as bad_result:  # A lazy result runs the user's code.
            error = bad_result
        try:
            if session.tracked:
                yield from session.report_tracked()
            if session.ready:
                self._note_readiness(session.ready, results, done, error)
            if session.status or session.conditions or session.ready:
                yield from flush(session)
            # A function that was asked to stop may have returned with its cleanup half done.
            finished = error is None and done.outcome == "success" and not session.is_stopping()
            if self._finalizing and finished:
                yield from finalizers.remove(session, self._declaration.spec.finalizer or "")
        except BaseException as write_error:
            if isinstance(write_error, GeneratorExit):
                raise
            # A permanent failure whose status is still unwritten needs another attempt.
            if error is not None and not isinstance(error, Permanent):
                session.log.warning("The status was not written either: %s", write_error)
            else:
                error = write_error
            if session.ready:
                yield from self._report_unready(session.ready, done, error)
        session.ended, session.on_status = True, None
        if self.timed_out and isinstance(self.run.work, Endless):
            if isinstance(error, Exception):
                failures.log_error(session, error)
            return wire.Done(self.run.id, "requeue")
        if self.timed_out:
            return failures.timed_out(session)
        done = done if error is None else failures.failed(session, error, self._is_quiet(error))
        if session.shared_kinds and error is None:
            done.wanted = wanted_of_shared_kinds(session, done.outcome == "requeue")
        if session.ahead:
            done.unread = session.ahead.unread()
        return done

    def _is_quiet(self, error: BaseException) -> bool:
        # The key will go with its owner or its namespace, unless this very run must let it go.
        return failures.is_race(self.session, error, self._declaration.spec.backoff) or (
            failures.is_own_ending(self.session, error) and not self._finalizing
        )

    def _note_readiness(
        self,
        ready: ReadyCondition,
        results: list[Any],
        done: wire.Done,
        error: BaseException | None,
    ) -> None:
        session, ready.is_concluded = self.session, False
        if self.timed_out:
            message = f"The run timed out after {self.run.timeout:g} s."
            readiness.note_failure(session, ready, TIMED_OUT, message)
        elif error is not None:
            if not self._is_quiet(error):
                reason = UNREADABLE if self._is_unreadable else FAILED
                message = failures.public_summary(session, error)
                readiness.note_failure(
                    session, ready, reason, message, isinstance(error, Permanent)
                )
        elif done.outcome == "requeue":
            readiness.note_requeue(session, ready)
        elif results:  # Else no handler ran, as for an object that has gone.
            readiness.note_success(session, ready)

    def _report_unready(
        self, ready: ReadyCondition, done: wire.Done, error: BaseException
    ) -> Steps[None]:
        """The last write has failed, perhaps for what the handler put in the status. So, alone."""
        self._note_readiness(ready, [], done, error)
        with contextlib.suppress(Exception):  # The first failure is the one to tell.
            yield from flush(self.session)

    def _read_results(self, results: list[Any], done: wire.Done) -> None:
        if getattr(self.run.work, "mapper", None) is not None:
            given = [_keys_in(result) for result in results]
            current = set(given[-1] if self._maps_new_state else ())
            done.keys = list(dict.fromkeys(key for keys in given for key in keys))
            done.former_keys = [key for key in done.keys if key not in current]
            return
        for result in results:
            if isinstance(result, Requeue):
                done.outcome, done.after = "requeue", result._seconds_from_now()
            elif result is not None:
                raise ValueError(
                    f"The handler returned {type(result).__name__}, but may return only None or "
                    "Requeue(after=...). To set the status, call ctx.set_status."
                )

    def _mapping_calls(self, entry: Entry, kind: Kind, function: Any) -> list[Call]:
        spec = self._declaration.spec.mapper(getattr(self.run.work, "mapper", None) or 0)
        self.session.mapping = spec.mapping_fields(entry.key)
        calls: list[Call] = []
        for state in (getattr(self.run.work, "old", None), entry):
            try:
                calls += [(function, from_entry(state, kind))] if state else []
                self._maps_new_state = state is entry
            except ValueError as error:
                self.session.log.error("This state cannot be mapped to keys: %s.", error)
        return calls

    def _event(self, entry: Entry, event: wire.EventType) -> Steps[Event[Any]]:
        session, primary = self.session, self._declaration.spec.primary
        left_scope = False
        if event == "DELETED" and primary and (primary.labels or primary.fields):
            current = yield from fetch_live(session, (yield from session.resolve_own()), entry.key)
            left_scope = current is not None and current.uid == entry.uid
        session.own_may_be_old, session.own_is_gone = True, event == "DELETED" and not left_scope
        try:
            old = (
                self._decode(getattr(self.run.work, "old", None))
                if getattr(self.run.work, "old", None)
                else None
            )
        except Permanent:
            old = None  # The event that mends an unreadable object must get through.
        return Event(
            event, self._decode(entry), old, getattr(self.run.work, "initial", False), left_scope
        )

    def _read_afresh(self) -> Steps[Entry | None]:
        session, spec = self.session, self._declaration.spec
        assert spec.primary is not None
        labels, fields = spec.primary.labels, spec.primary.fields
        resource = yield from session.resolve_own()
        entry = yield from fetch_by_listing(session, resource, session.key, labels, fields)
        if entry is None and spec.finalizer and (labels or fields):
            entry = yield from fetch_live(session, resource, session.key)
            return entry if entry and entry.deleting else None
        return entry

    def _decode(self, entry: Entry) -> Any:
        assert self._declaration.kind is not None
        try:
            body, ready = entry.decode(), self.session.ready
            return from_body(ready.hide_unfinished(body) if ready else body, self._declaration.kind)
        except ValueError as error:
            self._is_unreadable = True
            raise Permanent(f"The object cannot be read: {error}.") from None


def _keys_in(result: object) -> list[str]:
    if result is None:
        return []
    if isinstance(result, Iterable) and not isinstance(result, str | Mapping):
        keys: list[Any] = list(result)
    else:
        keys = [result]
    for key in keys:
        if not isinstance(key, str) or not key:
            raise ValueError(
                f"The to= function returned {type(key).__name__} where a key was expected. "
                "Return strings like 'namespace/name'."
            )
    return [check_text("A key from to=", key) for key in keys]
