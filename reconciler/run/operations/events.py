"""Kubernetes Events about the handler's object."""

from reconciler.kube.events import EventContent
from reconciler.run.effects import NewEvent, at_once
from reconciler.run.session import Session

MAX_REASON_BYTES = 128
MAX_MESSAGE_BYTES = 1024


def event(session: Session, reason: str, message: str, warning: bool) -> None:
    session.check_writable()
    if session.own is None:
        raise ValueError("An aggregate or a task has no object for an Event. Use ctx.log.")
    size = len(reason.encode(errors="replace")) if isinstance(reason, str) else 0
    if not 0 < size <= MAX_REASON_BYTES:
        raise ValueError(f"An Event's reason is one short word like 'Scaled', not {reason!r}.")
    record(session, reason, str(message), warning)


def record(session: Session, reason: str, message: str, warning: bool) -> None:
    if session.own is not None:
        cut = (
            session.secrets.masked(message)
            .encode(errors="replace")[:MAX_MESSAGE_BYTES]
            .decode(errors="ignore")
        )
        content = EventContent(session.controller, reason, cut, bool(warning), session.own_cluster)
        at_once(session.effects.perform(NewEvent(session.own, content)))
