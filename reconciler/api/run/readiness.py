"""`ready=`: the condition that the runtime keeps true to how each run ended."""

from reconciler.api.run.session import Session
from reconciler.api.run.status import set_condition
from reconciler.api.run.status_patch import status_of
from reconciler.kube.conditions import FAILURE_REASONS, condition_of


def note_failure(session: Session, type_: str, reason: str, message: str) -> None:
    # Of an object that is too large we know no conditions, and a patch would drop the others.
    if session.own and not session.own.unreadable:
        set_condition(session, type_, False, reason, message)


def note_success(session: Session, type_: str) -> None:
    if session.own and not session.own.deleting and not _is_handlers(session, type_):
        set_condition(session, type_, True, "Reconciled", "")
        session.good_news = type_


def note_requeue(session: Session, type_: str) -> None:
    """The handler is waiting for something. That is no success, but the failure is over."""
    if session.own and not _is_handlers(session, type_):
        stored = condition_of(status_of(session.own), type_)
        if stored.get("status") == "False" and stored.get("reason") in FAILURE_REASONS:
            set_condition(session, type_, None, "Requeued", "")
            session.good_news = type_


def _is_handlers(session: Session, type_: str) -> bool:
    """Whether the handler has set it in this run, by whichever call."""
    if type_ in session.condition_types:
        return True
    for status in (session.status_given, session.status_patched):
        if condition := condition_of(status, type_):
            # A list that was copied, to add another condition to it, says nothing of this one.
            given = condition_of(status_of(session.given), type_) if session.given else {}
            is_ours = given.get("reason") in (*FAILURE_REASONS, "Reconciled", "Requeued")
            if not is_ours or condition.get("reason") != given["reason"]:
                return True
    return False
