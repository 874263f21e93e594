"""Noticing a field's Python name where its name on the wire belongs.

The server and the cache know only the names on the wire, so the other would silently match nothing.
Each function takes any kind, and finds nothing unless it is a class.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeGuard

from msgspec import inspect as types

from reconciler.errors import Misspelled
from reconciler.objects.paths import path
from reconciler.typed.decoding import members_of, type_of
from reconciler.typed.models import is_model_class
from reconciler.typed.structs import UNKNOWN, Resource

PathSteps = Sequence[str | None]  # None stands for every item of a list.


@dataclass(eq=False)
class _Shape:
    """The names that a value of some type has."""

    fields: dict[str, "_Shape"] = field(default_factory=dict)  # By their names on the wire.
    renamed: dict[str, str] = field(default_factory=dict)  # From Python's names to those.
    items: "_Shape | None" = None  # Of a list.
    values: "_Shape | None" = None  # Of a dict.

    def wire_name(self, name: str) -> str:
        return name if name in self.fields else self.renamed.get(name, name)

    def under(self, wire_name: str) -> "_Shape | None":
        return self.fields.get(wire_name, self.values)


def check_path(kind: object, text: str) -> None:
    """Raises ValueError for a path, as `on=` and `where=` take it, that could match nothing."""
    if _is_class(kind) and (problem := _path_problem(kind, text)):
        raise ValueError(problem)


@lru_cache(maxsize=1024)
def _path_problem(kind: type, text: str) -> str | None:
    given = path(text).steps
    right = corrected(kind, given)
    if right != list(given):
        return f"The path {text} matches nothing in a {kind.__name__}. Write {as_text(right)}."
    definition = getattr(kind, "_definition", None)
    # Only a CRD of our own is known to have no fields beyond its class.
    schema = definition.schema if definition and definition.has_crd else {}
    for step in given if given[0] != "metadata" else ():
        known = schema.get("properties")
        if step is None or known is None:
            schema = schema.get("items" if step is None else "additionalProperties") or {}
        elif step in known:
            schema = known[step]
        elif step == "observedGeneration" or "x-kubernetes-preserve-unknown-fields" in schema:
            break
        else:
            return (
                f"The path {text} matches nothing in a {kind.__name__}, which has no field {step} "
                f"there. Choose from: {', '.join(known)}."
            )
    return None


def corrected(kind: type, steps: PathSteps) -> list[str | None]:
    """The path with the names on the wire, and with the `[]` of each list."""
    return _corrected(_shape_of(kind), steps)


def check_keys(kind: object, fields: object, under: str = "") -> None:
    """For a merge patch, or for the part of one that lies `under` a top-level field."""
    if not (_is_class(kind) and isinstance(fields, dict)):
        return
    if found := dict(_misspelled(_shape_of(kind), {under: fields} if under else fields, ())):
        raise Misspelled(
            f"A {kind.__name__} has no {', '.join(found)} on the wire. "
            f"Write {', '.join(found.values())}."
        )


def _is_class(kind: object) -> TypeGuard[type]:
    return isinstance(kind, type) and (issubclass(kind, Resource) or is_model_class(kind))


def _corrected(shape: _Shape | None, steps: PathSteps) -> list[str | None]:
    right: list[str | None] = []
    for step in steps:
        if step is None:
            right.append(None)
            shape = shape and shape.items
            continue
        while shape and shape.items and not (shape.fields or shape.values):
            right.append(None)  # A name leads nowhere in a list.
            shape = shape.items
        name = shape.wire_name(step) if shape else step
        right.append(name)
        shape = shape and shape.under(name)
    return right


def _misspelled(shape: _Shape | None, value: object, at: PathSteps) -> Iterator[tuple[str, str]]:
    if shape and isinstance(value, dict):
        for name, item in value.items():
            right = shape.wire_name(name)
            if right != name:
                yield as_text((*at, name)), as_text((*at, right))
            if isinstance(item, dict | list | tuple):
                yield from _misspelled(shape.under(right), item, (*at, right))
    elif shape and shape.items and isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, dict | list | tuple):
                yield from _misspelled(shape.items, item, (*at, None))


def as_text(steps: PathSteps) -> str:
    def written(step: str | None) -> str:
        if step is None:
            return "[]"
        if re.fullmatch(r"""[^.\[\]"'\s]+""", str(step)):
            return f".{step}"
        return f"['{step}']" if '"' in str(step) else f'["{step}"]'

    return "".join(map(written, steps)).removeprefix(".")


@lru_cache(maxsize=1024)
def _shape_of(cls: type) -> _Shape:
    shape = _shape(type_of(cls), {})
    shape.renamed.setdefault("api_version", "apiVersion")
    return shape


def _shape(type_: types.Type, seen: dict[int, _Shape]) -> _Shape:
    if id(type_) in seen:  # A class for someone else's kind may contain itself.
        return seen[id(type_)]
    shape = seen[id(type_)] = _Shape()
    for member in members_of(type_):
        if isinstance(member, types.StructType):
            for one in member.fields:
                if one.name != UNKNOWN:
                    shape.fields[one.encode_name] = _shape(one.type, seen)
                    shape.renamed[one.name] = one.encode_name
        elif isinstance(member, types.CustomType) and is_model_class(member.cls):
            of_model = _shape_of_model(member.cls, seen)
            shape.fields, shape.renamed = of_model.fields, of_model.renamed
        elif isinstance(member, types.DictType):
            shape.values = _shape(member.value_type, seen)
        elif isinstance(member, types.CollectionType):
            shape.items = _shape(member.item_type, seen)
    return shape


def _shape_of_model(cls: type, seen: dict[int, _Shape]) -> _Shape:
    from reconciler.typed.model_decoding import model_fields

    def shape_of(type_: Any) -> _Shape:
        if type_.name == "model":
            return _shape_of_model(type_.inner, seen)
        inner = shape_of(type_.inner) if type_.inner else None
        return _Shape(items=inner) if type_.name == "list" else _Shape(values=inner)

    if id(cls) not in seen:
        shape = seen[id(cls)] = _Shape()
        for wire, one in model_fields(cls).items():
            shape.fields[wire], shape.renamed[one.attribute] = shape_of(one.type), wire
    return seen[id(cls)]
