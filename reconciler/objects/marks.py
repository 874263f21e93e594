"""The annotations that the runtime keeps on objects, such as which controller made a child.

They are a stored format, so their names and values can never change. Handlers never see them. So
a handler that copies or compares annotations works as if they were not there.
"""

from typing import Any

from reconciler.objects.values import Object

# Each name follows the operator's own, as in `websites/made-by-controller`.
MADE_BY = "/made-by-controller"  # The controller that may prune this child.
APPLIED_BY = "/applied-by-controller"  # The controller, a space, and the key that applied it last.
KEPT = "kept-by-conversion"  # This one follows a CRD's group. See `typed/versions/kept.py`.
PAUSED = "/paused"  # Users set this one, so it is no mark, and handlers do see it.

REMOTE_CHILDREN = "/remote-children"  # A finalizer, and an annotation that says where they are.

# A remote child has these in place of an owner reference. Other controllers copy labels or
# annotations to the objects that they make, so only an object with both counts.
OWNER_UID = "sharded-reconciler/owner-uid"
OWNER_CLUSTER = "sharded-reconciler/owner-cluster"  # The UID of kube-system at home.
OWNER = "sharded-reconciler/owner"  # The annotation: an apiVersion, a kind and a key, with spaces.
OWNER_MEMBER = "sharded-reconciler/owner-member"  # An annotation: the owner's member cluster.

_MARKS = (MADE_BY, APPLIED_BY, KEPT, REMOTE_CHILDREN, OWNER, OWNER_MEMBER)


def hide_marks(body: Object) -> Object:
    """Take the marks of every operator out of this object, in place."""
    metadata = body.get("metadata")
    if type(metadata) is dict and type(annotations := metadata.get("annotations")) is dict:
        for name in tuple(annotations):
            if name.endswith(_MARKS):
                del annotations[name]
        if not annotations:
            del metadata["annotations"]
    return body


def marks_in(body: Object) -> dict[str, str]:
    annotations = (body.get("metadata") or {}).get("annotations") or {}
    return {name: value for name, value in annotations.items() if name.endswith(_MARKS)}


def with_annotations(manifest: Object, marks: dict[str, str]) -> Object:
    metadata: dict[str, Any] = manifest["metadata"]
    given = metadata.get("annotations") or {}
    if not (marks and isinstance(given, dict)):  # What is no dict is for the server to refuse.
        return manifest
    return manifest | {"metadata": metadata | {"annotations": given | marks}}


def is_paused(name: str, annotations: dict[str, str]) -> bool:
    return str(annotations.get(name)).lower() == "true"
