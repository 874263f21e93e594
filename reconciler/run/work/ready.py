"""`ready=`: the condition that the runtime keeps true to how each run ended."""

from reconciler.objects.conditions import (
    FAILURE_REASONS,
    OBSERVED,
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


def note_success(session: Session, ready: ReadyCondition) -> None:
    if session.own and not session.own.deleting:
        ready.is_concluded = True
        if not _is_handlers(session, ready.type):
            set_condition(session, ready.type, True, RECONCILED, "")


def note_requeue(session: Session, ready: ReadyCondition) -> None:
    """The handler is waiting for something. That is no success, but any failure is over."""
    if session.own is None:
        return
    ready.is_concluded = True
    stored = condition_of(status_of(session.own), ready.type)
    is_current = bool(stored) and stored.get(OBSERVED, session.generation) == session.generation
    stands = is_current and stored.get("reason") not in FAILURE_REASONS
    if not (stands or _is_handlers(session, ready.type)):
        message = "The handler has asked to run again, and has not yet finished this generation."
        set_condition(session, ready.type, None, REQUEUED, message)


def _is_handlers(session: Session, type_: str) -> bool:
    """Whether the handler has set it in this run, by whichever call."""
    if type_ in session.status.all_conditions:
        return True
    for status in (session.status.all_fields, session.status.patched):
        if condition := condition_of(status, type_):
            # A list that was copied, to add another condition to it, says nothing of this one.
            given = condition_of(status_of(session.given), type_) if session.given else {}
            is_ours = given.get("reason") in (*FAILURE_REASONS, RECONCILED, REQUEUED)
            if not is_ours or condition.get("reason") != given["reason"]:
                return True
    return False
