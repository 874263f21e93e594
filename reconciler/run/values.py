"""The small values that pass between a handler and the runtime."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from reconciler.objects.values import Object, check_seconds

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Object)  # So that a bare `Event` is a whole type.
else:
    T = TypeVar("T")


@dataclass(frozen=True, slots=True, init=False)
class Requeue:
    """Return this to run again after that long or at that time, or sooner if something changes."""

    after: float
    at: datetime | None = field(kw_only=True)

    def __init__(self, after: float | timedelta = 0, *, at: datetime | None = None) -> None:
        seconds = max(after.total_seconds(), 0) if isinstance(after, timedelta) else after
        object.__setattr__(self, "after", check_seconds("Requeue(after=)", seconds))
        object.__setattr__(self, "at", at)
        if at is not None and not (isinstance(at, datetime) and at.utcoffset() is not None):
            raise ValueError("Requeue(at=) takes a datetime with a time zone, such as UTC.")
        if at and self.after:
            raise ValueError("Requeue takes either after= or at=. Drop one of them.")

    def __repr__(self) -> str:
        return f"Requeue(at={self.at!r})" if self.at else f"Requeue(after={self.after!r})"


def seconds_until(requeue: Requeue) -> float:
    at = requeue.at
    return max((at - datetime.now(UTC)).total_seconds(), 0) if at else requeue.after


@dataclass(frozen=True, slots=True)
class Event(Generic[T]):
    """One change of one object, as an `@app.events` handler gets it."""

    type: Literal["ADDED", "MODIFIED", "DELETED"]
    object: T
    old: T | None = None
    """The state before this change. None for ADDED."""
    initial: bool = False
    """It came from the first list, so the object may be much older than the event."""
    left_scope: bool = False
    """A DELETED whose object still exists, outside the selectors."""
