"""Between what handlers hold and what the server speaks."""

import copy
import dataclasses
import math
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, TypeVar, cast

import msgspec

from reconciler.errors import Undecodable
from reconciler.objects.entry import Entry
from reconciler.objects.marks import hide_marks
from reconciler.objects.paths import canonical
from reconciler.objects.selectors import as_text, parse_labels, requirements_of
from reconciler.objects.values import Object, check_selector, check_text, shown
from reconciler.typed.decoding import decode_custom
from reconciler.typed.models import (
    Model,
    fields_of_model,
    is_model,
    is_model_class,
    spelling_of_model,
    type_fields_of,
)
from reconciler.typed.stand_in_status import without_stand_in
from reconciler.typed.structs import Resource, Struct, StructDict, fields_of, from_json, wire_names

M = TypeVar("M")
Kind = str | type[Resource] | type[Model]
Untyped = Object | Model  # A write of one of these returns a dict.
AnyObject = Untyped | Resource
Selector = str | Mapping[str, Any] | Struct | Model  # Text, a LabelSelector or a map of labels.

# The fields that the runtime itself reads. The server judges the rest.
_METADATA_TYPES = {
    "name": str,
    "generateName": str,
    "namespace": str,
    "uid": str,
    "resourceVersion": str,
    "generation": int,
    "ownerReferences": list,
}


def spelling_of(kind: Kind) -> str:
    if isinstance(kind, str) and kind.strip():
        return check_text("The kind", kind)
    if isinstance(kind, type) and issubclass(kind, Resource):
        _check_defined(kind)
        resource = kind._definition.resource
        return f"{resource.plural}.{resource.version}.{resource.group}"
    if is_model_class(kind):
        return spelling_of_model(cast(type, kind))
    raise ValueError(
        f"A kind is spelled as kubectl takes it, such as 'deployments.apps', not {shown(kind)}. "
        "A class must derive from Resource, or be a model of the kubernetes package."
    )


def spelling_in(manifest: Object) -> str:
    group, _, version = manifest["apiVersion"].rpartition("/")
    return f"{manifest['kind']}.{version}.{group}"


def from_entry(entry: Entry, kind: Kind) -> Any:
    """The handler's own copy. Raises ValueError with the reason if it cannot be decoded."""
    return from_body(entry.decode(), kind)


def from_body(body: Object, kind: Kind) -> Any:
    """As `from_entry`, for a decoded object that it may consume."""
    hide_marks(body)
    return body if isinstance(kind, str) else from_dict(body, kind)


def from_dict(body: Object, kind: type[Resource] | type[Model]) -> Any:
    if not issubclass(kind, Resource):
        return decode_custom(kind, body)
    repair, body = kind._definition.repair, without_stand_in(body, kind)
    try:
        return from_json(dict(body), kind)
    except ValueError as error:
        if repair is None:
            raise
        problem = str(error)
    try:
        repaired = to_builtins(repair(body))
    except Exception as error:
        raise ValueError(f"{problem}, and repair= raised {type(error).__name__}") from error
    if not isinstance(repaired, dict):
        raise ValueError(f"{problem}, and repair= returned no dict")
    return from_json(repaired, kind)


def selector_text(labels: object) -> str:
    """Raises ValueError for what is no label selector."""
    if isinstance(labels, Mapping | Struct) or is_model(labels):
        return as_text(requirements_of(to_builtins(labels)))
    if labels is None:
        raise ValueError(
            "labels= takes a selector string like 'a=b', a LabelSelector or a map of labels, "
            "not None. If the selector is optional, decide first what its absence means."
        )
    text = check_selector("labels", labels)
    parse_labels(text)
    return text


def like(written: M, result: Entry | bytes) -> M:
    """A write's result in the form that was written. Bytes are another kind, such as a Scale."""
    if not isinstance(result, Entry):
        return cast(M, msgspec.json.decode(result))
    if not isinstance(written, Resource):
        return cast(M, hide_marks(result.decode()))
    try:
        return cast(M, from_entry(result, type(written)))
    except ValueError as error:
        raise Undecodable(
            f"{written.kind} {result.key} was written, but the result cannot be read: {error}."
        ) from None


def to_builtins(value: object) -> Any:
    """A deep copy made of JSON's own types. Raises ValueError naming the field that is not."""
    try:
        return _plain(value)
    except _NotJson as error:
        if str(error) == "of type coroutine":
            raise ValueError(
                "This is a coroutine, and not its result. Put `await` before the call."
            ) from None
        field = "".join(reversed(error.steps)).lstrip(".") or "the value"
        raise ValueError(
            f"{field} is {error}, which Kubernetes cannot store. Convert it first."
        ) from None
    except RecursionError:
        raise ValueError("The value contains itself, or is nested too deeply.") from None


