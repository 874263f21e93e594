"""The small values that pass between a handler and the runtime."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from reconciler.objects.values import Object, check_seconds

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Object)  # So that a bare `Event` is a whole type.
else:
    T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this to run again after that many seconds, or sooner if something changes."""

    after: float = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "after", check_seconds("Requeue(after=)", self.after))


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
