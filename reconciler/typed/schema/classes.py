"""From a class to its schema, field by field."""

import ast
import dis
import enum
import inspect
import textwrap
import typing
from dataclasses import replace
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import inspect as types
from msgspec.structs import FieldInfo

from reconciler.objects.values import Object
from reconciler.typed import structs
from reconciler.typed.models import is_model_class
from reconciler.typed.schema.defaults import default_of
from reconciler.typed.schema.extras import with_extras
from reconciler.typed.schema.keys import key_rules
from reconciler.typed.schema.numbers import integer_schema, number_schema
from reconciler.typed.schema.place import KEEP_UNKNOWN, RULES, Place, also
from reconciler.typed.schema.rules import with_rules_as_meta
from reconciler.typed.schema.strings import lengths, string_schema
from reconciler.typed.structs import Condition, ObjectMeta, Resource, Struct

_ANYTHING = {KEEP_UNKNOWN: True}


class UndefinedName(ValueError):
    """An annotation names something that does not exist, at least not yet."""


def check_decodable(cls: type[Resource]) -> None:
    try:
        msgspec.json.Decoder(cls)
    except NameError as error:
        raise _undefined(cls, error) from None
    except TypeError as error:
        raise ValueError(f"{cls.__name__} cannot be decoded: {error}.") from None


def struct_schema(cls: type[Struct], place: Place) -> Object:
    """Raises ValueError, naming the field, for a type that no schema can express."""
    if cls in place.outer:
        raise place.refusal(f"{cls.__name__} contains itself", "Type this field as Any")
    config = cls.__struct_config__
    if config.array_like or config.tag is not None:
        raise place.refusal("it is array_like or tagged", "Use plain fields")
    try:
        fields = msgspec.structs.fields(cls)
    except NameError as error:
        raise _undefined(cls, error) from None
    properties: Object = {}
    if issubclass(cls, Resource):
        if place.outer:
            raise place.refusal("it is a whole Resource", "Use its spec, or dict[str, Any]")
        text = {"type": "string"}
        properties = {"apiVersion": text, "kind": text, "metadata": {"type": "object"}}
    if not place.has_rules and _checks_itself(cls):
        place.warn(
            "the server stores objects that its __post_init__ refuses",
            "Say the same in a Rule, or check it in the handler",
        )
    docstrings = _field_docstrings(cls)
    required = []
    for field in fields:
        if field.encode_name not in structs.wire_names(cls) or field.encode_name in properties:
            continue
        properties[field.encode_name] = schema = _field(cls, field, place.field_of(cls, field.name))
        if field.name in docstrings:
            schema["description"] = docstrings[field.name]
        if field.required:
            required.append(field.encode_name)
    schema = {"description": inspect.cleandoc(cls.__doc__)} if cls.__doc__ else {}
    schema |= {"type": "object", "properties": properties}
    return schema | ({"required": required} if required else {})


def _field(cls: type[Struct], field: FieldInfo, place: Place) -> Object:
    schema = schema_of(_type_info(field.type, place), place)
    is_status = issubclass(cls, Resource) and field.encode_name == "status"
    # A field that is None is left out, so it is never null, and must be able to be missing.
    is_nullable = schema.pop("nullable", False)
    if (is_nullable or is_status) and field.required:
        raise ValueError(f"{place} can be missing, so it needs a default. Add `| None = None`.")
    if is_status:
        if schema.get("type") != "object":
            raise place.refusal("a status is an object", "Use a Struct")
        return schema
    # The server would write the default into the object, and so undo leaving out what is empty.
    is_left_out = issubclass(cls, ObjectMeta) and field.name in structs.empty_fields(cls)
    if not is_left_out and (default := default_of(field, schema, place)) is not None:
        schema["default"] = default
    if (is_nullable or _is_any(schema)) and (field.default is not None or "default" in schema):
        outcome = "the server refuses the object" if field.required else "it reads as the default"
        place.warn(
            f"None is not written, so {outcome}",
            "Make None its default, or give it a type without None",
        )
    return schema


def _checks_itself(cls: type[Struct]) -> bool:
    code = getattr(getattr(cls, "__post_init__", None), "__code__", None)
    return bool(code and any(it.opname == "RAISE_VARARGS" for it in dis.get_instructions(code)))


def _type_info(annotation: Any, place: Place) -> types.Type:
    try:
        return types.type_info(with_rules_as_meta(annotation))
    except NameError as error:
        raise UndefinedName(f"{place}: {error}. Define it at the top of its module.") from None
    except TypeError as error:
        # The fault may lie in a field further in, which is then the one to name.
        for inner in _structs_in(annotation):
            struct_schema(inner, place)
        raise place.refusal(str(error), "Give it one type, or Any") from None