def to_manifest(obj: object) -> Object:
    if isinstance(obj, Resource):
        _check_defined(type(obj))
    manifest = to_builtins(obj)
    if type(obj) is not dict and is_model(obj):
        manifest = type_fields_of(cast(type, type(obj))) | manifest
    if not isinstance(manifest, dict):
        raise ValueError(f"A Kubernetes object is needed here, not {type(obj).__name__}.")
    for field in ("apiVersion", "kind"):
        if not isinstance(manifest.get(field), str) or not manifest[field]:
            raise ValueError(f"The object has no {field}. Every object that is written needs one.")
    if not isinstance(manifest.setdefault("metadata", {}), dict):
        raise ValueError(f"The metadata of this {manifest['kind']} must be a dict with a name.")
    metadata = manifest["metadata"]
    for field in metadata.keys() & _METADATA_TYPES:
        value, wanted = metadata[field], _METADATA_TYPES[field]
        if value is None:
            del metadata[field]
        elif type(value) is not wanted:
            raise ValueError(
                f"metadata.{field} of this {manifest['kind']} must be of type {wanted.__name__}, "
                f"not {type(value).__name__}."
            )
    return manifest


def _check_defined(cls: type[Resource]) -> None:
    if not hasattr(cls, "_definition"):
        raise ValueError(
            f"{cls.__name__} has no apiVersion and kind. "
            "Decorate it with @custom_resource(group=..., version=...)."
        )


class _NotJson(Exception):
    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.steps: list[str] = []


def _plain(value: object) -> Any:
    if type(value) is dict:
        return _plain_dict(value)
    if value is None or type(value) is bool or (type(value) is str and value.isascii()):
        return value
    if type(value) is int and -(2**63) <= value < 2**63:
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, str | int | float):
        return _plain_scalar(value)
    if isinstance(value, dict | Mapping):
        return _plain_dict(value)
    if isinstance(value, list | tuple):
        return _plain_list(value)
    if isinstance(value, Struct):
        written = StructDict(_plain_dict(fields_of(value)))
        written.known = wire_names(type(value))
        return written
    if is_model(value):
        return _plain_dict(fields_of_model(value))
    if isinstance(value, set | frozenset):
        raise _NotJson("a set")  # Its order would differ from run to run.
    try:
        return _plain(msgspec.to_builtins(_prepared(value)))  # Times, UUIDs, bytes as base64.
    except TypeError:
        raise _NotJson(f"of type {type(value).__name__}") from None


def _plain_scalar(value: str | float) -> str | float:
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            raise _NotJson("a string with a lone surrogate") from None
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:  # The server would round it.
            raise _NotJson("an integer of more than 64 bits")
        return int(value)
    if not math.isfinite(value):
        raise _NotJson(repr(value))
    return float(value)


def _prepared(value: Any) -> Any:
    """What lies inside a dataclass or the like, made ready for msgspec to convert.

    msgspec would leave a set in an order that differs between processes, and show the private
    field of our own structs.
    """
    if isinstance(value, Struct) or is_model(value):
        return _plain(value)
    if isinstance(value, dict) and value:
        return {name: _prepared(item) for name, item in value.items()}
    if isinstance(value, list | tuple) and value:
        return [_prepared(item) for item in value]
    if isinstance(value, set | frozenset) and value:
        items = [_plain(_prepared(item)) for item in value]
        try:
            return sorted(items)
        except TypeError:
            return sorted(items, key=canonical)
    if names := _field_names(value):
        value = copy.copy(value)
        # Both get past `frozen`.
        is_struct = isinstance(value, msgspec.Struct)
        assign = msgspec.structs.force_setattr if is_struct else object.__setattr__
        for name in names:
            if hasattr(value, name):
                assign(value, name, _prepared(getattr(value, name)))
    return value


def _field_names(value: object) -> Sequence[str]:
    if isinstance(value, msgspec.Struct):
        return value.__struct_fields__
    if dataclasses.is_dataclass(type(value)):
        return [field.name for field in dataclasses.fields(cast(Any, value))]
    return [field.name for field in getattr(type(value), "__attrs_attrs__", ())]


def _plain_dict(value: Mapping[Any, Any]) -> Object:
    plain = {}
    for name, item in value.items():
        if type(name) is str is type(item) and name.isascii() and item.isascii():
            plain[name] = item  # Most fields, and the calls below would cost five times as much.
            continue
        try:
            text = name if type(name) is str and name.isascii() else _plain(name)
            if not isinstance(text, str):
                raise _NotJson(f"a key of type {type(name).__name__}")
            plain[text] = _plain(item)
        except _NotJson as error:
            error.steps.append(f".{name}")
            raise
    return plain


def _plain_list(value: list[Any] | tuple[Any, ...]) -> list[Any]:
    plain: list[Any] = []
    try:
        for item in value:
            plain.append(_plain(item))
    except _NotJson as error:
        error.steps.append(f"[{len(plain)}]")
        raise
    return plain
