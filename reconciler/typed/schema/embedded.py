"""The schema of one of the `kubernetes` package's models, as a field of a class.

It has no descriptions: with them, a Pod's template alone is too large for `kubectl apply`.
"""

import copy

from reconciler.objects.values import Object
from reconciler.typed.model_decoding import ValueType, model_fields
from reconciler.typed.schema.place import KEEP_UNKNOWN

_NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_SCALARS: dict[str, Object] = {
    **{name: {"type": name} for name in ("string", "integer", "number", "boolean")},
    "any": {KEEP_UNKNOWN: True},
    "base64": {"type": "string"},
    "time": {"type": "string", "format": "date-time"},
    "int-or-string": {
        "x-kubernetes-int-or-string": True,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
    },
    # No type means "a string or any number". So it has none, and rules that the rest cannot meet.
    "quantity": {
        KEEP_UNKNOWN: True,
        "pattern": rf"^{_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$",
        "not": {"enum": [True, False]},
        "minItems": 1,
        "maxItems": 0,
        "minProperties": 1,
        "maxProperties": 0,
    },
}


def model_schema(cls: type, outer: tuple[type, ...] = ()) -> Object:
    if cls in outer:
        return {"type": "object", KEEP_UNKNOWN: True}  # No schema can contain itself.
    fields = model_fields(cls)
    properties = {wire: _schema(field.type, (*outer, cls)) for wire, field in fields.items()}
    required = [wire for wire, field in fields.items() if field.required]
    return {"type": "object", "properties": properties} | (
        {"required": required} if required else {}
    )


def _schema(type_: ValueType, outer: tuple[type, ...]) -> Object:
    match type_.name:
        case "model":
            return model_schema(type_.inner, outer)
        case "list":
            return {"type": "array", "items": _schema(type_.inner, outer)}
        case "map":
            return {"type": "object", "additionalProperties": _schema(type_.inner, outer)}
    return copy.deepcopy(_SCALARS[type_.name])
