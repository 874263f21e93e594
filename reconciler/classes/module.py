"""The source of a module with a class for each object in some CRDs' schemas.

An object that is read and written back must not change. So no default is filled in, no value is
checked, and a time stays text, since Python would spell it differently.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from reconciler.classes import naming
from reconciler.classes.literals import docstring, quoted
from reconciler.classes.sources import CrdVersion, ForeignCrd
from reconciler.errors import SetupError
from reconciler.typed.schema.resources import custom_resource
from reconciler.typed.structs import Resource

HEADER = '"""Written by `reconciler classes`. Run that again, and make no edits here."""\n'
MAX_DEPTH = 40  # What lies deeper is kept as plain JSON.
MAX_SCHEMAS = 200_000  # All of prometheus-operator has under a tenth of that.

_SCALARS = {"string": "str", "integer": "int", "number": "int | float", "boolean": "bool"}
_GIVEN = ("apiVersion", "kind", "metadata")  # Every `Resource` has them.
_EMBEDDED = {
    "apiVersion": {"type": "string"},
    "kind": {"type": "string"},
    "metadata": {"type": "object"},
}


def module_for(crds: Sequence[ForeignCrd]) -> str:
    crds = _distinct(crds)
    writer = _ClassWriter(Counter(crd.names.kind for crd in crds))
    # The kinds are named first, so that none loses its name to a part of another.
    kinds = [
        (writer.name_kind(crd, version, is_main=not number), crd, version)
        for crd in crds
        for number, version in enumerate(_served(crd))
    ]
    for name, crd, version in kinds:
        writer.write_kind(name, crd, version)
    return writer.source()


def _distinct(crds: Sequence[ForeignCrd]) -> list[ForeignCrd]:
    by_name: dict[str, ForeignCrd] = {}
    for crd in crds:
        if by_name.setdefault(crd.name, crd) != crd:
            raise SetupError(f"Two sources define {crd.name} differently. Leave one out.")
    return [by_name[name] for name in sorted(by_name)]


def _served(crd: ForeignCrd) -> list[CrdVersion]:
    if not (served := [one for one in crd.versions if one.served]):
        raise SetupError(f"The CRD {crd.name} serves no version. Leave it out.")
    return sorted(served, key=lambda one: (not one.storage, one.name))


class _ClassWriter:
    """Each class is written after those that it uses."""

    def __init__(self, kinds: Counter[str]) -> None:
        self._kinds = kinds
        self._classes: list[str] = []
        self._names = naming.NameScope(set())
        self._used: set[str] = set()  # The names that the module must import.
        self._schemas = 0

    def source(self) -> str:
        imports = {
            "typing": ["Annotated", "Any"],
            "msgspec": ["Meta", "field"],
            "reconciler": ["Resource", "Struct", "custom_resource"],
        }
        used = self._used | {"Resource", "custom_resource"}
        lines = [
            f"from {module} import {', '.join(needed)}"
            for module, names in imports.items()
            if (needed := [name for name in names if name in used])
        ]
        # A formatter's changes would make --check fail.
        head = [HEADER.rstrip(), "# ruff: noqa\n# fmt: off", *lines]
        return "\n\n\n".join(["\n\n".join(head), *self._classes]) + "\n"

    def name_kind(self, crd: ForeignCrd, version: CrdVersion, *, is_main: bool) -> str:
        try:
            custom_resource(**_identity(crd, version), crd=False)(type("Probe", (Resource,), {}))
        except ValueError as error:
            raise SetupError(f"The CRD {crd.name} cannot have a class: {error}") from None
        name = crd.names.kind + ("" if is_main else version.name.replace("-", "").capitalize())
        # Neither keeps the bare name, or a further CRD could change what an import stands for.
        if self._kinds[crd.names.kind] > 1:
            name += naming.class_part(crd.group)
        return self._names.claim(naming.class_name(name))

    def write_kind(self, name: str, crd: ForeignCrd, version: CrdVersion) -> None:
        options = ", ".join(f"{key}={quoted(it)}" for key, it in _identity(crd, version).items())
        schema = version.schema.root if version.schema else {}
        properties = {key: it for key, it in _properties(schema).items() if key not in _GIVEN}
        if schema.get("x-kubernetes-preserve-unknown-fields") is True or not schema:
            properties = {"spec": {}, "status": {}} | properties
        if "status" in properties and "status" not in (version.subresources or ()):
            options += ", status_subresource=False"
        head = f"@custom_resource({options}, crd=False)\nclass {name}(Resource):"
        self._write(head, name, schema, properties, {"api_version", "kind", "metadata"}, depth=0)

    def _write(
        self,
        head: str,
        name: str,
        schema: dict[str, Any],
        properties: dict[str, Any],
        taken: set[str],
        depth: int,
    ) -> None:
        names, required = naming.NameScope(taken), schema.get("required")
        needed = {it for it in required if type(it) is str} if type(required) is list else set()
        fields = []
        for wire, inner in properties.items():
            inner = inner if type(inner) is dict else {}
            type_ = self._type_of(inner, name + naming.class_part(wire), depth + 1)
            python_name = names.claim(naming.field_name(wire))
            is_required = wire in needed and "default" not in inner
            fields.append(self._field(python_name, wire, type_, inner, is_required))
            fields += docstring(_described(inner))
        about = docstring(_described(schema))
        body = [*about, *[""] * bool(about and fields), *fields] or ["    pass"]
        self._classes.append("\n".join([head, *body]))

    def _field(
        self, name: str, wire: str, type_: str, schema: dict[str, Any], is_required: bool
    ) -> str:
        is_nullable = schema.get("nullable") is True
        if type_ != "Any" and (is_nullable or not is_required):
            type_ += " | None"
        if is_nullable:
            self._used |= {"Annotated", "Meta"}
            type_ = f'Annotated[{type_}, Meta(extra={{"keep_null": True}})]'
        value = "" if is_required else " = None"
        if naming.implied_wire_name(name) != wire:
            self._used.add("field")
            value = f" = field({'' if is_required else 'default=None, '}name={quoted(wire)})"
        return f"    {name}: {type_}{value}"

    def _type_of(self, schema: dict[str, Any], name: str, depth: int) -> str:
        """`name` is for the class, if it needs one."""
        self._schemas += 1
        if self._schemas > MAX_SCHEMAS:
            raise SetupError(f"The CRDs have over {MAX_SCHEMAS:,} fields. Give it fewer at a time.")
        type_ = schema.get("type") if depth <= MAX_DEPTH else None
        if schema.get("x-kubernetes-int-or-string") is True:
            return "int | str"
        if type(type_) is str and type_ in _SCALARS:
            return _SCALARS[type_]
        if type_ == "array":
            return f"list[{self._item(schema.get('items'), name, depth)}]"
        if type_ != "object":
            self._used.add("Any")
            return "Any"
        if not (properties := _properties(schema)):
            return f"dict[str, {self._item(schema.get('additionalProperties'), name, depth)}]"
        if schema.get("x-kubernetes-embedded-resource") is True:
            properties = _EMBEDDED | properties | {"metadata": _EMBEDDED["metadata"]}
        self._used.add("Struct")
        name = self._names.claim(naming.class_name(name))
        self._write(f"class {name}(Struct):", name, schema, properties, set(), depth)
        return name

    def _item(self, schema: object, name: str, depth: int) -> str:
        schema = schema if type(schema) is dict else {}
        type_ = self._type_of(schema, name, depth + 1)
        return f"{type_} | None" if schema.get("nullable") is True and type_ != "Any" else type_


def _identity(crd: ForeignCrd, version: CrdVersion) -> dict[str, Any]:
    names = {"kind": crd.names.kind, "plural": crd.names.plural}
    return {"group": crd.group, "version": version.name, **names, "scope": crd.scope}


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    """They are sorted as the server sorts them, so that a file and a cluster give one module."""
    given = schema.get("properties")
    names = sorted(filter(naming.can_be_a_field, given)) if type(given) is dict else []
    return {name: schema["properties"][name] for name in names}


def _described(schema: dict[str, Any]) -> str:
    description, choices = schema.get("description"), schema.get("enum")
    parts = [description.strip()] if type(description) is str else []
    if type(choices) is list and (shown := list(filter(None, map(_shown, choices)))):
        parts.append(f"Known values: {', '.join(shown)}.")
    if default := _shown(schema.get("default")):
        parts.append(f"The server's default: {default}.")
    return "\n\n".join(parts)


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | int | float) else ""
