"""The structural OpenAPI schema of a `Resource` class."""

import ast
import inspect
import re
import textwrap
import typing
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import inspect as types

from reconciler.api.conversion import to_builtins
from reconciler.api.structs import Condition, Resource, Struct, wire_names
from reconciler.api.values import Object

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_HOURS, _MINUTES, _SECONDS = r"\d{1,9}H", r"\d{1,9}M", r"\d{1,9}(\.\d+)?S"
_WITHIN_A_DAY = f"T({_HOURS}({_MINUTES})?({_SECONDS})?|{_MINUTES}({_SECONDS})?|{_SECONDS})"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TEXT_FORMATS: dict[type, Object] = {
    types.BytesType: {"format": "byte"},
    types.DateTimeType: {"format": "date-time"},
    types.DateType: {"format": "date"},
    types.UUIDType: {"format": "uuid"},
    # The server has no formats for these, and must not store what the class cannot decode.
    types.TimeType: {"pattern": rf"^{_CLOCK}:[0-5]\d(\.\d+)?(Z|[-+]{_CLOCK})?$"},
    types.TimeDeltaType: {"pattern": rf"^-?P(\d{{1,8}}D|(\d{{1,8}}D)?{_WITHIN_A_DAY})$"},
    types.DecimalType: {"pattern": r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,9})?$"},
}
# Lookarounds, backreferences, possessive repeats and \Z, once other escapes are out of the way.
_NOT_IN_GO = re.compile(r"\(\?(<?[=!]|P=|[>#(])|\\[1-9Zu]|[*+?}]\+")


class UndefinedName(ValueError):
    """An annotation names something that does not exist, at least not yet."""


def schema_of(cls: type[Resource]) -> Object:
    """Raises ValueError, naming the field, for a type that no schema can express."""
    return _struct(cls, cls.__name__, ())


def check_decodable(cls: type[Resource]) -> None:
    try:
        msgspec.json.Decoder(cls)
    except NameError as error:
        raise _undefined(cls, error) from None
    except TypeError as error:
        raise ValueError(f"{cls.__name__} cannot be decoded: {error}.") from None


