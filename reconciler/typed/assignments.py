"""Noticing that a mutator assigns an absent field the very value that its class defaults it to.

No comparison could, and the server's own default may be another. Only review workers use this, so
nobody else pays for the slower assignments.
"""

from typing import Any

import msgspec

from reconciler.objects.values import Object
from reconciler.typed.structs import Struct, wire_names

_watched: dict[int, tuple[Struct, Object, Object]] = {}  # By id: it, what was sent, its snapshot.


class Assignments:
    """Takes each such field out of `snapshot`, so that it shows as a change."""

    def __init__(self, obj: object, sent: Object, snapshot: Object) -> None:
        self._ids: list[int] = []
        self._watch(obj, sent, snapshot)

    def close(self) -> None:
        while self._ids:
            _watched.pop(self._ids.pop(), None)

    def _watch(self, value: Any, sent: Any, snapshot: Any) -> None:
        if isinstance(value, Struct) and isinstance(snapshot, dict):
            if not value.__struct_config__.frozen and type(value).__setattr__ is _usual:
                type(value).__setattr__ = _assign  # type: ignore[method-assign,assignment]
            _watched[id(value)] = value, sent if isinstance(sent, dict) else {}, snapshot
            self._ids.append(id(value))
            value = {wire: getattr(value, name) for wire, name in wire_names(type(value)).items()}
        if isinstance(value, dict) and isinstance(snapshot, dict):
            for name, item in value.items():
                inner = sent.get(name) if isinstance(sent, dict) else None
                self._watch(item, inner, snapshot.get(name))
        elif isinstance(value, list | tuple) and isinstance(sent, list) and snapshot:
            for parts in zip(value, sent, snapshot, strict=False):
                self._watch(*parts)


_usual = Struct.__setattr__


def _assign(struct: Struct, name: str, value: Any) -> None:
    if struct.__struct_config__.frozen:  # It has inherited this function.
        raise AttributeError(f"immutable type: {type(struct).__name__!r}")
    msgspec.structs.force_setattr(struct, name, value)
    if found := _watched.get(id(struct)):
        _, sent, snapshot = found
        for wire, field in wire_names(type(struct)).items():
            if field == name and wire not in sent:
                snapshot.pop(wire, None)
