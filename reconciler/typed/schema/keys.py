"""Constraints on the keys of a dict, which only a CEL rule can check."""

import json

from msgspec import inspect as types

from reconciler.objects.values import Object
from reconciler.typed.schema.place import RULES, Place

# The server refuses a CRD if one rule could cost 10 million steps, or all of them 100 million.
_MAX_COST = 500_000
_TESTS = {
    "enum": "key in {}",
    "minLength": "size(key) >= {}",
    "maxLength": "size(key) <= {}",
    "pattern": "key.matches({})",
}


def key_rules(type_: types.DictType, key: Object, values: Object, place: Place) -> Object:
    """What to add to the dict's schema. `key` and `values` are the schemas of its parts."""
    if not key.keys() & {"format", *_TESTS}:
        return {}
    cause = "the server does not check its keys"
    if key.keys() & {"format", "not", "allOf"} or not _has_type(values):
        place.warn(cause, "Use plain str for the keys, or a list of structs")
        return {}
    literals = {name: json.dumps(key[name], ensure_ascii=False) for name in _TESTS if name in key}
    tests = [_TESTS[name].format(literal) for name, literal in literals.items()]
    rule = f"self.all(key, {' && '.join(tests)})"
    limits = (type_.max_length, len(key["enum"]) if "enum" in key else None)
    most = min((limit for limit in limits if limit is not None), default=None)
    copies = place.items(most).copies
    # The server counts a step for every four characters of a pattern, and a few for the loop.
    if copies is None or copies * (len(rule) // 4 + 15) > _MAX_COST:
        place.warn(cause, "Give it, and every list and dict around it, a small Meta(max_length=)")
        return {}
    return {"maxProperties": most, RULES: [{"rule": rule}]}


def _has_type(schema: Object) -> bool:
    """CEL cannot see a map or a list of Any."""
    if inner := schema.get("items") or schema.get("additionalProperties"):
        return isinstance(inner, dict) and _has_type(inner)
    return "type" in schema or "x-kubernetes-int-or-string" in schema
