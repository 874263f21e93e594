"""A field's default in the CRD. If the server would not store it, it refuses the whole CRD."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import FieldInfo

from reconciler.objects.values import Object
from reconciler.typed.conversion import to_builtins
from reconciler.typed.decoding import decode_custom
from reconciler.typed.schema.numbers import may_be_refused
from reconciler.typed.schema.patterns import may_not_match
from reconciler.typed.schema.place import KEEP_UNKNOWN, Place
from reconciler.typed.structs import Struct


def default_of(field: FieldInfo, schema: Object, place: Place) -> Any:
    """None if the CRD is to have none."""
    value, factory = field.default, field.default_factory
    if is_constant(factory):
        try:
            value = factory()
        except TypeError as error:
            raise ValueError(f"The default of {place} cannot be made: {error}.") from None
    if value is None or value is msgspec.NODEFAULT or value is msgspec.UNSET:
        return None
    try:
        plain = to_builtins(value)
        msgspec.convert(plain, field.type, str_keys=True, dec_hook=decode_custom)
    except ValueError as error:
        raise ValueError(f"The default of {place} does not fit its type: {error}") from None
    if is_constant(factory):
        plain = _without_varying(value, plain)
    if objection := _objection(plain, schema, place):
        place.warn(f"the server would refuse its default, which {objection}", "Change the default")
        return None
    return plain


def is_constant(factory: object) -> bool:
    """Any other factory, such as a clock, may give something else each time."""
    return factory in (list, dict, tuple) or isinstance(factory, msgspec.StructMeta)


def _without_varying(made: object, plain: Any) -> Any:
    """A new struct as JSON, without what the clocks and the like in it happened to give."""
    if isinstance(made, Struct):
        for field in msgspec.structs.fields(made):
            name, factory = field.encode_name, field.default_factory
            if name in plain and is_constant(factory):
                plain[name] = _without_varying(getattr(made, field.name), plain[name])
            elif factory is not msgspec.NODEFAULT:
                plain.pop(name, None)
    return plain


def _objection(value: Any, schema: Any, place: Place) -> str | None:
    """What the server has against a value that the class accepts."""
    if not isinstance(schema, dict):
        return None
    for rule in (schema, *(schema.get("allOf") or ())):
        choices = rule.get("enum") if isinstance(rule, dict) else None
        if choices and value is not None and value not in choices:
            return "is none of its choices"
    parts: list[tuple[Any, Any]] = []
    if isinstance(value, dict):
        known, others = schema.get("properties", {}), schema.get("additionalProperties")
        if not (others or schema.get(KEEP_UNKNOWN)) and (unknown := value.keys() - known.keys()):
            return f"has the unknown field {min(unknown)}"
        parts = [(item, known.get(name, others)) for name, item in value.items()]
    elif isinstance(value, list):
        if schema.get("x-kubernetes-list-map-keys") == ["type"]:
            kinds = [item.get("type") for item in value if isinstance(item, dict)]
            if any(kinds.count(kind) > 1 for kind in kinds):
                return "has two items of one type"
        parts = [(item, schema.get("items")) for item in value]
    elif isinstance(value, str):
        return _objection_to_text(value, schema, place)
    elif isinstance(value, int | float) and schema.get("type") == "number":
        return "is too large to be checked" if may_be_refused(value, schema) else None
    return next(filter(None, (_objection(item, inner, place) for item, inner in parts)), None)


def _objection_to_text(text: str, schema: Object, place: Place) -> str | None:
    if schema.get("format") == "byte" and not text:
        return "is empty"
    if schema.get("format") == "date-time":
        try:
            is_naive = msgspec.convert(text, datetime).tzinfo is None
        except msgspec.ValidationError:
            return "is no date-time"
        if is_naive:
            return "has no time zone"
    if may_not_match(text, schema.get("pattern", ""), place):
        return "matches its pattern only in Python"
    return None
