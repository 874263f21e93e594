"""Telling from `managedFields` what an apply would do: nothing, or add or remove fields.

The server records which fields each manager last applied, in a tree that describes itself:
`f:name` is a field, `k:{...}` is the item of a list with those keys, `v:...` is an item of a set,
and an empty node is a value that is owned whole. An apply that names exactly those fields, each
with the value that it has, changes nothing. In any doubt, it counts as a change.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from reconciler.objects.differences import Place, parts_of
from reconciler.objects.entry import Entry
from reconciler.objects.paths import canonical
from reconciler.objects.values import Object
from reconciler.run.operations.status_patch import is_same

Node = dict[str, Any]

_ITSELF = "."
_IDENTITY = ("name", "namespace", "uid", "resourceVersion")  # Nobody owns these.
_OWNABLE_METADATA = ("labels", "annotations", "finalizers", "ownerReferences")
_ABSENT = object()


class _ManagerRecord(msgspec.Struct, rename="camel"):
    manager: str = ""
    operation: str = ""
    subresource: str = ""
    api_version: str = ""
    fields_v1: Node = {}


_decode_records = msgspec.json.Decoder(list[_ManagerRecord]).decode


def is_applied(manifest: Object, current: Entry, manager: str, subresource: str) -> bool:
    """The caller checks the version that the manifest may name."""
    managed = current.managed_fields()
    if not managed or subresource not in ("", "status"):
        return False
    wanted = {name: it for name, it in manifest.items() if name not in ("apiVersion", "kind")}
    identified = wanted.pop("metadata")
    if metadata := {name: it for name, it in identified.items() if name not in _IDENTITY}:
        wanted["metadata"] = metadata
    ours: list[Node] = []
    others: list[Node] = []
    try:
        for record in _decode_records(managed):
            if record.api_version != manifest["apiVersion"]:
                return False  # Its paths may mean something else in our version.
            writer = record.manager, record.operation, record.subresource
            (ours if writer == (manager, "Apply", subresource) else others).append(record.fields_v1)
        if len(ours) != 1 or not ours[0] or identified.get("uid", current.uid) != current.uid:
            return False
        return _holds(wanted, current.decode(), ours[0], others)
    except (ValueError, TypeError, AttributeError, RecursionError):  # Anyone may edit the records.
        return False


def fields_applied_by(current: Entry, manager: str, subresource: str) -> Node:
    """Empty if this manager has applied nothing, or if that is not known."""
    try:
        records = _decode_records(current.managed_fields() or b"[]")
    except (ValueError, RecursionError):
        return {}
    writer = manager, "Apply", subresource
    ours = (one for one in records if (one.manager, one.operation, one.subresource) == writer)
    return next((one.fields_v1 for one in ours), {})


def has_field(owned: Node, names: Sequence[str]) -> bool:
    for name in names:
        if f"f:{name}" not in owned:
            return False
        owned = owned[f"f:{name}"]
    return True


def depth_owned(owned: Node, value: Any, place: Place) -> int:
    """After how many steps to this place in `value` a manager's fields end. 0 if they lead away.

    They end early at a value that is owned whole, but also at a map of which no key is owned.
    """
    for depth, step in enumerate(place, start=1):
        item = parts_of(value).get(step)
        if isinstance(step, str):
            part = f"f:{step}"
        else:
            parts = owned.keys() - {_ITSELF}
            part = next((one for one in parts if _part_of([item], one) is not _ABSENT), "")
        if part not in owned:
            return 0
        owned, value = owned[part], item
        if not owned:
            return depth
    return len(place) if _ITSELF in owned else 0


def removed_by(wanted: Any, owned: Node, place: str = "") -> Iterator[str]:
    """The paths of the owned fields that an apply of `wanted` leaves out."""
    for part in sorted(owned.keys() - {_ITSELF}):
        inner = f"{place}.{part[2:]}".lstrip(".") if part.startswith("f:") else f"{place}[]"
        found = _part_of(wanted, part)
        if found is not _ABSENT:
            yield from removed_by(found, owned[part], inner)
        elif part.startswith("f:") and owned[part].keys() - {_ITSELF}:
            yield from removed_by({}, owned[part], inner)
        else:
            yield inner


def adds_to(manifest: Object, owned: Node, subresource: str) -> bool:
    """Whether this apply names a field that the manager does not own yet."""
    if subresource:
        return _adds({subresource: manifest.get(subresource)}, owned)
    metadata = {name: it for name, it in manifest["metadata"].items() if name in _OWNABLE_METADATA}
    rest = {
        name: it for name, it in manifest.items() if name not in ("apiVersion", "kind", "status")
    }
    return _adds(rest | {"metadata": metadata}, owned)


def _adds(wanted: Any, owned: Node) -> bool:
    parts = owned.keys() - {_ITSELF}
    if not parts:
        return False  # The value is owned whole.
    if isinstance(wanted, dict):
        named = sum(
            item not in (None, {}, []) and f"f:{name}" not in parts for name, item in wanted.items()
        )
    else:
        named = isinstance(wanted, list) and len(wanted) > len(parts)
    return bool(named) or any(_adds(_part_of(wanted, part), owned[part]) for part in parts)


def _part_of(wanted: Any, part: str) -> Any:
    if part.startswith("f:"):
        return wanted.get(part[2:], _ABSENT) if isinstance(wanted, dict) else _ABSENT
    key = msgspec.json.decode(part[2:])
    for item in wanted if isinstance(wanted, list) else ():
        if part.startswith("k:") and isinstance(item, dict):
            # The server may have defaulted a key, such as a port's protocol.
            if all(item.get(name, value) == value for name, value in key.items()):
                return item
        elif item == key:
            return item
    return _ABSENT


def _holds(wanted: Any, stored: Any, owned: Node, others: list[Node]) -> bool:
    parts = owned.keys() - {_ITSELF}
    if not parts:
        if any(other.keys() - {_ITSELF} for other in others):
            # So it is no atomic value, and we own none of what is in it.
            return isinstance(wanted, dict) and not wanted and isinstance(stored, dict)
        return is_same(wanted, stored)
    if isinstance(wanted, dict) and isinstance(stored, dict):
        pairs = {f"f:{name}": (it, stored[name]) for name, it in wanted.items() if name in stored}
    elif isinstance(wanted, list) and isinstance(stored, list):
        pairs = _paired_items(wanted, stored, {part: owned[part] for part in parts})
    else:
        return False
    if len(pairs) != len(wanted) or pairs.keys() != parts:
        return False
    return all(
        _holds(*pair, owned[part], [other[part] for other in others if part in other])
        for part, pair in pairs.items()
    )


def _paired_items(wanted: list[Any], stored: list[Any], owned: Node) -> dict[str, tuple[Any, Any]]:
    """Each wanted item with its stored one, by its part of the tree. Empty if any is unclear."""
    keys = {part: msgspec.json.decode(part[2:]) for part in owned}
    first = next(iter(keys))
    fields = list(keys[first]) if first.startswith("k:") else None

    def key_of(item: Any, among: Node | None = None) -> bytes:
        if fields is None:
            return canonical(item)
        named = [name for name in fields if name in item and (not among or f"f:{name}" in among)]
        return canonical({name: item[name] for name in named})

    # A key that the server has defaulted, such as a port's protocol, is not among the owned fields.
    parts = {key_of(key, owned[part]): part for part, key in keys.items()}
    places = {key_of(item): at for at, item in enumerate(stored)}
    if len(places) != len(stored):
        return {}
    pairs, last_place = {}, -1
    for item in wanted:
        part = parts.get(key_of(item))
        place = places.get(key_of(keys[part]), -1) if part else -1
        # The tree records no order, and an apply would put the items in its own.
        if part is None or place <= last_place:
            return {}
        pairs[part], last_place = (item, stored[place]), place
    return pairs
