"""Finding the objects that carry some finalizers, and taking those off."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from reconciler.admin.cluster import Server
from reconciler.declared import OperatorSpec
from reconciler.errors import Conflict, NotFound
from reconciler.kube.http import Request
from reconciler.kube.patches import MERGE_PATCH
from reconciler.objects.resource import ResourceType, object_key
from reconciler.objects.values import Object

ATTEMPTS = 8

_METADATA = ("name", "namespace", "uid", "resourceVersion", "finalizers", "deletionTimestamp")


class Held(NamedTuple):
    """An object that carries at least one of these finalizers."""

    resource: ResourceType
    metadata: Object
    finalizers: frozenset[str]

    @property
    def key(self) -> str:
        return object_key(self.metadata.get("namespace", ""), self.metadata["name"])


def find_held(
    server: Server, operator: OperatorSpec, only: str | None, namespaces: Sequence[str]
) -> list[Held]:
    """Whatever the controllers' selectors, since an object keeps its finalizer outside them."""
    names: dict[ResourceType, set[str]] = defaultdict(set)
    for controller in operator.controllers:
        finalizer = only or controller.finalizer
        primary = controller.primary
        if finalizer and primary and (resource := server.stored_kind(primary.kind)):
            names[resource].add(finalizer)
    held = []
    for resource, finalizers in names.items():
        for namespace in namespaces if resource.namespaced else [""]:
            for obj in server.list(resource, namespace):
                metadata = {name: it for name, it in obj["metadata"].items() if name in _METADATA}
                if found := finalizers.intersection(metadata.get("finalizers") or ()):
                    held.append(Held(resource, metadata, frozenset(found)))
    return held


def release(server: Server, held: Held, manager: str) -> None:
    """Each write names the version whose list it changes, so nobody else's finalizer is lost."""
    metadata = held.metadata
    url = held.resource.path(metadata.get("namespace", ""), metadata["name"])
    for attempts_left in reversed(range(ATTEMPTS)):
        present = metadata.get("finalizers") or []
        if metadata["uid"] != held.metadata["uid"] or held.finalizers.isdisjoint(present):
            return
        rest = [name for name in present if name not in held.finalizers]
        changes = {"resourceVersion": metadata["resourceVersion"], "finalizers": rest}
        body, query = msgspec.json.encode({"metadata": changes}), {"fieldManager": manager}
        try:
            try:
                server.send(Request("PATCH", url, query, body, MERGE_PATCH, repeatable=True))
                return
            except Conflict:
                if not attempts_left:
                    raise
                metadata = server.send(Request("GET", url))["metadata"]
        except NotFound:
            return
