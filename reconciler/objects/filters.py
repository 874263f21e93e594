"""The `on=` filters: which updates of an object count."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Literal

import msgspec

from reconciler.objects.entry import Entry
from reconciler.objects.paths import canonical, path
from reconciler.objects.resource import split_key
from reconciler.objects.values import check_text, shown

Filter = Literal["any", "generation"] | Sequence[str]  # As authors write it.
On = Literal["any", "generation"] | tuple[str, ...]


def check_filter(on: Filter) -> On:
    if on == "any":
        return "any"
    if on == "generation":
        return "generation"
    paths = tuple(on) if isinstance(on, Iterable) and not isinstance(on, str) else ()
    if not paths or not all(isinstance(text, str) for text in paths):
        raise ValueError(
            "on= takes 'any', 'generation' or a list of paths like ['spec.image'], "
            f"not {shown(on)}."
        )
    paths = tuple(check_text("A path in on=", text) for text in paths)
    for text in paths:
        path(text)
    return paths


def fingerprint(on: On, entry: Entry) -> bytes:
    """Equal for two states of one object exactly when the filter sees no difference."""
    if on == "generation" and entry.generation:
        return b"generation %d" % entry.generation
    if on != "any" and not entry.unreadable:
        try:
            return blake2b(canonical(_watched_part(on, entry)), digest_size=16).digest()
        except (RecursionError, msgspec.MsgspecError):
            pass  # In doubt, every version differs.
    return b"version %d" % entry.version


def counts(on: On, old: Entry, new: Entry) -> bool:
    if on == "any" or old.deleting != new.deleting:
        return True
    return fingerprint(on, old) != fingerprint(on, new)


def _watched_part(on: On, entry: Entry) -> object:
    if isinstance(on, tuple):
        return [entry.values(path(text)) for text in on]
    body = msgspec.json.decode(entry.json())
    return {name: body[name] for name in body if name not in ("metadata", "status")}


def group_of(text: str, entry: Entry) -> str:
    """The group that the value at this path puts an object in. Empty if it has no value."""
    values = [] if entry.unreadable else entry.values(path(text))
    if not values or values[0] is None:
        return ""
    return f"{split_key(entry.key)[0]}/{canonical(values[0]).decode()}"
