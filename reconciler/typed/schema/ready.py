"""What `ready=` needs of a CRD's schema."""

import copy

from reconciler.objects.conditions import NEVER_OBSERVED, OBSERVED
from reconciler.objects.values import Object
from reconciler.typed.schema.place import RULES, also
from reconciler.typed.stand_in_status import RUNTIME_FIELDS


def for_ready(schema: Object, *, observes: bool) -> Object:
    """A schema that admits a status of conditions alone, as a first run that fails leaves it.

    With `observes`, a new object also shows that no run has seen it. Helm and Flux would
    otherwise take it for done.
    """
    schema = copy.deepcopy(schema)
    status = schema["properties"].get("status")
    if status is None or "additionalProperties" in status:
        return schema
    fields, stand_ins = status.setdefault("properties", {}), []
    if required := status.pop("required", None):
        theirs = [
            name
            for name, it in fields.items()
            if name not in RUNTIME_FIELDS and "default" not in it
        ]
        if theirs:
            nothing_else = {"not": {"anyOf": [{"required": [name]} for name in theirs]}}
            status |= also(status, {"anyOf": [{"required": required}, nothing_else]})
        stand_ins += [f"!has(STATUS.{name})" for name in required if name.isalnum()][:1]
    if observes:
        described = "The generation of the spec that the conditions are about."
        field = fields.setdefault(OBSERVED, {"description": described, "format": "int64"})
        if field.setdefault("type", "integer") == "integer":
            field.pop("minimum", None)
            status["default"] = {OBSERVED: NEVER_OBSERVED}
            stand_ins.append(f"(has(STATUS.{OBSERVED}) && STATUS.{OBSERVED} == {NEVER_OBSERVED})")
    if stand_ins:  # The author's rules are about a status that the handler has written.
        is_stand_in = " || ".join(stand_ins)
        for rule in status.get(RULES, ()):
            rule["rule"] = f"{is_stand_in.replace('STATUS', 'self')} || ({rule['rule']}\n)"
        for rule in schema.get(RULES, ()):
            if "self.status" in rule["rule"]:
                guard = f"has(self.status) && ({is_stand_in.replace('STATUS', 'self.status')})"
                rule["rule"] = f"({guard}) || ({rule['rule']}\n)"
    return schema
