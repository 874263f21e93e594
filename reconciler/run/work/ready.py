"""`ready=`: the condition that the runtime keeps true to how each run ended."""

from reconciler.objects.conditions import (
    OBSERVED,
    PAUSED,
    RECONCILED,
    REQUEUED,
    condition_of,
    status_of,
)
from reconciler.run.operations.status import set_condition
from reconciler.run.ready_condition import ReadyCondition
from reconciler.run.session import Session


def note_failure(
    session: Session, ready: ReadyCondition, reason: str, message: str, is_permanent: bool = False
) -> None:
    # Of an object that is too large we know no conditions, and a patch would drop the others.
    if session.own and not session.own.unreadable:
        set_condition(session, ready.type, False, reason, message)
        ready.is_concluded, ready.is_permanent = True, is_permanent


def note_wait(session: Session, ready: ReadyCondition, reason: str, message: str) -> None:
    ready.remember_wait(reason)
    note_failure(session, ready, reason, message)


def note_pause(session: Session, ready: ReadyCondition) -> None:
    """The condition keeps its generation, since nobody has looked at any later one."""
    if session.own and not session.own.unreadable:
        message = f"The annotation {session.host.operator_name}/paused is set."
        stamp = condition_of(status_of(session.own), ready.type).get(OBSERVED)
        session.generation = stamp if type(stamp) is int else 0
        ready.has_own_observed = True  # So `status.observedGeneration` is left alone too.
        set_condition(session, ready.type, None, PAUSED, message)


def note_success(session: Session, ready: ReadyCondition) -> None:
    if session.own and not session.own.deleting:
        ready.is_concluded = True
        if not _is_handlers(session, ready):
            set_condition(session, ready.type, True, RECONCILED, "")


def note_requeue(session: Session, ready: ReadyCondition) -> None:
    """The handler is waiting for something. That is no success, but any failure is over."""
    if session.own is None:
        return
    ready.is_concluded = True
    stored = condition_of(status_of(session.own), ready.type)
    is_current = bool(stored) and stored.get(OBSERVED, session.generation) == session.generation
    stands = is_current and not ready.is_passing(stored.get("reason"))
    if not (stands or _is_handlers(session, ready)):
        message = "The handler has asked to run again, and has not yet finished this generation."
        set_condition(session, ready.type, None, REQUEUED, message)


def _is_handlers(session: Session, ready: ReadyCondition) -> bool:
    """Whether the handler has set it in this run, by whichever call."""
    type_ = ready.type
    if type_ in session.status.all_conditions:
        return True
    for status in (session.status.all_fields, session.status.patched):
        if condition := condition_of(status, type_):
            # A list that was copied, to add another condition to it, says nothing of this one.
            given = condition_of(status_of(session.given), type_) if session.given else {}
            is_ours = ready.is_passing(given.get("reason")) or given.get("reason") in (
                RECONCILED,
                REQUEUED,
            )
            if not is_ours or condition.get("reason") != given["reason"]:
                return True
    return False
