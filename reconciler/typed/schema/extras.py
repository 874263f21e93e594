"""What `Meta(extra_json_schema=...)` adds to a schema."""

from reconciler.objects.values import Object
from reconciler.typed.conversion import to_builtins
from reconciler.typed.schema.place import KEEP_UNKNOWN, RULES, Place, also

# The keywords that a CRD may have, by the type of their values.
_KEYWORDS: dict[type | tuple[type, ...], str] = {
    object: "default example",
    str: "description format pattern title type x-kubernetes-list-type x-kubernetes-map-type",
    int: "maxItems maxLength maxProperties minItems minLength minProperties",
    (int, float): "maximum minimum multipleOf",
    bool: f"""exclusiveMaximum exclusiveMinimum nullable uniqueItems {KEEP_UNKNOWN}
        x-kubernetes-embedded-resource x-kubernetes-int-or-string""",
    list: f"allOf anyOf enum oneOf required {RULES} x-kubernetes-list-map-keys",
    dict: "externalDocs items not properties",
    (bool, dict): "additionalProperties",
}
_TYPES = {name: type_ for type_, names in _KEYWORDS.items() for name in names.split()}
_FREE_TO_REPLACE = ("description", "example", "title", "format", "x-kubernetes-list-map-keys")


def with_extras(schema: Object, extras: Object, place: Place) -> Object:
    """An added rule makes the server stricter than the class, as its author means it to."""
    extras = dict(extras)
    if examples := extras.pop("examples", None):
        extras["example"] = examples[0]
    for name, value in to_builtins(extras).items():
        if value is None:  # The server takes it for absent.
            schema.pop(name, None)
            continue
        if _is_forbidden(name, value, schema):
            cure = "Remove it from extra_json_schema"
            if name == "uniqueItems":
                cure = "Use x-kubernetes-list-type: set"
            place.warn(f"the server allows no such {name}, so it is left out", cure)
            continue
        ours = schema.get(name)
        if name in ("allOf", "required", RULES) and ours:
            value = [*ours, *(one for one in value if one not in ours)]
        elif name in ("pattern", "not") and ours:
            schema = also(schema, {name: ours})
        elif name == "x-kubernetes-list-type" and value != "map":
            schema.pop("x-kubernetes-list-map-keys", None)
        elif name == "nullable" and value and not ours and "type" in schema:
            place.warn("extra_json_schema makes it nullable", "Write `| None` in its place")
        elif ours not in (None, value) and name not in _FREE_TO_REPLACE:
            cause = f"extra_json_schema replaces the {name} that comes from its type"
            place.warn(cause, "Put the rule in allOf, or change the type")
        schema = schema | {name: value}
    return schema


def _is_forbidden(name: str, value: object, schema: Object) -> bool:
    if name not in _TYPES or not isinstance(value, _TYPES[name]):
        return True
    if name == "additionalProperties":
        return bool(schema.get("properties")) and value is not True
    return (name, value) in (("uniqueItems", True), (KEEP_UNKNOWN, False))
