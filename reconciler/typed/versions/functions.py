"""Calling one `@app.convert` function on JSON, and carrying over what it leaves alone."""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from reconciler.errors import Unconvertible
from reconciler.objects.paths import canonical
from reconciler.objects.values import Object
from reconciler.typed.conversion import to_builtins, to_manifest
from reconciler.typed.stand_in_status import RUNTIME_FIELDS, without_stand_in
from reconciler.typed.structs import Resource, from_json, wire_names
from reconciler.typed.versions.lenient import decode_leniently

# An unknown field of the argument's metadata, which every kind of copy takes along.
_IS_COPY = "$isCopy"


def call(
    function: Callable[[Any], Any], obj: Object, source: type[Resource], target: type[Resource]
) -> Object:
    """Raises whatever the function does, and Unconvertible for an object that misfits."""
    metadata = obj.get("metadata") or {}
    given = without_stand_in(obj, source) | {"metadata": {"name": "", **metadata, _IS_COPY: True}}
    result = function(decoded(given, source))
    if not isinstance(result, target) or result.api_version != target.api_version:
        raise Unconvertible(
            f"The conversion of a {source.__name__} returned {type(result).__name__}. "
            f"Return a {target.__name__}."
        )
    made, known, status = to_manifest(result), wire_names(source), obj.get("status")
    if _has_default_status(result):
        made.pop("status", None)
    elif isinstance(status, dict) and "status" in made:
        made["status"] = {it: status[it] for it in RUNTIME_FIELDS if it in status} | made["status"]
    carried = {name: it for name, it in obj.items() if name == "status" or name not in known}
    return carried | made | {"metadata": _metadata(metadata, made["metadata"])}


def _metadata(stored: Object, made: Object) -> Object:
    """The server takes only labels and annotations. Only a copy can have lost one on purpose."""
    metadata = dict(stored)
    for part in ("labels", "annotations"):
        earlier = metadata.pop(part, None) or {}
        if found := ({} if _IS_COPY in made else earlier) | (made.get(part) or {}):
            metadata[part] = found
    return metadata


def _has_default_status(obj: Resource) -> bool:
    name = wire_names(type(obj)).get("status")
    return name is None or bool(getattr(obj, name) == _default_of(type(obj), name))


@cache
def _default_of(cls: type[Resource], name: str) -> Any:
    [field] = (one for one in msgspec.structs.fields(cls) if one.name == name)
    is_made = field.default_factory is not msgspec.NODEFAULT
    return field.default_factory() if is_made else field.default


def decoded(stored: Object, cls: type[Resource]) -> Resource:
    # Each attempt gets a copy, which it may consume. Its keys are sorted as the server would sort
    # them, since that shows if a function makes a list of a map.
    text = canonical(stored)
    for decode in (from_json, decode_leniently):
        try:
            return decode(msgspec.json.decode(text), cls)
        except Exception as error:  # A __post_init__ may raise anything.
            problem = f"It is no {cls.__name__}: {error}."
    if cls._definition.repair is None:
        raise Unconvertible(f"{problem} Give that class a repair= function.")
    return decode_leniently(to_builtins(cls._definition.repair(msgspec.json.decode(text))), cls)
