"""Objects and their schemas as trees of named fields. A list is one leaf."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

from reconciler.objects.paths import canonical
from reconciler.objects.values import Object
from reconciler.typed.schema.place import KEEP_UNKNOWN

Place = tuple[str, ...]
Location = tuple[str | int, ...]  # It may lead into a list.

HEAD = ("apiVersion", "kind", "metadata")
ABSENT: Any = object()


def content_of(obj: Object) -> Object:
    return {name: value for name, value in obj.items() if name not in HEAD}


def digest(value: Any) -> str:
    return blake2b(canonical(value), digest_size=4).hexdigest()


def leaves(obj: Object) -> dict[Place, Any]:
    """Those of a whole object's content."""
    return dict(_leaves(content_of(obj), ()))


def _leaves(fields: Object, place: Place) -> Iterator[tuple[Place, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*place, name))
        else:
            yield (*place, name), value


def changed_leaves(one: Object, other: Object) -> set[Place]:
    ours, theirs = leaves(one), leaves(other)
    return {at for at in ours | theirs if ours.get(at, ABSENT) != theirs.get(at, ABSENT)}


def value_at(value: Any, place: Place) -> Any:
    for name in place:
        value = value.get(name, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def with_value(tree: Any, place: Location, value: Any) -> Any:
    """A copy, in which the place's parent must exist. ABSENT removes a field."""
    step: Any = place[0]
    copy = tree.copy()
    if place[1:]:
        copy[step] = with_value(tree[step], place[1:], value)
    elif value is ABSENT:
        if isinstance(copy, list) or step in copy:
            del copy[step]
    else:
        copy[step] = value
    return copy


def schema_of_field(schema: Object, name: str) -> Object:
    found = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
    return found if isinstance(found, dict) else {}


def schema_at(schema: Object, place: Place) -> Object:
    for name in place:
        schema = schema_of_field(schema, name)
    return schema


def pruned(obj: Object, schema: Object) -> Object:
    """Without the fields that the server would drop."""
    return {name: obj[name] for name in HEAD if name in obj} | dict(
        _pruned(content_of(obj), schema)
    )


def _pruned(value: Any, schema: Object) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_pruned(item, schema["items"]) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        if inner := schema_of_field(schema, name):
            kept[name] = _pruned(item, inner)
        elif schema.get(KEEP_UNKNOWN):
            kept[name] = item
    return kept


def unpruned(value: Any, original: Any, schema: Object) -> Any:
    """With the fields of `original` that the schema does not know."""
    if isinstance(value, list) and isinstance(original, list) and len(value) == len(original):
        pairs = zip(value, original, strict=True)
        return [unpruned(*pair, schema.get("items", {})) for pair in pairs]
    if not (isinstance(value, dict) and isinstance(original, dict) and schema):
        return value
    unknown = {name: it for name, it in original.items() if not schema_of_field(schema, name)}
    return unknown | {
        name: unpruned(item, original.get(name), schema_of_field(schema, name))
        for name, item in value.items()
    }
