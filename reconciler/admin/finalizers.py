"""Finding the objects that carry some finalizers, and taking those off."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from reconciler.admin.cluster import Server
from reconciler.admin.managers import managers_patch
from reconciler.declared import OperatorSpec
from reconciler.objects.resource import ResourceType, object_key, split_key
from reconciler.objects.values import Object
from reconciler.typed.versions.crd_versions import Versions

_METADATA = ("name", "namespace", "uid", "finalizers", "deletionTimestamp")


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
        ours, primary = [only] if only else controller.finalizers, controller.primary
        if ours and primary and (resource := server.stored_kind(primary.kind)):
            names[resource].update(ours)
    held = []
    for resource, finalizers in names.items():
        for namespace in namespaces if resource.namespaced else [""]:
            for obj in server.list(resource, namespace):
                metadata = {name: it for name, it in obj["metadata"].items() if name in _METADATA}
                if found := finalizers.intersection(metadata.get("finalizers") or ()):
                    held.append(Held(resource, metadata, frozenset(found)))
    return held


def release(server: Server, held: Held, manager: str, versions: Versions | None) -> None:
    """`versions` are given if the operator, which is not running, converts this kind."""

    def decide(obj: Object) -> Object | None:
        present = obj["metadata"].get("finalizers") or []
        if obj["metadata"]["uid"] != held.metadata["uid"] or held.finalizers.isdisjoint(present):
            return None
        rest = [name for name in present if name not in held.finalizers]
        is_known = versions and held.resource.version in versions.classes
        return {"finalizers": rest} | (
            managers_patch(versions, obj) if versions and is_known else {}
        )

    server.patch_metadata(
        held.resource.path(*split_key(held.key)), {"fieldManager": manager}, decide
    )
