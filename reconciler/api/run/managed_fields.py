"""Telling from `managedFields` that an apply would change nothing, as after a restart.

The server records which fields each manager last applied, in a tree that describes itself:
`f:name` is a field, `k:{...}` is the item of a list with those keys, `v:...` is an item of a set,
and an empty node is a value that is owned whole. An apply that names exactly those fields, each
with the value that it has, changes nothing. In any doubt, the answer is no.
"""

from typing import Any

import msgspec

from reconciler.api.run.status_patch import is_same
from reconciler.objects.entry import Entry
from reconciler.objects.paths import canonical
from reconciler.objects.values import Object

Node = dict[str, Any]

_ITSELF = "."
_IDENTITY = ("name", "namespace", "uid", "resourceVersion")  # Nobody owns these.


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
