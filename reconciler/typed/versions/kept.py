"""The annotation in which an object keeps what one version of it has and another cannot hold.

It is a stored format. Its value is JSON, which maps each version to a list of records. A record is
`[path, value]`, or `[path]` for a field that was absent. A path's steps are names, or for the item
of a list an object that says how to find it again after an edit through the other version. A path
that ends in `{"order": fields}` has the order of a list, as digests of those fields of its items.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from reconciler.errors import Unconvertible
from reconciler.objects.paths import canonical
from reconciler.objects.values import Object
from reconciler.typed.versions.trees import (
    ABSENT,
    HEAD,
    Location,
    content_of,
    digest,
    schema_of_field,
)

MAX_BYTES = 64 * 1024
ALL_ANNOTATIONS_BYTES = 256 * 1024  # The API server's limit.
TOO_LARGE = "too large"  # In place of the records, in an object that may be read but not written.

Records = list[list[Any]]
Kept = dict[str, Records | str]

_decode = msgspec.json.Decoder(Kept).decode


def take_out(annotations: dict[str, str], name: str) -> Kept:
    """Removes it in place."""
    try:
        return _decode(annotations.pop(name, "{}"))
    except (msgspec.DecodeError, RecursionError):
        return {}  # Anyone may edit it, and that must not make the object unreadable.


def annotation_for(obj: Object, name: str, kept: Kept, *, is_stored: bool) -> dict[str, str]:
    """Raises Unconvertible if an object that is to be stored would lose something."""
    if not kept:
        return {}
    others = obj["metadata"].get("annotations", {}).items()
    taken = len(name) + sum(len(f"{other}{text}".encode()) for other, text in others)
    if len(canonical(kept)) > min(MAX_BYTES, ALL_ANNOTATIONS_BYTES - taken):
        kept = dict.fromkeys(kept, TOO_LARGE)
    if is_stored and TOO_LARGE in kept.values():
        raise too_large(next(iter(kept)), obj["apiVersion"])
    return {name: canonical(kept).decode()}


def too_large(version: str, other: str) -> Unconvertible:
    return Unconvertible(
        f"Its fields of {version} that {other.rpartition('/')[2]} cannot hold take more than "
        f"{MAX_BYTES >> 10} KiB, or more than its annotations have room for, so this write would "
        f"lose them. Make them smaller, or store and write it in {version} alone."
    )


def records_of(source: Object, returned: Object, schema: Object, *, is_whole: bool) -> Records:
    """What turns the object that came back into the one that was sent."""
    found = _records(content_of(source), content_of(returned), schema, [])
    return [record for record in found if is_whole or len(record) == 2]


def _records(source: Any, returned: Any, schema: Object, path: list[Any]) -> Iterator[list[Any]]:
    if source == returned and canonical(source) == canonical(returned):
        return
    if isinstance(source, dict) and isinstance(returned, dict):
        for name in source | returned:
            inner = schema_of_field(schema, name)
            if name in source:
                yield from _records(source[name], returned.get(name, ABSENT), inner, [*path, name])
            elif "default" not in inner:
                yield [[*path, name]]
    elif isinstance(source, list) and isinstance(returned, list) and len(source) == len(returned):
        yield from _of_items(source, returned, schema, path)
    elif source is not None and (source != returned or bool in (type(source), type(returned))):
        yield [path, source]


def _of_items(
    source: list[Any], returned: list[Any], schema: Object, path: list[Any]
) -> Iterator[list[Any]]:
    fields = _key_fields(schema)
    wanted, found = ([_key_of(item, fields) for item in it] for it in (source, returned))
    is_unique = len(set(found)) == len(found)
    if is_unique and wanted != found and set(wanted) == set(found):
        yield [[*path, {"order": fields}], wanted]
        returned, found = _in_order(returned, fields, wanted), wanted
    for at, (item, back) in enumerate(zip(source, returned, strict=True)):
        if item != back:
            key = {"key": fields, "is": found[at]} if fields and is_unique else {}
            step = {"at": at, "was": digest(back), **key}
            yield from _records(item, back, schema.get("items", {}), [*path, step])


def _key_fields(schema: Object) -> list[str]:
    """Those that tell which item is which. Without any, an item is known only by all of it."""
    item = schema.get("items", {})
    named = [name for name in ("name", "type") if name in item.get("required", ())]
    return list(schema.get("x-kubernetes-list-map-keys") or (named or item.get("required", []))[:1])


def _key_of(item: Any, fields: list[str]) -> str:
    return digest([item.get(it) for it in fields] if fields and isinstance(item, dict) else item)


def _in_order(items: list[Any], fields: list[str], keys: list[Any]) -> list[Any]:
    """New items come last."""
    ranks = {str(key): rank for rank, key in enumerate(keys)}
    return sorted(items, key=lambda item: ranks.get(_key_of(item, fields), len(keys)))


def orders(records: Records, obj: Object) -> Iterator[tuple[Location, list[Any]]]:
    """Each list of this object whose order is kept, in that order. Inner lists come first."""
    finder = _Finder(obj)
    for record in reversed(records):
        match record:
            case [[*path, {"order": list(fields)}], list(keys)] if found := finder.find(path):
                if isinstance(found[1], list):
                    yield found[0], _in_order(found[1], list(map(str, fields)), keys)


def located(records: Records, obj: Object) -> Iterator[tuple[Location, Any]]:
    """Each record's place in this object, with its value. Some places have been edited away."""
    finder = _Finder(obj)
    for record in records:
        match record:
            case [list(path), *value] if len(value) < 2 and (found := finder.find(path)):
                yield found[0], value[0] if value else ABSENT


class _Finder:
    """Follows paths in one object, and reads each of its lists only once for that."""

    def __init__(self, obj: Object) -> None:
        self._obj = obj
        self._places: dict[tuple[Any, ...], dict[str, list[int]]] = {}

    def find(self, path: list[Any]) -> tuple[Location, Any] | None:
        location: list[str | int] = []
        value: Any = self._obj
        for step in path:
            if isinstance(step, str) and isinstance(value, dict) and (location or step not in HEAD):
                location.append(step)
                value = value.get(step)
            elif isinstance(value, list) and (at := self._item_for(step, value)) is not None:
                location.append(at)
                value = value[at]
            else:
                return None
        return (tuple(location), value) if location else None

    def _item_for(self, step: Any, items: list[Any]) -> int | None:
        """The unchanged item, else the only one with that key. A position proves nothing."""
        match step:
            case {"at": at, "was": str(was)} if alike := self._having(items, []).get(was):
                return alike[alike.index(at) if at in alike else 0]
            case {"key": list(fields), "is": str(key)}:
                alike = self._having(items, list(map(str, fields))).get(key, [])
                return alike[0] if len(alike) == 1 else None
        return None

    def _having(self, items: list[Any], fields: list[str]) -> dict[str, list[int]]:
        if (id(items), *fields) not in self._places:
            places = self._places[id(items), *fields] = {}
            for at, item in enumerate(items):
                places.setdefault(_key_of(item, fields), []).append(at)
        return self._places[id(items), *fields]
