"""The three kinds of patch, on plain JSON values."""

import copy
from typing import Any

from reconciler.objects.values import Object


def merged(target: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result


def applied(target: Object, previous: Object, manifest: Object) -> Object:
    """What the manager applied before and now leaves out is removed. Lists are replaced whole."""
    result: Object = merged(_without(target, previous), manifest)
    return result


def _without(target: Object, fields: Object) -> Object:
    kept = {}
    for name, value in target.items():
        if name not in fields:
            kept[name] = value
        elif isinstance(value, dict) and isinstance(fields[name], dict):
            kept |= {name: rest} if (rest := _without(value, fields[name])) else {}
    return kept


def edited(target: Object, operations: list[Object]) -> Object:
    """RFC 6902. Raises LookupError, TypeError or ValueError if an operation does not fit."""
    root = {"": copy.deepcopy(target)}
    for operation in operations:
        verb = operation["op"]
        if verb in ("move", "copy"):
            parent, place = _locate(root, operation["from"])
            value = parent.pop(place) if verb == "move" else copy.deepcopy(parent[place])
        else:
            value = None if verb == "remove" else operation["value"]
        parent, place = _locate(root, operation["path"])
        if verb in ("remove", "replace"):
            del parent[place]
        if verb == "test":
            if parent[place] != value:
                raise ValueError(f"the test of {operation['path']} failed")
        elif verb not in ("add", "replace", "move", "copy", "remove"):
            raise ValueError(f"there is no operation {verb!r}")
        elif verb != "remove":
            _add(parent, place, value)
    return root[""]


def _add(parent: Any, place: Any, value: Any) -> None:
    if not isinstance(parent, list):
        parent[place] = value
    elif place > len(parent):
        raise IndexError(place)
    else:
        parent.insert(place, value)


def _locate(root: Object, pointer: str) -> tuple[Any, Any]:
    parent: Any = None
    place: Any = None
    for step in pointer.split("/"):
        parent = root if place is None else parent[place]
        place = step.replace("~1", "/").replace("~0", "~")
        if isinstance(parent, list):
            place = len(parent) if place == "-" else int(place)
    return parent, place
