"""The custom resource that every workload uses, on the real API server."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from harness.crds import schemaless_crd
from reconciler.local.client import Client

T = TypeVar("T")

GROUP = "benchmark.example.com"
KIND = f"samples.{GROUP}"
CRD = schemaless_crd("Sample", GROUP)


def name_of(index: int) -> str:
    return f"sample-{index:06d}"


def create(kube: Client, index: int) -> dict[str, Any]:
    """At revision 1, with a status that says so."""
    kube.create(whole(index))
    return kube.patch_status(KIND, name_of(index), {"revision": 1})


def whole(index: int) -> dict[str, Any]:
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
    return {"apiVersion": f"{GROUP}/v1", "kind": "Sample", "metadata": metadata, "spec": spec}


def create_namespace(admin: Client, name: str, objects: Iterable[int]) -> Client:
    admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    kube = admin.in_namespace(name)
    in_parallel(lambda index: create(kube, index), objects)
    return kube


def bare(number: int, **spec: object) -> dict[str, Any]:
    """With only what a handler needs. Its row on the board is `number`, unless `spec` says."""
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": "Sample",
        "metadata": {"name": name_of(number)},
        "spec": {"index": number} | spec,
    }


def config_map(number: int, data: dict[str, str], **labels: str) -> dict[str, Any]:
    metadata = {"name": name_of(number), "labels": {"app": "storefront"} | labels}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def delete_all(kube: Client) -> None:
    kube.request("DELETE", f"/apis/{GROUP}/v1/namespaces/{kube.namespace}/samples")


def in_parallel(request: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(request, items))


def edit(kube: Client, index: int, revision: int) -> None:
    kube.patch(KIND, name_of(index), {"spec": {"revision": revision}})
