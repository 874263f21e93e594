"""The plain values that authors hand to the runtime, and checks that say what is wrong with one."""

import sys
from typing import Any, Literal, cast

Object = dict[str, Any]
Scope = Literal["Namespaced", "Cluster"]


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
    if type(value) is str and value.isascii():
        return value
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
