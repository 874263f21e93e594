"""Letting an apply drop a field that another version does not show as a field of its own.

The server asks for the object in that version with and without the dropped fields. It takes out of
the first answer what the second lacks, and has the rest converted back. But if a key of a map has
become an item of a list there, the second answer lacks nothing, and the key would come back.

So in the other version, each field that differs and that an applier owns has an empty annotation,
and one more annotation lists them all. A listed one that is missing on the way back was dropped.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from reconciler.objects.marks import KEPT
from reconciler.objects.values import Object
from reconciler.typed.versions.trees import (
    ABSENT,
    HEAD,
    Location,
    digest,
    schema_of_field,
    value_at,
)

MOST_FIELDS = 500  # Their annotations then take a sixth of the room that an object has.


@dataclass(frozen=True)
class Presence:
    """Of the fields of one version, as seen in another."""

    api_version: str
    schema: Object
    other_schema: Object

    def annotations(self, obj: Object, managers: list[Object]) -> dict[str, str]:
        """Those that this object has in the other version."""
        fields = dict(self._owned(obj, managers))
        if not 0 < len(fields) <= MOST_FIELDS:
            return {}
        present = {self._name(field): "" for field, location in fields.items() if location}
        return {self._name(""): " ".join(fields)} | present

    def take_out(self, annotations: dict[str, str]) -> set[str]:
        """Remove them in place, and return the digests of the fields that were dropped."""
        listed = annotations.pop(self._name(""), "").split()
        return {field for field in listed if annotations.pop(self._name(field), None) is None}

    def located(self, dropped: set[str], obj: Object, managers: list[Object]) -> list[Location]:
        """In an order in which to remove one does not move the next."""
        found = {at for field, at in self._owned(obj, managers) if at and field in dropped}
        return sorted(found, reverse=True)

    def _name(self, field: str) -> str:
        group, _, version = self.api_version.partition("/")
        return f"{group}/{field or digest(version)}.{KEPT}"

    def _owned(self, obj: Object, managers: list[Object]) -> Iterator[tuple[str, Location]]:
        """Each field's digest, and where it is. The location of an absent one is empty."""
        for entry in managers:
            if (entry.get("operation"), entry.get("apiVersion")) == ("Apply", self.api_version):
                owned = entry.get("fieldsV1") or {}
                tree = {part: it for part, it in owned.items() if part[2:] not in HEAD}
                for path, location in _walk(tree, obj, self.schema, self.other_schema):
                    if len(path) > 1 or not tree[path[0]]:  # All of a spec is never dropped unseen.
                        is_absent = ABSENT in location
                        yield digest([self.api_version, *path]), () if is_absent else location


def _walk(
    tree: Object, value: Any, schema: Object, other: Object
) -> Iterator[tuple[tuple[str, ...], Location]]:
    """The paths in a tree of `fieldsV1`, but for those that have the same schema in both."""
    for part, inner in tree.items():
        if part.startswith("f:"):
            schemas = schema_of_field(schema, part[2:]), schema_of_field(other, part[2:])
            step, found = part[2:], value_at(value, (part[2:],))
        elif part.startswith(("k:", "v:")):
            schemas = schema.get("items", {}), {}
            step, found = _item(part, value)
        else:
            continue
        if schemas[0] != schemas[1]:
            step = ABSENT if found is ABSENT else step
            yield (part,), (step,)
            for path, location in _walk(inner, found, *schemas):
                yield (part, *path), (step, *location)


def _item(part: str, items: Any) -> tuple[Any, Any]:
    key = msgspec.json.decode(part[2:])
    for at, item in enumerate(items if isinstance(items, list) else ()):
        if item == key or (part[0] == "k" and key.items() <= item.items()):
            return at, item
    return ABSENT, ABSENT
