"""The Website kind, and the objects that the demo creates."""

from typing import Any

GROUP = "demo.example.com"
KIND = f"websites.{GROUP}"
REGIONS = [f"{area}-{n}" for area in ("af", "ap", "eu", "sa", "us") for n in (1, 2, 3)]

_SPEC = {
    "type": "object",
    "required": ["image", "replicas", "regions"],
    "properties": {
        "image": {"type": "string"},
        "replicas": {"type": "integer"},
        "regions": {"type": "array", "items": {"type": "string"}},
    },
}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": KIND},
    "spec": {
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": "Website", "plural": "websites"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": _SPEC}}},
            }
        ],
    },
}


def website(name: str) -> dict[str, Any]:
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": "Website",
        "metadata": {"name": name},
        "spec": {"image": "nginx:1.27", "replicas": 1, "regions": REGIONS},
    }
