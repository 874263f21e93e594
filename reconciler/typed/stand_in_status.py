"""The status that an object has before its handler has written one.

With `ready=`, the server defaults the status to an `observedGeneration` of -1, and the runtime
may write conditions although the handler has failed. A class reads such a status as absent.
"""

from functools import lru_cache
from typing import Any

from msgspec import inspect as types

from reconciler.objects.conditions import NEVER_OBSERVED, OBSERVED
from reconciler.objects.values import Object
from reconciler.typed.decoding import members_of, type_of
from reconciler.typed.structs import Resource

RUNTIME_FIELDS = ("conditions", OBSERVED)


def without_stand_in(body: Object, cls: type[Resource]) -> Object:
    status = body.get("status")
    if type(status) is not dict:
        return body
    is_unseen = status.get(OBSERVED) == NEVER_OBSERVED and cls._definition.has_crd
    lacks_required = not _required(cls) <= status.keys()
    if not (is_unseen or lacks_required):
        return body
    defaults = _defaults(cls)
    written = [name for name, value in status.items() if (name, value) not in defaults.items()]
    if set(written) <= set(RUNTIME_FIELDS if lacks_required else (OBSERVED,)):
        return {name: value for name, value in body.items() if name != "status"}
    if is_unseen:
        return body | {"status": {name: it for name, it in status.items() if name != OBSERVED}}
    return body


@lru_cache(maxsize=1024)
def _required(cls: type[Resource]) -> frozenset[str]:
    whole: Any = type_of(cls)
    fields = (
        field for field in whole.fields if field.encode_name == "status" and not field.required
    )
    members = (member for field in fields for member in members_of(field.type))
    structs = (member for member in members if isinstance(member, types.StructType))
    return frozenset(it.encode_name for one in structs for it in one.fields if it.required)


def _defaults(cls: type[Resource]) -> Object:
    """What the server fills into a status that exists."""
    schema = cls._definition.schema["properties"] if cls._definition.has_crd else {}
    fields = schema.get("status", {}).get("properties", {})
    return {name: field["default"] for name, field in fields.items() if "default" in field}
