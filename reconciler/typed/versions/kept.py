"""The annotations in which an object keeps what one version of it has and another cannot hold.

They are a stored format. Each value is JSON, which maps a version to a list of records. A record is
`[path, value]`, or `[path]` for a field that was absent. A path's steps are names, or for the item
of a list an object that says how to find it again after an edit through the other version.

Each field has an annotation of its own, named by a digest of its place. An apply that drops a field
takes effect only if the server sees something vanish in every version that has a manager.
"""

import contextlib
from collections.abc import Iterator
from hashlib import blake2b
from itertools import takewhile
from typing import Any

import msgspec

from reconciler.errors import Unconvertible
from reconciler.objects.marks import KEPT
from reconciler.objects.paths import canonical
from reconciler.objects.values import Object
from reconciler.typed.versions.trees import ABSENT, HEAD, Place, content_of, schema_of_field

MAX_BYTES = 64 * 1024
ALL_ANNOTATIONS_BYTES = 256 * 1024  # The API server's limit.
TOO_LARGE = "too large"  # In place of the records, in an object that may be read but not written.

Records = list[list[Any]]
Kept = dict[str, Records | str]
Location = tuple[str | int, ...]

_decode = msgspec.json.Decoder(Kept).decode


def take_out(obj: Object, group: str) -> tuple[Object, Kept]:
    metadata = dict(obj.get("metadata") or {})
    annotations, kept = dict(metadata.pop("annotations", None) or {}), Kept()
    for name in sorted(annotations):
        if name.startswith(f"{group}/") and name.endswith(KEPT):
            # Anyone may edit it, and that must not make the object unreadable.
            with contextlib.suppress(msgspec.DecodeError, RecursionError):
                for version, records in _decode(annotations.pop(name)).items():
                    earlier = kept.setdefault(version, [])
                    if isinstance(earlier, list) and isinstance(records, list):
                        earlier += records
                    else:
                        kept[version] = TOO_LARGE
    kept = {name: it if isinstance(it, str) else _joined(it) for name, it in kept.items()}
    return obj | {
        "metadata": metadata | ({"annotations": annotations} if annotations else {})
    }, kept


def put_in(obj: Object, group: str, kept: Kept, *, is_stored: bool) -> Object:
    """Raises Unconvertible if an object that is to be stored would lose something."""
    if not kept:
        return obj
    others, ours = obj["metadata"].get("annotations", {}), _annotations(group, kept)
    if _size(ours) > min(MAX_BYTES, ALL_ANNOTATIONS_BYTES - _size(others)):
        kept = dict.fromkeys(kept, TOO_LARGE)
        ours = _annotations(group, kept)
    if is_stored and TOO_LARGE in kept.values():
        raise too_large(next(iter(kept)), obj["apiVersion"])
    return obj | {"metadata": obj["metadata"] | {"annotations": others | ours}}


def _annotations(group: str, kept: Kept) -> dict[str, str]:
    by_name: dict[str, dict[str, Any]] = {}
    for version, records in kept.items():
        if isinstance(records, str):
            by_name[f"{group}/{_digest([version])}{KEPT}"] = {version: records}
            continue
        for path, *value in records:
            names = list(takewhile(lambda step: isinstance(step, str), path))
            parts = _parts(value[0]) if value and names == path else [((), *value)]
            for place, *part in parts:
                name = f"{group}/{_digest([version, *names, *place])}{KEPT}"
                by_name.setdefault(name, {}).setdefault(version, []).append([path, *part])
    return {name: canonical(content).decode() for name, content in by_name.items()}


def _parts(value: Any) -> Iterator[tuple[Place, Any]]:
    """Each leaf's place, and the value as it would be with no other leaf."""
    if not (isinstance(value, dict) and value):
        yield (), value
        return
    for name, inner in value.items():
        yield from (((name, *place), {name: part}) for place, part in _parts(inner))


def _joined(records: Records) -> Records:
    by_path: dict[bytes, list[Any]] = {}
    for record in records:
        if record and isinstance(record[0], list) and len(record) <= 2:
            earlier = by_path.setdefault(canonical(record[0]), record)
            if earlier is not record and len(earlier) == len(record) == 2:
                _add(earlier[1], record[1])
    return list(by_path.values())


def _add(value: Any, part: Any) -> None:
    for name in part if isinstance(value, dict) and isinstance(part, dict) else ():
        if value.setdefault(name, part[name]) is not part[name]:
            _add(value[name], part[name])


def _size(annotations: dict[str, str]) -> int:
    return sum(len(f"{name}{text}".encode()) for name, text in annotations.items())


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
        for at, (item, back) in enumerate(zip(source, returned, strict=True)):
            if item != back:
                step = {"at": at, "of": len(source), "was": _digest(back), "name": _name_of(back)}
                yield from _records(item, back, schema.get("items", {}), [*path, step])
    elif source is not None and (source != returned or bool in (type(source), type(returned))):
        yield [path, source]


def located(records: Records, obj: Object) -> Iterator[tuple[Location, Any]]:
    """Each record's place in this object, with its value. Some places have been edited away."""
    digests: dict[int, list[str]] = {}
    for record in records:
        match record:
            case [[str(first), *_] as path, *value] if first not in HEAD and len(value) < 2:
                if location := _location(path, obj, digests):
                    yield location, value[0] if value else ABSENT


def _location(path: list[Any], value: Any, digests: dict[int, list[str]]) -> Location | None:
    location: list[str | int] = []
    for step in path:
        if isinstance(step, str) and isinstance(value, dict):
            location.append(step)
            value = value.get(step)
        elif isinstance(step, dict) and isinstance(value, list):
            if id(value) not in digests:
                digests[id(value)] = list(map(_digest, value))
            if (at := _item_for(step, value, digests[id(value)])) is None:
                return None
            location.append(at)
            value = value[at]
        else:
            return None
    return tuple(location)


def _item_for(step: Object, items: list[Any], digests: list[str]) -> int | None:
    """The item that is unchanged, else the one of that name, else the one in that place."""
    at, was, name = step.get("at"), step.get("was"), step.get("name")
    at = at if type(at) is int and 0 <= at < len(items) else None
    if at is not None and digests[at] == was:
        return at
    if was in digests:
        return digests.index(was)
    if name is not None:
        return next((at for at, item in enumerate(items) if _name_of(item) == name), None)
    return at if step.get("of") == len(items) else None


def _name_of(item: Any) -> Any:
    return item.get("name", item.get("type")) if isinstance(item, dict) else None


def _digest(item: Any) -> str:
    return blake2b(canonical(item), digest_size=4).hexdigest()
