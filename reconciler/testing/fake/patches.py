"""The three kinds of patch, on plain JSON values."""

import re
from typing import Any

import jsonpatch

from reconciler.objects.values import Object


def merged(target: Any, patch: Any) -> Any:
    """RFC 7386. Lists are replaced whole."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), value)
    return result


def without(target: Object, fields: Object) -> Object:
    kept = {}
    for name, value in target.items():
        if name not in fields:
            kept[name] = value
        elif isinstance(value, dict) and isinstance(fields[name], dict):
            kept |= {name: rest} if (rest := without(value, fields[name])) else {}
    return kept


def edited(target: Object, operations: list[Object]) -> Object:
    """RFC 6902. Raises LookupError, TypeError or ValueError if an operation does not fit."""
    for step in operations:
        try:
            inserts = step["op"] in ("add", "copy", "move")
            pointers = {"path": _strict(step["path"], target, inserts)}
            if step["op"] in ("copy", "move"):
                pointers["from"] = _strict(step["from"], target, inserts=False)
            target = jsonpatch.apply_patch(target, [step | pointers])
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
            raise ValueError(str(error)) from None
    return target


def _strict(pointer: str, target: Object, inserts: bool) -> str:
    """The server also takes a bare `~`, and an index that is negative or has leading zeros."""
    parts = re.sub("~(?![01])", "~0", pointer).split("/")
    for at, part in enumerate(parts):
        if at and re.fullmatch(r"-?\d+", part):
            parent = jsonpatch.JsonPointer("/".join(parts[:at])).resolve(target, None)
            if isinstance(parent, list):
                places = len(parent) + (inserts and at == len(parts) - 1)
                parts[at] = str(int(part) + places if int(part) < 0 else int(part))
    return "/".join(parts)
