"""Controller references: who may own what, and what may be taken over."""

from reconciler.api.session import Session, Steps
from reconciler.api.values import Object
from reconciler.errors import Conflict
from reconciler.kube.objects import Entry
from reconciler.kube.paths import controller_of
from reconciler.kube.resource import ResourceType, split_key


def is_own_object(session: Session, resource: ResourceType, key: str) -> Steps[bool]:
    if session.own is None or key != session.key:
        return False
    return (yield from session.resolve_own()).name == resource.name


def set_owner(
    session: Session, resource: ResourceType, namespace: str, metadata: Object
) -> Steps[None]:
    """Make the handler's object the controller in this metadata."""
    assert session.own is not None
    owner = yield from session.resolve_own()
    owner_namespace, owner_name = split_key(session.key)
    whose = f"{owner.kind} {session.key}"
    if owner.namespaced and namespace != owner_namespace:
        place = f"in namespace {namespace}" if namespace else "that is cluster-scoped"
        raise ValueError(
            f"{whose} cannot own a {resource.kind} {place}: Kubernetes keeps ownership within "
            "one namespace. Pass owned=False, and delete it in finalize=."
        )
    if session.own_is_gone:
        raise ValueError(
            f"{whose} is deleted, so a {resource.kind} that it owned would be collected at once. "
            "Pass owned=False."
        )
    references = metadata.get("ownerReferences", ())
    if not all(isinstance(reference, dict) for reference in references):
        raise ValueError(f"metadata.ownerReferences of this {resource.kind} must hold dicts.")
    others = [reference for reference in references if reference.get("uid") != session.own.uid]
    if any(reference.get("controller") for reference in others):
        raise ValueError(
            f"metadata.ownerReferences of this {resource.kind} already names a controller, and "
            "Kubernetes allows only one. Remove it, or pass owned=False."
        )
    # No blockOwnerDeletion: some clusters demand a further permission for it.
    ours = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner_name}
    metadata["ownerReferences"] = [*others, {**ours, "uid": session.own.uid, "controller": True}]


def refusal(session: Session, resource: ResourceType, current: Entry) -> Conflict | None:
    """Why this existing object is not the handler's to write as its own, if so."""
    assert session.own is not None
    controller = controller_of(current.raw)
    if controller and controller.get("uid") == session.own.uid:
        return None
    if controller:
        state = f"is controlled by another object, {controller['kind']} {controller['name']}"
    else:
        state = f"already exists and does not belong to {session.key}"
    return Conflict(
        409,
        "NotOwned",
        f"{resource.kind} {current.key} {state}. "
        "Choose another name, delete it, or pass adopt=True to take it over",
    )
