"""An object as a flat list of fields, and how two states of one differ."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from reconciler.objects.values import Object

ABSENT: Any = object()

_PLAIN_NAME = re.compile(r"[\w-]+")
_ITEM_KEYS = ("name", "type")
# The server changes these with every write, or with every new object.
_BOOKKEEPING = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class NamedItem(NamedTuple):
    """The item of a list whose items all have a name or a type of their own."""

    field: str
    value: str


Place = tuple[str | int | NamedItem, ...]


class Difference(NamedTuple):
    place: Place
    before: Any  # Either may be ABSENT.
    after: Any


def spelled(place: Place) -> str:
    """As in `spec.containers[name=web].image` or `data["a.conf"]`."""
    parts = []
    for step in place:
        if isinstance(step, NamedItem):
            parts.append(f"[{step.field}={step.value}]")
        elif isinstance(step, str) and _PLAIN_NAME.fullmatch(step):
            parts.append(f".{step}")
        else:
            parts.append(f"[{json.dumps(step, ensure_ascii=False)}]")
    return "".join(parts).removeprefix(".")


def parts_of(value: Any) -> dict[Any, Any]:
    """What a dict or a list holds, by the step that leads there. Other values hold nothing."""
    if isinstance(value, dict):
        return value
    if not isinstance(value, list):
        return {}
    for field in _ITEM_KEYS:
        if all(isinstance(item, dict) and isinstance(item.get(field), str) for item in value):
            named = {NamedItem(field, item[field]): item for item in value}
            if len(named) == len(value):
                return named
    return dict(enumerate(value))


def fields_of(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value that holds no other."""
    if parts := parts_of(value):
        for step, part in parts.items():
            yield from fields_of(part, (*place, step))
    else:
        yield place, value


def differences(before: Any, after: Any, place: Place = ()) -> Iterator[Difference]:
    if before == after and type(before) is type(after):
        return
    old, new = parts_of(before), parts_of(after)
    has_scalar = any(it is not ABSENT and not isinstance(it, dict | list) for it in (before, after))
    if has_scalar or not (old or new):
        yield Difference(place, before, after)
        return
    for step in old | new:
        yield from differences(old.get(step, ABSENT), new.get(step, ABSENT), (*place, step))
    old_order, new_order = (
        [step.value for step in one if isinstance(step, NamedItem) and step in other]
        for one, other in ((old, new), (new, old))
    )
    if old_order != new_order:
        yield Difference(place, old_order, new_order)


def without_bookkeeping(obj: Object) -> Object:
    metadata = obj.get("metadata") or {}
    return obj | {"metadata": {k: v for k, v in metadata.items() if k not in _BOOKKEEPING}}


def is_secret_value(kind: str, place: Place) -> bool:
    is_content = place[:1] in (("data",), ("stringData",))
    return kind == "Secret" and (is_content or _LAST_APPLIED in place)