def _struct(cls: type[Struct], place: str, outer: tuple[type, ...]) -> Object:
    if cls in outer:
        raise _refusal(place, f"{cls.__name__} contains itself", "Type this field as Any")
    config = cls.__struct_config__
    if config.array_like or config.tag is not None:
        raise _refusal(place, "it is array_like or tagged", "Use plain fields")
    try:
        fields = msgspec.structs.fields(cls)
    except NameError as error:
        raise _undefined(cls, error) from None
    properties: Object = {}
    if issubclass(cls, Resource):
        if outer:
            raise _refusal(place, "it is a whole Resource", "Use its spec, or dict[str, Any]")
        text = {"type": "string"}
        properties = {"apiVersion": text, "kind": text, "metadata": {"type": "object"}}
    docstrings = _field_docstrings(cls)
    required = []
    for field in fields:
        if field.encode_name not in wire_names(cls) or field.encode_name in properties:
            continue
        here = f"{place}.{field.name}"
        schema = _schema(_type_info(field.type, here, (*outer, cls)), here, (*outer, cls))
        is_status = not outer and field.encode_name == "status"
        # A field that is None is left out, so it is never null, and must be able to be missing.
        if (schema.pop("nullable", False) or is_status) and field.required:
            raise ValueError(f"{here} can be missing, so it needs a default. Add `| None = None`.")
        if is_status and schema.get("type") != "object":
            raise _refusal(here, "a status is an object", "Use a Struct")
        if field.name in docstrings:
            schema["description"] = docstrings[field.name]
        if field.required:
            required.append(field.encode_name)
        elif not is_status and (default := _default(field, here)) is not None:
            schema["default"] = default
        properties[field.encode_name] = schema
    schema = {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ else {}
    schema |= {"type": "object", "properties": properties}
    return schema | ({"required": required} if required else {})


def _type_info(annotation: Any, place: str, outer: tuple[type, ...]) -> types.Type:
    try:
        return types.type_info(annotation)
    except NameError as error:
        raise UndefinedName(f"{place}: {error}. Define it at the top of its module.") from None
    except TypeError as error:
        # The fault may lie in a field further in, which is then the one to name.
        for inner in _structs_in(annotation):
            _struct(inner, place, outer)
        raise _refusal(place, str(error), "Give it one type, or Any") from None


def _structs_in(annotation: Any) -> list[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return [annotation]
    return [cls for argument in typing.get_args(annotation) for cls in _structs_in(argument)]


def _schema(type_: types.Type, place: str, outer: tuple[type, ...]) -> Object:
    match type_:
        case types.Metadata():
            extra = dict(type_.extra_json_schema or {})
            if examples := extra.pop("examples", None):
                extra["example"] = examples[0]
            return _schema(type_.type, place, outer) | dict(to_builtins(extra))
        case types.AnyType():
            return dict(_ANYTHING)
        case types.BoolType():
            return {"type": "boolean"}
        case types.IntType() | types.FloatType():
            return _number(type_)
        case types.StrType():
            if _NOT_IN_GO.search(re.sub(r"\\[^1-9Zu]|\[(\\.|[^]])+\]", "_", type_.pattern or "")):
                raise _refusal(place, "the server's patterns are RE2", "Simplify the pattern")
            pattern = {"pattern": type_.pattern} if type_.pattern else {}
            return {"type": "string", **_lengths(type_, "Length"), **pattern}
        case types.EnumType():
            return _choice([member.value for member in type_.cls], place)
        case types.LiteralType():
            return _choice(list(type_.values), place)
        case types.UnionType():
            return _union(type_, place, outer)
        case types.ListType() | types.VarTupleType():
            items = _schema(type_.item_type, f"{place}[]", outer)
            schema = {"type": "array", "items": items, **_lengths(type_, "Items")}
            item = type_.item_type
            if isinstance(item, types.StructType) and issubclass(item.cls, Condition):
                schema |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
            return schema
        case types.DictType():
            key = _schema(type_.key_type, place, outer)
            if key.get("type", "string") != "string":
                raise _refusal(place, "its keys are not strings", "Use dict[str, ...]")
            values = _schema(type_.value_type, f"{place}[]", outer)
            content = _ANYTHING if values == _ANYTHING else {"additionalProperties": values}
            return {"type": "object", **content, **_lengths(type_, "Properties")}
        case types.StructType() if isinstance(type_.cls, type) and issubclass(type_.cls, Struct):
            return _struct(type_.cls, place, outer)
        case types.SetType() | types.FrozenSetType() | types.TupleType():
            raise _refusal(place, "it is a set or a tuple of fixed length", "Use a list")
    if type(type_) in _TEXT_FORMATS:
        return {"type": "string", **_TEXT_FORMATS[type(type_)]}
    name = getattr(getattr(type_, "cls", None), "__name__", type(type_).__name__)
    raise _refusal(place, f"it is a {name}", "Use JSON's types, or derive from reconciler.Struct")


def _number(type_: types.IntType | types.FloatType) -> Object:
    schema: Object = {"type": "integer" if isinstance(type_, types.IntType) else "number"}
    for name, closed, open_ in (("minimum", type_.ge, type_.gt), ("maximum", type_.le, type_.lt)):
        if closed is not None:
            schema[name] = closed
        elif open_ is not None:
            schema |= {name: open_, f"exclusive{name.title()}": True}
    return schema | ({"multipleOf": type_.multiple_of} if type_.multiple_of else {})


def _lengths(type_: Any, unit: str) -> Object:
    bounds = {f"min{unit}": type_.min_length, f"max{unit}": type_.max_length}
    return {name: bound for name, bound in bounds.items() if bound is not None}


def _choice(values: list[Any], place: str) -> Object:
    present = [value for value in values if value is not None]
    for python, name in ((str, "string"), (int, "integer"), (bool, "boolean")):
        if present and all(type(value) is python for value in present):
            return {"type": name, "enum": present} | ({"nullable": True} if None in values else {})
    raise _refusal(place, "its values differ in type", "Make them all strings or all integers")


def _union(union: types.UnionType, place: str, outer: tuple[type, ...]) -> Object:
    members = [one for one in union.types if not isinstance(one, types.NoneType)]
    nullable = {"nullable": True} if len(members) < len(union.types) else {}
    if len(members) == 1:
        return _schema(members[0], place, outer) | nullable
    by_type = {one.pop("type", ""): one for one in (_schema(it, place, outer) for it in members)}
    if len(members) == 2 and by_type.keys() == {"integer", "string"}:
        if any("enum" in one or "format" in one for one in by_type.values()):
            raise _refusal(place, "only plain int and str can be mixed", "Use int | str")
        either = {"anyOf": [{"type": "integer"}, {"type": "string"}]}
        limits: Object = by_type["integer"] | by_type["string"]
        return {"x-kubernetes-int-or-string": True, **either, **limits, **nullable}
    if by_type.keys() == {"integer", "number"}:
        return {"type": "number", **by_type["number"], **nullable}
    raise _refusal(place, "it is a union", "Use X | None, int | str, one field for each, or Any")


def _default(field: msgspec.structs.FieldInfo, place: str) -> Any:
    value, factory = field.default, field.default_factory
    # Any other factory, such as a clock, may give something else each time.
    if factory in (list, dict, tuple) or isinstance(factory, msgspec.StructMeta):
        try:
            value = factory()
        except TypeError as error:
            raise ValueError(f"The default of {place} cannot be made: {error}.") from None
    if value is None or value is msgspec.NODEFAULT or value is msgspec.UNSET:
        return None
    try:
        plain = to_builtins(value)
        msgspec.convert(plain, field.type, str_keys=True)
    except ValueError as error:
        raise ValueError(f"The default of {place} does not fit its type: {error}") from None
    return plain


def _field_docstrings(cls: type[Struct]) -> dict[str, str]:
    """The strings that follow fields. Python keeps them only in the source."""
    found = {}
    for base in reversed(cls.__mro__):
        if not issubclass(base, Struct) or base.__module__ == Struct.__module__:
            continue
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError, SyntaxError):
            continue
        for pair in pairwise(getattr(definition, "body", ())):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


def _refusal(place: str, why: str, cure: str) -> ValueError:
    return ValueError(f"No CRD schema can express {place}: {why}. {cure}.")


def _undefined(cls: type, error: NameError) -> UndefinedName:
    return UndefinedName(f"{cls.__name__}: {error}. Define it at the top of its module.")