def _structs_in(annotation: Any) -> list[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        return [annotation]
    return [cls for argument in typing.get_args(annotation) for cls in _structs_in(argument)]


def schema_of(type_: types.Type, place: Place) -> Object:
    match type_:
        case types.Metadata():
            extras = type_.extra_json_schema or {}
            inner = replace(place, has_rules=True) if RULES in extras else place
            return with_extras(schema_of(type_.type, inner), extras, place)
        case types.AnyType():
            return dict(_ANYTHING)
        case types.BoolType():
            return {"type": "boolean"}
        case types.IntType():
            return integer_schema(type_, place)
        case types.FloatType():
            return number_schema(type_, place)
        case types.EnumType():
            return _enum(type_.cls, place)
        case types.LiteralType():
            return _choice(list(type_.values), place)
        case types.UnionType():
            return _union(type_, place)
        case types.ListType() | types.VarTupleType():
            return _list(type_, place)
        case types.DictType():
            return _dict(type_, place)
        case types.StructType() if isinstance(type_.cls, type) and issubclass(type_.cls, Struct):
            return struct_schema(type_.cls, place)
        case types.CustomType() if is_model_class(type_.cls):
            from reconciler.typed.schema.embedded import model_schema

            return model_schema(type_.cls)
        case types.SetType() | types.FrozenSetType() | types.TupleType():
            raise place.refusal("it is a set or a tuple of fixed length", "Use a list")
    if schema := string_schema(type_, place):
        return schema
    name = getattr(getattr(type_, "cls", None), "__name__", type(type_).__name__)
    raise place.refusal(f"it is a {name}", "Use JSON's types, or derive from reconciler.Struct")


def _enum(cls: type[enum.Enum], place: Place) -> Object:
    if issubclass(cls, enum.Flag):
        place.warn("the server refuses combined flags", "Use a list of an Enum")
    return _choice([member.value for member in cls], place)


def _list(type_: types.ListType | types.VarTupleType, place: Place) -> Object:
    item = type_.item_type
    items = _with_null(schema_of(item, place.items(type_.max_length)))
    schema = {"type": "array", "items": items, **lengths(type_, "Items")}
    if isinstance(item, types.StructType) and issubclass(item.cls, Condition):
        # A subclass may have changed `type` into what the server does not take for a key.
        key = items["properties"].get("type", {})
        is_there = "type" in items.get("required", ()) or "default" in key
        if is_there and key.get("type") not in ("object", "array"):
            schema |= {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return schema


def _dict(type_: types.DictType, place: Place) -> Object:
    key = schema_of(type_.key_type, place)
    if key.get("type", "string") != "string":
        raise place.refusal("its keys are not strings", "Use dict[str, ...]")
    values = _with_null(schema_of(type_.value_type, place.items(type_.max_length)))
    if values == _ANYTHING:
        content: Object = _ANYTHING
    else:  # The server silently drops a null that the values' schema does not allow.
        content = {"additionalProperties": values | ({"nullable": True} if _is_any(values) else {})}
    rules = key_rules(type_, key, values, place)
    return {"type": "object", **content, **lengths(type_, "Properties"), **rules}


def _is_any(schema: Object) -> bool:
    return KEEP_UNKNOWN in schema and "type" not in schema


def _with_null(schema: Object) -> Object:
    """No `enum` lets null through, even one that lists it. But null skips what is in `allOf`."""
    if not (schema.get("nullable") and schema.get("enum")):
        return schema
    choices = schema.pop("enum")
    if schema.get("type") == "string":  # The server prices CEL rules by the longest value.
        schema.setdefault("maxLength", max(len(str(choice)) for choice in choices))
    return also(schema, {"enum": choices})


def _choice(values: list[Any], place: Place) -> Object:
    present = [value for value in values if value is not None]
    for python, name in ((str, "string"), (int, "integer"), (bool, "boolean")):
        if present and all(type(value) is python for value in present):
            return {"type": name, "enum": present} | ({"nullable": True} if None in values else {})
    raise place.refusal("its values differ in type", "Make them all strings or all integers")


def _union(union: types.UnionType, place: Place) -> Object:
    members = [one for one in union.types if not isinstance(one, types.NoneType)]
    nullable = {"nullable": True} if len(members) < len(union.types) else {}
    if len(members) == 1:
        return schema_of(members[0], place) | nullable
    by_type = {one.pop("type", ""): one for one in (schema_of(it, place) for it in members)}
    if len(members) == 2 and by_type.keys() == {"integer", "string"}:
        if any("enum" in one or "format" in one for one in by_type.values()):
            raise place.refusal("only plain int and str can be mixed", "Use int | str")
        either = {"anyOf": [{"type": "integer"}, {"type": "string"}]}
        limits: Object = by_type["integer"] | by_type["string"]
        if "not" in by_type["string"]:  # An integer matches any pattern, but never this range.
            limits["not"] = limits["not"] | {"minimum": 1, "maximum": 0}
        return {"x-kubernetes-int-or-string": True, **either, **limits, **nullable}
    if by_type.keys() == {"integer", "number"}:
        if len({_limits(one) for one in members}) > 1:
            place.warn("the server applies the float's limits to both types", "Use float alone")
        return {"type": "number", **by_type["number"], **nullable}
    raise place.refusal("it is a union", "Use X | None, int | str, one field for each, or Any")


def _limits(number: types.Type) -> tuple[Any, ...]:
    if isinstance(number, types.Metadata):
        return _limits(number.type)
    return tuple(getattr(number, name, None) for name in ("gt", "ge", "lt", "le", "multiple_of"))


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


def _undefined(cls: type, error: NameError) -> UndefinedName:
    return UndefinedName(f"{cls.__name__}: {error}. Define it at the top of its module.")
