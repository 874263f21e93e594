"""Moving an object's `managedFields` into the version that it was read in.

The server converts an object into the version of each entry at every write. If that version has
gone, no apply works any more, and if its conversion is down, a write wipes all the entries.
"""

from collections.abc import Iterator
from typing import Any

from reconciler.errors import ApiError
from reconciler.objects.marks import KEPT
from reconciler.objects.paths import canonical
from reconciler.objects.values import Object
from reconciler.typed.versions.crd_versions import Versions, version_of
from reconciler.typed.versions.trees import (
    ABSENT,
    Place,
    leaves,
    schema_at,
    schema_of_field,
    value_at,
)

Node = dict[str, Any]  # A tree of `fieldsV1`.


def managers_patch(versions: Versions, obj: Object) -> Object:
    """The change of its metadata that does this. Raises ApiError if a conversion fails."""
    try:
        entries = _moved_managers(obj, versions)
    except Exception as error:
        raise ApiError(0, "Unconvertible", f"its conversion raised {error!r}") from None
    # They stood for the fields of managers in other versions, of which none is left.
    spent = [name for name in obj["metadata"].get("annotations") or () if name.endswith(f".{KEPT}")]
    annotations = {"annotations": dict.fromkeys(spent)} if spent else {}
    return annotations | ({"managedFields": entries} if entries else {})


def _moved_managers(obj: Object, versions: Versions) -> list[Object] | None:
    """The entries, each in the object's own version. None if they are so already."""
    entries = obj["metadata"].get("managedFields") or []
    if all(entry["apiVersion"] == obj["apiVersion"] for entry in entries):
        return None
    merged: dict[tuple[str, ...], Object] = {}
    for entry in entries:
        owned = entry.get("fieldsV1", {})
        if entry["apiVersion"] != obj["apiVersion"]:
            owned = _moved(owned, version_of(entry), obj, versions)
        # One manager may have written in both versions.
        writer = tuple(entry.get(name, "") for name in ("manager", "operation", "subresource"))
        owned = _union(merged.get(writer, {}).get("fieldsV1", {}), owned)
        merged[writer] = entry | {"apiVersion": obj["apiVersion"], "fieldsV1": owned}
    return list(merged.values())


def _moved(owned: Node, version: str, obj: Object, versions: Versions) -> Node:
    state = versions.convert(obj, version) if version in versions.classes else None
    same, others = _split(owned, state or obj, obj, ())
    schema = versions.schemas[version_of(obj)]
    if state is None:
        places = _unowned_beside(others, obj, schema)
    else:
        places = [place for place in leaves(state) if place in others]
        for step in versions.steps(version, version_of(obj)):
            places, state = list(step.effects(state, places)), step.plainly(state)
    for place in places:
        if (value := value_at(obj, place)) is not ABSENT:
            node = _whole(value, schema_at(schema, place))
            for name in reversed(place):
                node = {f"f:{name}": node}
            same = _union(same, node)
    return same


def _split(owned: Node, old: Any, new: Any, place: Place) -> tuple[Node, list[Place]]:
    """The part of a tree that means the same in both versions, and the places of the rest."""
    same: Node = {}
    others: list[Place] = []
    for part, inner in owned.items():
        name = part.removeprefix("f:")
        before, after = value_at(old, (name,)), value_at(new, (name,))
        fields = [one for one in inner if one.startswith("f:")]
        if part == "." or (*place, name) == ("metadata",):
            same[part] = inner
        elif fields:
            kept, rest = _split(inner, before, after, (*place, name))
            same |= {part: kept} if kept and isinstance(after, dict) else {}
            others += rest
        elif after is not ABSENT and before == after:
            same[part] = inner
        else:
            others.append((*place, name))
    return same, others


def _unowned_beside(lost: list[Place], obj: Object, schema: Object) -> list[Place]:
    """With the old version's class gone, a renamed field shows only by having no owner."""
    trees = [one.get("fieldsV1", {}) for one in obj["metadata"]["managedFields"]]
    parts, found = {place[0] for place in lost}, leaves(obj).items()
    written = (at for at, value in found if value != schema_at(schema, at).get("default", ABSENT))
    return [at for at in written if at[0] in parts and not any(_owns(tree, at) for tree in trees)]


def _owns(tree: Node, place: Place) -> bool:
    return value_at(tree, tuple(f"f:{name}" for name in place)) is not ABSENT


def _whole(value: Any, schema: Object) -> Node:
    """The tree that owns all of a value."""
    if isinstance(value, dict) and schema.get("x-kubernetes-map-type") != "atomic":
        return {
            f"f:{name}": _whole(it, schema_of_field(schema, name)) for name, it in value.items()
        }
    return dict(_items(value, schema)) if isinstance(value, list) else {}


def _items(items: list[Any], schema: Object) -> Iterator[tuple[str, Node]]:
    for item in items:
        if keys := schema.get("x-kubernetes-list-map-keys"):
            key = canonical({name: item[name] for name in keys if name in item})
            yield f"k:{key.decode()}", {".": {}, **_whole(item, schema["items"])}
        elif schema.get("x-kubernetes-list-type") == "set":
            yield f"v:{canonical(item).decode()}", {}


def _union(one: Node, other: Node) -> Node:
    return {part: _union(one.get(part, {}), other.get(part, {})) for part in one | other}
