"""The schema by which Helm checks a chart's values."""

from collections.abc import Iterable

from reconciler.objects.values import Object

_NAMESPACE = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"


def values_schema(own_values: Iterable[str], earlier: Object, *, has_lease: bool) -> Object:
    """A name that is not known is refused, since a mistyped one would change nothing.

    What the user has added to the `earlier` schema stays.
    """
    named = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}
    # That one would take the Lease from several replicas.
    name = {"type": "string", "not": {"const": "RECONCILER_LEADER_ELECT"}}
    variable = named | {"properties": {"name": name, "value": {"type": "string"}}}
    amounts = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
    count = {"type": "integer", "minimum": 1, "maximum": 256}
    properties = {
        "image": {"type": "string", "pattern": r"^\S*$"},
        "imagePullSecrets": _list_of(named),
        # Without a Lease, two replicas would run one key at once.
        "replicas": {"type": ["integer", "null"], "minimum": 0}
        | ({} if has_lease else {"maximum": 1}),
        "workers": {"anyOf": [count, {"enum": ["auto", None]}]},
        "resources": {
            "type": "object",
            "properties": {"requests": amounts, "limits": amounts, "claims": _list_of(named)},
            "additionalProperties": False,
        },
        "env": _list_of(variable),
        "namespaces": _list_of({"type": "string", "pattern": _NAMESPACE}),
        "nodeSelector": {"type": "object", "additionalProperties": {"type": "string"}},
        "tolerations": _list_of({"type": "object"}),
        "affinity": {"type": "object"},
        "topologySpreadConstraints": _list_of({"type": "object"}),
        "crds": {"type": "boolean"},
    }
    # A parent chart passes the first two.
    others: Object = {name: {} for name in ("global", "enabled", *own_values)} | (
        earlier.get("properties") or {}
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "additionalProperties": False,
        **earlier,
        "type": "object",
        "properties": properties | others | properties,
        "required": sorted({"crds", *(earlier.get("required") or ())}),
    }


def _list_of(item: Object) -> Object:
    return {"type": "array", "items": item}
