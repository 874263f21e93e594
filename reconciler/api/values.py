"""The small values that pass between a handler and the runtime."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast

Object = dict[str, Any]
Scope = Literal["Namespaced", "Cluster"]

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


def shown(value: object) -> str:
    """A wrong argument, for a message. Never a container's content, which may be a Secret."""
    if isinstance(value, str | int | float | None):
        return repr(value)
    return f"a value of type {type(value).__name__}"


def check_seconds(what: str, value: object) -> float:
    """As a plain float, since a message cannot carry a subclass or a huge integer."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and 0 <= cast(float, value) <= sys.float_info.max):
        raise ValueError(f"{what} takes a number of seconds, 0 or more, not {shown(value)}.")
    return float(cast(float, value))


def check_text(what: str, value: object) -> str:
    """As a plain string that can be encoded."""
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            raise ValueError(f"{what} holds a lone surrogate, which is not text.") from None
    raise ValueError(f"{what} must be a string, not {shown(value)}.")


def check_scope(scope: Scope) -> Scope:
    if scope not in ("Namespaced", "Cluster"):
        raise ValueError(f"scope= takes 'Namespaced' or 'Cluster', not {shown(scope)}.")
    return scope


def check_selector(option: str, value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{option}= takes a selector string like 'a=b', not {shown(value)}.")
    return check_text(f"{option}=", value)
