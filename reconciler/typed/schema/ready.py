"""What `ready=` needs of a CRD's schema."""

import copy
import json

from reconciler.objects.conditions import NEVER_OBSERVED, OBSERVED
from reconciler.objects.values import Object
from reconciler.typed.schema.place import RULES, also
from reconciler.typed.stand_in_status import RUNTIME_FIELDS

# CEL takes a field of one of these names only between double underscores.
_RESERVED = (
    *("true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function"),
    *("if", "import", "let", "loop", "package", "namespace", "return", "var", "void", "while"),
)


def for_ready(schema: Object, *, observes: bool) -> Object:
    """A schema that admits a status of conditions alone, as a first run that fails leaves it.

    With `observes`, a new object also shows that no run has seen it. Helm and Flux would
    otherwise take it for done.
    """
    schema = copy.deepcopy(schema)
    status = schema["properties"].get("status")
    if status is None or "additionalProperties" in status:
        return schema
    fields = status.setdefault("properties", {})
    theirs = {name: field for name, field in fields.items() if name not in RUNTIME_FIELDS}
    required = status.pop("required", None)
    if required and (written := [name for name in theirs if "default" not in theirs[name]]):
        nothing_else = {"not": {"anyOf": [{"required": [name]} for name in written]}}
        status |= also(status, {"anyOf": [{"required": required}, nothing_else]})
    for field in theirs.values():
        if "oldSelf" in str(field):  # A default would be the value that may never change.
            field.pop("default", None)
    if observes:
        described = "The generation of the spec that the conditions are about."
        field = fields.setdefault(OBSERVED, {"description": described, "format": "int64"})
        if field.setdefault("type", "integer") == "integer":
            field.pop("minimum", None)
            status["default"] = {OBSERVED: NEVER_OBSERVED}
    # The author's rules are about a status that the handler has written.
    for rules, suffix in ((status.get(RULES, ()), ""), (schema.get(RULES, ()), ".status")):
        for rule in rules:
            subjects = ["self"] if rule.get("optionalOldSelf") else ["self", "oldSelf"]
            named = (subject + suffix for subject in subjects if subject + suffix in rule["rule"])
            guards = [f"({_is_stand_in(one, theirs, 'default' in status)}) || " for one in named]
            rule["rule"] = f"{''.join(guards)}({rule['rule']}\n)" if guards else rule["rule"]
    return schema


def _is_stand_in(status: str, fields: Object, has_default: bool) -> str:
    """In CEL: whether this status holds nothing of the handler's."""
    tests = []
    for name, field in fields.items():
        if name.isalnum():
            here = f"{status}.{f'__{name}__' if name in _RESERVED else name}"
            if "default" not in field:
                tests.append(f"!has({here})")
            elif type(field["default"]) in (str, int, bool) and "format" not in field:
                tests.append(f"(!has({here}) || dyn({here}) == {json.dumps(field['default'])})")
    if not tests:
        unseen = f"has({status}.{OBSERVED}) && {status}.{OBSERVED} == {NEVER_OBSERVED}"
        tests = [unseen if has_default else "false"]
    return " && ".join([f"has({status})"] * ("." in status) + tests)
