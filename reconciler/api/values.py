"""The small values that pass between a handler and the runtime."""

import math
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

Object = dict[str, Any]
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this to run again after that many seconds, or sooner if something changes."""

    after: float = 0

    def __post_init__(self) -> None:
        check_seconds("Requeue(after=)", self.after)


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


def check_seconds(what: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f"{what} takes a number of seconds, 0 or more, not {value!r}.")
