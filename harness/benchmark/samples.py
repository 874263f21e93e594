"""The custom resource that every workload uses, on the real API server."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.crds import schemaless_crd
from reconciler.local.client import Client

GROUP = "benchmark.example.com"
KIND = f"samples.{GROUP}"
CRD = schemaless_crd("Sample", GROUP)


def name_of(index: int) -> str:
    return f"sample-{index:06d}"


def create(kube: Client, index: int) -> dict[str, Any]:
    """At revision 1, with a status that says so."""
    variables = [{"name": f"SETTING_{n}", "value": f"value-of-setting-{n}"} for n in range(12)]
    spec = {
        "index": index,
        "revision": 1,
        "replicas": 3,
        "image": "example.com/shop/storefront:1.24.3",
        "env": variables,
        "ports": [{"name": "http", "port": 8080}, {"name": "metrics", "port": 9090}],
        "resources": {"cpu": "500m", "memory": "256Mi"},
    }
    metadata = {"name": name_of(index), "labels": {"app": "storefront", "tier": "web"}}
    kube.create({"apiVersion": f"{GROUP}/v1", "kind": "Sample", "metadata": metadata, "spec": spec})
    return kube.patch_status(KIND, name_of(index), {"revision": 1})


def create_namespace(admin: Client, name: str, objects: Iterable[int]) -> Client:
    admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    kube = admin.in_namespace(name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: create(kube, index), objects))
    return kube


def edit(kube: Client, index: int, revision: int) -> None:
    kube.patch(KIND, name_of(index), {"spec": {"revision": revision}})
