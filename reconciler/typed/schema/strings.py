"""The schemas of the types that are written as strings.

The server's formats are looser than the decoder, and some types have none, so patterns narrow them.
A field with a `format` even admits a list. Each has a `not`, which a list can never pass.
"""

from typing import Any

from msgspec import inspect as types

from reconciler.objects.values import Object
from reconciler.typed.schema.patterns import in_re2
from reconciler.typed.schema.place import Place, also

_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.\d+)?"
_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_DATE = rf"(\d{{4}}-({_DAY})|{_LEAP_YEAR}-02-29)"
_NOT_YEAR_ZERO = {"not": {"pattern": "^0000"}}
_NOT_EMPTY = {"not": {"maxLength": 0}}

_HOURS, _MINUTES, _SECONDS = r"\d{1,9}H", r"\d{1,9}M", r"\d{1,9}(\.\d+)?S"
_WITHIN_A_DAY = f"T({_HOURS}({_MINUTES})?({_SECONDS})?|{_MINUTES}({_SECONDS})?|{_SECONDS})"
# Nine digits of days come close to the largest timedelta, so less than a day may follow them.
_AGES = r"\d{9}D(T([0-7]?\d{1,4}|8[0-5]\d{3}|86[0-3]\d\d)(\.\d{1,6})?S)?"
_DURATION = rf"^-?P(\d{{1,8}}D|(\d{{1,8}}D)?{_WITHIN_A_DAY}|{_AGES})$"
_DECIMAL = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d{1,17})?|Infinity|s?NaN\d*)$"
_BASE64 = "^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?$"


def string_schema(type_: types.Type, place: Place) -> Object | None:
    """None for a type that is not written as a string."""
    rules: Object
    match type_:
        case types.StrType():
            pattern = type_.pattern and in_re2(type_.pattern, place)
            rules = lengths(type_, "Length") | ({"pattern": pattern} if pattern else {})
        case types.BytesType():
            rules = _bytes(type_, place)
        case types.DateTimeType(tz=False):  # The server's format demands a time zone.
            rules = {"pattern": f"^{_DATE}[Tt]{_TIME}$", **_NOT_YEAR_ZERO}
        case types.DateTimeType():
            pattern = rf"^[-\d]+[Tt][:\d]{{8}}(\.\d+)?([Zz]|[-+]{_CLOCK})$"
            rules = {"format": "date-time", "pattern": pattern, **_NOT_YEAR_ZERO}
        case types.DateType():
            rules = {"format": "date", **_NOT_YEAR_ZERO}
        case types.TimeType():
            zone = f"(Z|[-+]{_CLOCK})"
            ending = {True: zone, False: "", None: f"{zone}?"}[type_.tz]
            rules = {"pattern": f"^{_TIME}{ending}$"}
        case types.TimeDeltaType():
            rules = {"pattern": _DURATION, "not": {"pattern": "^-P9{9}DT"}}
        case types.UUIDType():  # With all of its hyphens, or with none.
            rules = {"format": "uuid", "pattern": "^(.{32}|.{36})$", **_NOT_EMPTY}
        case types.DecimalType():
            rules = {"pattern": _DECIMAL}
        case _:
            return None
    return {"type": "string", **rules}


def lengths(type_: Any, unit: str) -> Object:
    bounds = {f"min{unit}": type_.min_length, f"max{unit}": type_.max_length}
    return {name: bound for name, bound in bounds.items() if bound is not None}


def _bytes(type_: types.BytesType, place: Place) -> Object:
    schema: Object = {"pattern": _BASE64}
    # The format refuses empty bytes. But without it, a CEL rule would see the base64 text.
    if type_.min_length or place.has_rules:
        schema |= {"format": "byte", **_NOT_EMPTY}
        if not type_.min_length:
            cause = "the server refuses empty bytes where a CEL rule can see them"
            place.warn(cause, "Add Meta(min_length=1)")
    # Base64 has four characters for every three bytes, and an = for each that the last three lack.
    if type_.min_length:
        schema["minLength"] = length = (type_.min_length + 2) // 3 * 4
        if full_enough := ("[^=]$", None, "[^=].$")[type_.min_length % 3]:
            schema = also(schema, {"anyOf": [{"minLength": length + 1}, {"pattern": full_enough}]})
    if type_.max_length is not None:
        schema["maxLength"] = length = (type_.max_length + 2) // 3 * 4
        if padded := (None, "==$", "=$")[type_.max_length % 3]:
            schema = also(schema, {"anyOf": [{"maxLength": length - 1}, {"pattern": padded}]})
    return schema
