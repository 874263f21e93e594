"""Making the `kubernetes` package's models from what the server stores.

The package's own way refuses what Go leaves out, such as an empty list in a required field, and a
quantity that is a number. It also drops the fields that are newer than the package.
"""

import re
import types
import typing
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import msgspec

from reconciler.typed.models import UNKNOWN_FIELDS, is_model_class

# The models type a quantity as a string. These are the fields that hold one, or a map of them.
_QUANTITIES = {
    "CapacityRequestPolicy": "default validValues",
    "CapacityRequestPolicyRange": "max min step",
    "CapacityRequirements": "requests",
    "ContainerStatus": "allocatedResources",
    "Counter": "value",
    "CSIStorageCapacity": "capacity maximumVolumeSize",
    "DeviceCapacity": "value",
    "DeviceRequestAllocationResult": "consumedCapacity",
    "EmptyDirVolumeSource": "sizeLimit",
    "HPAScalingRules": "tolerance",
    "LimitRangeItem": "default defaultRequest max maxLimitRequestRatio min",
    "MetricTarget": "averageValue value",
    "MetricValueStatus": "averageValue value",
    "NodeStatus": "allocatable capacity",
    "Overhead": "podFixed",
    "PersistentVolumeClaimStatus": "allocatedResources capacity",
    "PersistentVolumeSpec": "capacity",
    "PodSpec": "overhead",
    "PodStatus": "allocatedResources",
    "ResourceFieldSelector": "divisor",
    "ResourceQuotaSpec": "hard",
    "ResourceQuotaStatus": "hard used",
    "ResourceRequirements": "limits requests",
    "VolumeResourceRequirements": "limits requests",
}
_SCALARS: dict[frozenset[Any], str] = {
    frozenset([str]): "string",
    frozenset([int]): "integer",
    frozenset([bool]): "boolean",
    frozenset([datetime]): "time",
    frozenset([int, float]): "number",
    frozenset([int, str]): "int-or-string",
    frozenset([bytes, str]): "base64",  # It stays text, as the package's own client leaves it.
}
_ACCEPTED = {
    **dict.fromkeys(("string", "base64", "quantity"), (str,)),
    "integer": (int,),
    "boolean": (bool,),
    "number": (int, float),
    "int-or-string": (int, str),
}
_ZEROS = {"string": "", "base64": "", "integer": 0, "boolean": False, "list": [], "map": {}}


class ValueType(NamedTuple):
    name: str  # "model", "list", "map", "any", "quantity", or one of `_SCALARS`.
    inner: Any = None  # A model's class, or the ValueType of the items.


class ModelField(NamedTuple):
    attribute: str
    type: ValueType
    required: bool


class _Misfit(Exception):
    def __init__(self, problem: str) -> None:
        self.problem, self.path = problem, ""


def to_model(cls: type, data: object) -> Any:
    """Raises ValueError naming the field that does not fit."""
    try:
        return _decoded(ValueType("model", cls), data)
    except _Misfit as misfit:
        place = misfit.path.lstrip(".")
        raise ValueError(f"{place}: {misfit.problem}" if place else misfit.problem) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


@cache
def model_fields(cls: Any) -> dict[str, ModelField]:
    """By their names on the wire."""
    quantities = _QUANTITIES.get(re.sub(r"^\w*?V\d(?:(?:alpha|beta)\d)?", "", cls.__name__), "")
    fields = {}
    for attribute, field in cls.model_fields.items():
        wire = field.serialization_alias or field.alias or attribute
        type_ = _value_type(field.annotation, wire in quantities.split())
        fields[wire] = ModelField(attribute, type_, field.is_required())
    return fields


def _value_type(annotation: Any, is_quantity: bool) -> ValueType:
    members = _members(annotation)
    if scalar := _SCALARS.get(frozenset(members)):
        return ValueType("quantity" if is_quantity else scalar)
    if len(members) == 1:
        [member] = members
        if is_model_class(member):
            return ValueType("model", member)
        if (origin := typing.get_origin(member)) in (list, dict):
            items = _value_type(typing.get_args(member)[-1], is_quantity)
            if origin is list or items.name != "any":  # A map of anything stands for any JSON.
                return ValueType("list" if origin is list else "map", items)
    return ValueType("any")


def _members(annotation: Any) -> list[Any]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        return _members(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [member for one in arguments if one is not type(None) for member in _members(one)]
    return [annotation]


def _decoded(type_: ValueType, value: Any) -> Any:
    name = type_.name
    if type(value) in _ACCEPTED.get(name, ()) or name == "any":
        return value
    if value is None and name in _ZEROS:
        return _decoded(type_, _ZEROS[name])
    if name == "model" and type(value) is dict:
        return _model(type_.inner, value)
    if name == "list" and type(value) is list:
        return [_part(type_.inner, item, at) for at, item in enumerate(value)]
    if name == "map" and type(value) is dict:
        return {key: _part(type_.inner, item, key) for key, item in value.items()}
    if name == "quantity" and type(value) in (int, float):
        return str(value)
    if name == "time":
        try:
            return msgspec.convert(value, datetime)
        except msgspec.ValidationError:
            pass
    wanted = type_.inner.__name__ if name == "model" else name
    raise _Misfit(f"Expected `{wanted}`, got `{type(value).__name__}`")


def _part(type_: ValueType, value: Any, step: str | int) -> Any:
    try:
        return _decoded(type_, value)
    except _Misfit as misfit:
        misfit.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + misfit.path
        raise


def _model(cls: Any, data: dict[str, Any]) -> Any:
    fields, values = model_fields(cls), {}
    for wire, field in fields.items():
        value = data.get(wire)
        if value is not None or (field.required and field.type.name in _ZEROS):
            values[field.attribute] = _part(field.type, value, wire)
        elif field.required:
            values[field.attribute] = None
    model = cls.model_construct(**values)
    if unknown := {wire: value for wire, value in data.items() if wire not in fields}:
        object.__setattr__(model, UNKNOWN_FIELDS, unknown)
    return model
