"""A CRD with all that makes classes hard to write, and an object that uses it."""

TEXT, OPEN = {"type": "string"}, {"x-kubernetes-preserve-unknown-fields": True}
WORDS = 'Say """so""" \\N{x} {{ .Values.y }} \x1b[0m \u202e\n\nand end with "'


def holding(**properties):
    return {"type": "object", "properties": properties}


NAMES = ["from", "list", "str", "field", "podIP", "podIp", "pod_ip", "pod-ip", "2nd", "_x", "größe"]
SPEC = holding(
    **dict.fromkeys([*NAMES, "self", 'a"b', "None"], TEXT),
    mode=TEXT | {"enum": ["A", "B"], "default": "A", "description": WORDS},
    port={"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]},
    weight={"type": "number"},
    since=TEXT | {"format": "date-time"},
    limit={"type": "integer", "nullable": True},
    anything=OPEN,
    tags={"type": "array", "items": TEXT | {"nullable": True}},
    routes={"type": "object", "additionalProperties": {"type": "array", "items": holding(to=TEXT)}},
    either=holding(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
    partly=holding(known=TEXT) | OPEN,
    inner=holding(spec=holding(a=TEXT)) | {"x-kubernetes-embedded-resource": True},
    aB=holding(c=holding(x=TEXT)),
    a=holding(bC=holding(y=TEXT)),
) | {"required": ["from", "mode"]}


def odd_crd(group="odd.example.com"):
    schema = {"openAPIV3Schema": holding(spec=SPEC, api_version=TEXT) | {"description": WORDS}}
    versions = [
        {"name": name, "served": name != "v0", "storage": name == "v2", "schema": schema}
        for name in ("v0", "v1beta1", "v2")
    ]
    names = {"kind": "Struct", "plural": "structs"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"structs.{group}"},
        "spec": {"group": group, "names": names, "scope": "Namespaced", "versions": versions},
    }


def odd_object(group="odd.example.com"):
    spec = {name: name for name in [*NAMES, "self", 'a"b', "None"]} | {
        "port": 80,
        "weight": 1,
        "since": "2030-01-02T03:04:05.123456789+00:00",
        "limit": None,
        "anything": [None, {"a": 1.5}],
        "tags": ["a", None],
        "routes": {"a.b/c": [{"to": "x"}, {}]},
        "either": {"b": ""},
        "partly": {"known": "a", "other": {"deep": None}},
        "inner": {"apiVersion": "v1", "kind": "X", "metadata": {"name": "x"}, "spec": {}},
        "aB": {"c": {"x": "1"}},
        "a": {"bC": {"y": "2"}},
    }
    head = {"apiVersion": f"{group}/v2", "kind": "Struct", "metadata": {"name": "a"}}
    return head | {"spec": spec, "api_version": "mine"}
