"""Calling a conversion function, which wants a whole object, for a part of one.

During an apply, the server has the object converted without some of its fields, to learn which
fields of another version those stand for. Any field may be absent, and what matters in the answer
is which fields it has. So the gaps are filled for the function's sake, and whatever it made of the
filling alone is taken out again. What comes of what is found by trying other values.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from reconciler.objects.values import Object
from reconciler.typed.versions.trees import (
    ABSENT,
    Place,
    changed_leaves,
    schema_at,
    schema_of_field,
    value_at,
    with_value,
)

Function = Callable[[Object], Object]
Filler = Callable[[Place, Object], Any]  # The value for an absent field with this schema.

_FORMATS = {
    "date-time": "2000-01-01T00:00:00Z",
    "date": "2000-01-01",
    "uuid": "00000000-0000-0000-0000-000000000000",
}
_TEXTS = ("1", "a", "PT1S", "00:00:00", "MQ==")  # One of them fits the patterns of our own types.
_FAR = 2**31 * 3600  # Enough to show through any change of unit.


def completed(value: Any, schema: Object, fill: Filler, place: Place = ()) -> Any:
    """With every field that is required or has a default."""
    if isinstance(value, list):
        return [completed(item, schema.get("items", {}), fill, (*place, "[]")) for item in value]
    if value is None and schema.get("type") == "object" and not schema.get("nullable"):
        value = {}  # The server leaves a null where it has taken out all of an object's fields.
    if not isinstance(value, dict):
        return value
    fields, required = dict(value), schema.get("required", ())
    for name, inner in schema.get("properties", {}).items():
        if name not in fields and (name in required or "default" in inner):
            fields[name] = fill((*place, name), inner)
    return {
        name: completed(item, schema_of_field(schema, name), fill, (*place, name))
        for name, item in fields.items()
    }


def fillers(example: Object) -> Iterator[Filler]:
    """From the most faithful on. `example` is an earlier state of the same object, or empty."""

    def known(place: Place, schema: Object) -> Any:
        found = value_at(example, place)
        return _stand_in(schema) if found is ABSENT or isinstance(found, dict) else found

    yield lambda place, schema: schema["default"] if "default" in schema else known(place, schema)
    # The function may take another way for other values, on which it does not lose a field.
    yield (
        lambda place, schema: (
            schema.get("default", {}) if _is_object(schema) else known(place, schema)
        )
    )


def effects(function: Function, obj: Object, schema: Object, places: Iterable[Place]) -> set[Place]:
    """The leaves of the function's result that change with the values at these places."""
    found: set[Place] = set()
    with contextlib.suppress(Exception):
        usual = function(obj)
        for place in places:
            for other in _others(value_at(obj, place), schema_at(schema, place)):
                with contextlib.suppress(Exception):  # The function need not accept every value.
                    found |= changed_leaves(usual, function(with_value(obj, place, other)))
    return found


def _is_object(schema: Object) -> bool:
    return schema.get("type") == "object"


def _stand_in(schema: Object) -> Any:
    if schema.get("enum"):
        return schema["enum"][0]
    empty: dict[str, Any] = {"object": {}, "array": [], "boolean": True, "integer": 1, "number": 1}
    if schema.get("type") in empty:
        return empty[schema["type"]]
    with contextlib.suppress(re.error):
        fitting = (text for text in _TEXTS if re.search(schema.get("pattern", ""), text))
        return _FORMATS.get(schema.get("format", "")) or next(fitting, _TEXTS[0])
    return _TEXTS[0]


def _others(value: Any, schema: Object) -> list[Any]:
    others: list[Any]
    if schema.get("enum"):
        others = schema["enum"][:8]
    elif isinstance(value, bool):
        others = [not value]
    elif isinstance(value, int | float):
        others = [value + 1, value + _FAR, 0]
    elif isinstance(value, str):
        next_digits = re.sub(r"\d", lambda digit: "2" if digit[0] == "1" else "1", value)
        others = [f"{value}1", f"1{value}", next_digits]
    elif isinstance(value, list):
        item = schema.get("items", {})
        others = [
            value[1:],
            [*value, completed(_stand_in(item), item, lambda _, it: _stand_in(it))],
        ]
    else:
        others = [{"a": _stand_in(schema_of_field(schema, "a"))}]
    return [other for other in others if other != value]
