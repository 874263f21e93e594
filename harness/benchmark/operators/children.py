"""What the typical operator wants, on every runtime. It imports only the standard library."""

import hashlib
from collections.abc import Mapping
from typing import Any

ROLES = ("web", "jobs", "cache")


def children_of(
    name: str, spec: Mapping[str, Any], login: Mapping[str, str], common: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Three ConfigMaps of 20 keys. A new revision changes only the first."""
    checksum = hashlib.sha256(login["password"].encode()).hexdigest()
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": f"{name}-{role}", "labels": {"app": name, "role": role}},
            "data": {
                **common,
                "IMAGE": spec["image"],
                "LOGIN_CHECKSUM": checksum,
                "REVISION": str(spec["revision"] if role == ROLES[0] else 0),
            },
        }
        for role in ROLES
    ]
