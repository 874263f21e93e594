"""The schema of an object's own `metadata`, of which a CRD may constrain only the names."""

from dataclasses import replace
from typing import Any

import msgspec
from msgspec import inspect as types

from reconciler.objects.values import Object
from reconciler.typed.schema.classes import schema_of
from reconciler.typed.schema.place import KEEP_UNKNOWN, RULES, Place
from reconciler.typed.schema.rules import with_rules_as_meta
from reconciler.typed.structs import UNKNOWN, ObjectMeta

_NAMES = ("name", "generateName")
_ALWAYS_THERE = ("name", "uid", "resourceVersion", "generation", "creationTimestamp")
_NO_CONSTRAINT = ("description", "example", "title", "nullable", "default")
_IN_THE_HANDLER = "Remove that, and check it in the handler"


def metadata_schema(type_: types.Type, place: Place, *, namespaced: bool) -> Object:
    """Never raises: the server knows what metadata looks like, so any type will do here."""
    if isinstance(type_, types.Metadata):
        if (type_.extra_json_schema or {}).keys() - {*_NO_CONSTRAINT, "examples"}:
            place.warn("a CRD cannot add rules to the metadata as a whole", _IN_THE_HANDLER)
        return metadata_schema(type_.type, place, namespaced=namespaced)
    if isinstance(type_, types.UnionType):
        member = next(one for one in type_.types if not isinstance(one, types.NoneType))
        return metadata_schema(member, place, namespaced=namespaced)
    if not isinstance(type_, types.StructType):
        if not _admits(_quietly(type_, place), {"type": "object", KEEP_UNKNOWN: True}):
            place.warn("the server decides what metadata holds", "Use ObjectMeta")
        return {"type": "object"}
    if type_.cls is ObjectMeta:
        return {"type": "object"}
    usual = {
        field.encode_name: _quietly(types.type_info(field.type), place)
        for field in msgspec.structs.fields(ObjectMeta)
    }
    if type_.forbid_unknown_fields and usual.keys() - {one.encode_name for one in type_.fields}:
        place.warn("the server adds fields that the class forbids", "Derive it from ObjectMeta")
    properties = {}
    annotations = {one.name: one.type for one in msgspec.structs.fields(type_.cls)}
    for field in type_.fields:
        field_type = types.type_info(with_rules_as_meta(annotations[field.name]))
        wire, here = field.encode_name, place.field_of(type_.cls, field.name)
        if field.name == UNKNOWN or wire in ("managedFields", "selfLink"):
            continue
        if wire not in usual:
            here.warn(f"the server drops {wire} from metadata", "Use an annotation, or the spec")
            continue
        is_always_there = wire in _ALWAYS_THERE or (namespaced and wire == "namespace")
        if field.required and not is_always_there:
            here.warn("a CRD cannot require it", "Give it a default")
        schema = _quietly(field_type, here)
        if _admits(schema, usual[wire]):
            continue
        if wire in _NAMES and schema.get("type") == "string":
            properties[wire] = schema_of(field_type, here)
            properties[wire].pop("nullable", None)
        else:
            here.warn(
                "of metadata, a CRD can constrain only name and generateName", _IN_THE_HANDLER
            )
    return {"type": "object"} | ({"properties": properties} if properties else {})


def _quietly(type_: types.Type, place: Place) -> Object:
    """The type's schema, for comparing only. One that is not exact equals no other."""
    trial = replace(place, warnings=[], has_rules=False)
    try:
        schema = schema_of(type_, trial)
    except ValueError:
        return {RULES: []}
    return schema | ({RULES: []} if trial.warnings else {})


def _admits(schema: Any, usual: Any) -> bool:
    """Whether a field with this schema reads all that one with the usual schema does."""
    if not (isinstance(schema, dict) and isinstance(usual, dict)):
        return bool(schema == usual)
    for keyword, value in schema.items():
        if keyword == "properties":
            known = usual.get(keyword, {})
            fits = all(_admits(one, known.get(name, one)) for name, one in value.items())
        elif keyword == "required":
            fits = set(value) <= set(usual.get(keyword, ()))
        else:
            fits = keyword in (KEEP_UNKNOWN, *_NO_CONSTRAINT) or _admits(value, usual.get(keyword))
        if not fits:
            return False
    return True
