"""Decoding that ignores a class's constraints.

A conversion that fails makes its object unreadable for everyone. So it must take whatever was
stored, also under an older and looser schema.
"""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import Any
from uuid import UUID

import msgspec
from msgspec import inspect as types

from reconciler.objects.values import Object
from reconciler.typed.decoding import decode_custom, members_of, type_of
from reconciler.typed.structs import UNKNOWN, Resource, keep_unknown

_PLAIN: dict[type[types.Type], Any] = {
    types.StrType: str,
    types.IntType: int,
    types.FloatType: float,
    types.BoolType: bool,
    types.LiteralType: str | int,
    types.BytesType: bytes,
    types.DateTimeType: datetime,
    types.DateType: date,
    types.TimeType: time,
    types.TimeDeltaType: timedelta,
    types.UUIDType: UUID,
    types.DecimalType: Decimal,
}


def decode_leniently(body: Object, cls: type[Resource]) -> Resource:
    """Raises ValueError, naming the field, if one is missing or of another type."""
    fields = {name: value for name, value in body.items() if name not in ("apiVersion", "kind")}
    obj: Resource = _struct(fields, type_of(cls), "")
    keep_unknown(obj, fields)
    return obj


def _struct(data: Object, type_: Any, place: str) -> Any:
    values = {}
    annotations = {field.name: field.type for field in msgspec.structs.fields(type_.cls)}
    for field in type_.fields:
        if field.name == UNKNOWN:
            continue
        here, given = f"{place}.{field.encode_name}".lstrip("."), data.get(field.encode_name)
        if given is not None:
            try:
                value = msgspec.convert(given, annotations[field.name], dec_hook=decode_custom)
            except Exception:  # A __post_init__ may raise anything.
                value = _value(given, field.type, here)
        elif not field.required:
            continue
        elif any(isinstance(member, types.NoneType) for member in members_of(field.type)):
            value = None
        else:
            raise ValueError(f"{here} is missing")
        values[field.name] = value
    return _unchecked(type_.cls)(**values)


@cache
def _unchecked(cls: Any) -> Any:
    if not hasattr(cls, "__post_init__"):
        return cls
    return type(cls)(cls.__name__, (cls,), {"__post_init__": lambda self: None})


def _value(data: Any, type_: types.Type, place: str) -> Any:
    for member in members_of(type_):
        match data, member:
            case (_, types.AnyType()) | (None, types.NoneType()):
                return data
            case dict(), types.StructType():
                return _struct(data, member, place)
            case dict(), types.DictType():
                items = data.items()
                return {key: _value(it, member.value_type, f"{place}.{key}") for key, it in items}
            case list(), types.CollectionType():
                found = enumerate(data)
                return [_value(item, member.item_type, f"{place}[{at}]") for at, item in found]
            case str() | int(), types.EnumType():
                return next((one for one in member.cls if one.value == data), data)
        plain = member.cls if isinstance(member, types.CustomType) else _PLAIN.get(type(member))
        try:
            return msgspec.convert(data, plain, dec_hook=decode_custom)
        except msgspec.ValidationError:
            continue
    raise ValueError(f"{place} has a value of another type")
