"""Decoding what the server stores, which is a little more than msgspec accepts."""

import math
import re
from functools import lru_cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect as types

from reconciler.typed.models import is_model_class

T = TypeVar("T")

_LISTS = (types.ListType, types.VarTupleType, types.SetType, types.FrozenSetType)
_RECORDS = (types.StructType, types.DataclassType, types.TypedDictType)
_BYTES = (types.BytesType, types.ByteArrayType)
# The server takes a float for an integer if it is this close to one, relative to its size.
_NEARLY_WHOLE = 2e-9
_LAST_MICROSECOND = re.compile(r"^(9999-12-31[Tt]23:59:59\.999999)\d+")


def decode(data: Any, cls: type[T]) -> T:
    """Raises msgspec.ValidationError. The data is left as it is."""
    try:
        return msgspec.convert(data, cls, str_keys=True, dec_hook=decode_custom)
    except msgspec.ValidationError:
        pass  # Mending is slow, and few objects need it.
    return msgspec.convert(
        _mended(data, type_of(cast(type, cls))), cls, str_keys=True, dec_hook=decode_custom
    )


def decode_custom(cls: Any, data: Any) -> Any:
    """For a type that msgspec does not know. Raises ValueError if the data does not fit."""
    if not is_model_class(cls):
        return data  # msgspec refuses it.
    from reconciler.typed.model_decoding import to_model

    return to_model(cls, data)


@lru_cache(maxsize=1024)
def type_of(cls: type) -> types.Type:
    return types.type_info(cls)


def members_of(type_: types.Type) -> list[types.Type]:
    """The types of a union, or the one type, without their descriptions."""
    if isinstance(type_, types.Metadata):
        return members_of(type_.type)
    if isinstance(type_, types.UnionType):
        return [member for one in type_.types for member in members_of(one)]
    return [type_]


def _mended(value: Any, type_: types.Type) -> Any:
    members = members_of(type_)
    if value is None:
        return None if _allows_none(members) else _empty(members)
    for member in members:
        match value, member:
            case dict(), types.DictType():
                return {name: _mended(item, member.value_type) for name, item in value.items()}
            case dict(), types.StructType() if _has_other_tag(value, member):
                continue
            case dict(), _ if isinstance(member, _RECORDS):
                return _mended_fields(value, member.fields)
            case list(), _ if isinstance(member, _LISTS):
                return [_mended(item, member.item_type) for item in value]
            case list(), types.TupleType() if len(value) == len(member.item_types):
                return list(map(_mended, value, member.item_types))
            case str(), types.DateTimeType():  # Rounded up, it would lie in the year 10000.
                return _LAST_MICROSECOND.sub(r"\1", value)
    if type(value) is float and math.isfinite(value) and _wants_integer(members):
        return round(value) if math.isclose(value, round(value), rel_tol=_NEARLY_WHOLE) else value
    return value


def _mended_fields(data: dict[str, Any], fields: tuple[types.Field, ...]) -> dict[str, Any]:
    mended = dict(data)
    for field in fields:
        if (name := field.encode_name) not in data:
            continue
        if data[name] is None and not field.required and not _allows_none(members_of(field.type)):
            del mended[name]  # The default applies, as it would on the server.
        else:
            mended[name] = _mended(data[name], field.type)
    return mended


def _empty(members: list[types.Type]) -> Any:
    """Go writes null for a list, a map or bytes that nothing was ever put into."""
    for member in members:
        if isinstance(member, _LISTS):
            return []
        if isinstance(member, types.DictType):
            return {}
        if isinstance(member, _BYTES):
            return ""
    return None


def _allows_none(members: list[types.Type]) -> bool:
    return any(
        isinstance(member, types.NoneType | types.AnyType)
        or (isinstance(member, types.LiteralType) and None in member.values)
        for member in members
    )


def _wants_integer(members: list[types.Type]) -> bool:
    if any(isinstance(member, types.FloatType | types.AnyType) for member in members):
        return False
    return any(isinstance(it, types.IntType | types.EnumType | types.LiteralType) for it in members)


def _has_other_tag(data: dict[str, Any], struct: types.StructType) -> bool:
    return struct.tag_field is not None and data.get(struct.tag_field, struct.tag) != struct.tag
