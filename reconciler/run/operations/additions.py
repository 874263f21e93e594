"""Noticing that a write of the handler's object came back with more than it asked for.

A mutating webhook can change the object within our write. That change is someone else's, so it
must wake the key, and its generation must not count as observed.
"""

from typing import Any

from reconciler.objects.entry import Entry
from reconciler.objects.values import Object

_ANYTHING = object()  # A JSON patch names this place, so whatever is there is its doing.


def has_additions(before: Entry, after: Entry, asked: Object | list[Any]) -> bool:
    if before.version == after.version or before.unreadable or after.unreadable:
        return False
    named = asked if isinstance(asked, dict) else _places_in(asked)
    return not _is_explained(_compared(before), _compared(after), named)


def _compared(entry: Entry) -> Object:
    """Without annotations, in which some webhooks stamp every write. A rerun would never end."""
    body = entry.decode()
    return body | {"status": None, "metadata": {"labels": body["metadata"].get("labels")}}


def _is_explained(before: Any, after: Any, asked: Any) -> bool:
    # An apply removes what it leaves out, so a removal needs no explanation.
    if asked is _ANYTHING or after in (None, before, asked):
        return True
    if isinstance(after, dict) and isinstance(asked, dict):
        old = before if isinstance(before, dict) else {}
        return all(_is_explained(old.get(name), it, asked.get(name)) for name, it in after.items())
    if isinstance(after, list) and isinstance(asked, list):
        # An apply merges its items into some lists.
        return all(item in asked or (isinstance(before, list) and item in before) for item in after)
    return False


def _places_in(steps: list[Any]) -> Object:
    places: Object = {}
    for step in steps:
        for pointer in (step.get("path"), step.get("from")) if step.get("op") != "test" else ():
            names = [it.replace("~1", "/").replace("~0", "~") for it in (pointer or "").split("/")]
            # From a list's index on, the whole list counts as named.
            ends = (at for at, name in enumerate(names) if name == "-" or name.isdecimal())
            _name_place(places, names[1 : next(ends, None)])
    return places


def _name_place(places: Any, names: list[str]) -> None:
    if names and places is not _ANYTHING:
        if len(names) == 1:
            places[names[0]] = _ANYTHING
        else:
            _name_place(places.setdefault(names[0], {}), names[1:])
