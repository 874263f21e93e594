"""Controller references: who may own what, and what may be taken over."""

import copy
import re
from typing import Any, TypeVar, cast

from reconciler.errors import ApiError, Conflict, NotFound
from reconciler.objects.entry import Entry
from reconciler.objects.marks import OWNER, OWNER_CLUSTER, OWNER_MEMBER, OWNER_UID, with_annotations
from reconciler.objects.paths import path
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations.members import roll_of
from reconciler.run.operations.owned_kinds import is_kind, owned_here
from reconciler.run.operations.reading import fetch_by_listing, fetch_live, key_for
from reconciler.run.session import Session
from reconciler.typed.conversion import spelling_in

E = TypeVar("E", bound=Object | list[Any])

_REMOTE = "isRemote"  # Such a reference is never sent. See `as_stored`.
_OWNERS = path("metadata.ownerReferences[]")
_ONE_REFERENCE = re.compile(r"/metadata/ownerReferences/(\d+|-)")


def is_own_object(session: Session, resource: ResourceType, key: str) -> Steps[bool]:
    if session.own is None or key != session.key:
        return False
    return (yield from session.resolve_own()).id == resource.id


def set_owner(
    session: Session, resource: ResourceType, namespace: str, metadata: Object
) -> Steps[None]:
    """Make the handler's object the controller in this metadata."""
    assert session.own is not None
    owner = yield from session.resolve_own()
    owner_namespace, owner_name = split_key(session.key)
    is_near = not owner.namespaced or namespace == owner_namespace
    if is_remote := resource.cluster != owner.cluster or not is_near:
        yield from _check_may_be_remote(session, owner, resource, namespace)
    if session.own_is_gone:
        raise ValueError(
            f"{owner.kind} {session.key} is deleted, so a {resource.kind} that it owned would be "
            "collected at once. Pass owned=False."
        )
    ours = {
        "apiVersion": owner.api_version,
        "kind": owner.kind,
        "name": owner_name,
        "uid": session.own.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }
    if is_remote:
        ours[_REMOTE] = True
    given = metadata.get("ownerReferences")
    others = _other_owners(resource, given, session.own.uid) if given else ()
    metadata["ownerReferences"] = [*others, ours]


def _check_may_be_remote(
    session: Session, owner: ResourceType, resource: ResourceType, namespace: str
) -> Steps[None]:
    is_elsewhere, host = resource.cluster != owner.cluster, session.host
    if session.note_place:
        if session.controller not in host.controllers:  # A unit test has called the handler itself.
            return
        for one in owned_here(session):
            if one.is_remote and (yield from is_kind(session, one.kind, resource)):
                return
    option = "clusters=..." if is_elsewhere else "anywhere=True"
    if is_elsewhere and owner.cluster:
        option = "clusters=..., anywhere=True" if resource.cluster else "namespace=OWN_NAMESPACE"
    cure = f"Put Watch({resource.name!r}, {option}) in the owns= of @app.reconcile, or pass"
    place = f"in namespace {namespace}" if namespace else "that is cluster-scoped"
    raise ValueError(
        f"{owner.kind} {session.queue_key} cannot own a {resource.kind} "
        f"{'in another cluster' if is_elsewhere else place}, since no owner reference reaches "
        f"there. {cure} owned=False."
    )


def as_stored(
    session: Session, resource: ResourceType, key: str, manifest: Object
) -> Steps[Object]:
    """A remote child gets labels in place of its reference, or a collector would delete it.

    Its place is recorded first, so that no crash can leave a child that nobody would look for.
    """
    metadata = manifest["metadata"]
    *others, ours = metadata.get("ownerReferences") or [None]
    if not (session.note_place and isinstance(ours, dict) and ours.get(_REMOTE)):
        return manifest
    yield from session.note_place(session, resource, split_key(key)[0])
    labels = (metadata.get("labels") or {}) | {OWNER_UID: ours["uid"]}
    marks = {OWNER: f"{ours['apiVersion']} {ours['kind']} {session.key}"}
    if resource.cluster != session.own_cluster:
        labels[OWNER_CLUSTER] = (yield from roll_of(session)).home
        marks |= {OWNER_MEMBER: session.own_cluster} if session.own_cluster else {}
        others = []  # They name objects of the owner's cluster.
    metadata = {name: it for name, it in metadata.items() if name != "ownerReferences"}
    metadata |= {"labels": labels} | ({"ownerReferences": others} if others else {})
    return with_annotations(manifest | {"metadata": metadata}, marks)


def _other_owners(resource: ResourceType, references: list[Any], own_uid: str) -> list[Object]:
    if not all(isinstance(reference, dict) for reference in references):
        raise ValueError(f"metadata.ownerReferences of this {resource.kind} must hold dicts.")
    others = [reference for reference in references if reference.get("uid") != own_uid]
    if any(reference.get("controller") for reference in others):
        raise ValueError(
            f"metadata.ownerReferences of this {resource.kind} already names a controller, and "
            "Kubernetes allows only one. Remove it, or pass owned=False."
        )
    return others


def is_controller(session: Session, current: Entry) -> bool:
    assert session.own is not None
    return (current.controller() or {}).get("uid") == session.own.uid


def check_takeover(
    session: Session, resource: ResourceType, current: Entry, adopt: bool
) -> Steps[None]:
    """Raises Conflict unless the handler may write this object, which it does not control."""
    controller = current.controller()
    if adopt and not controller:
        return
    if (yield from is_own_deleted(session)):
        cure = (
            f"{session.key} is being deleted, so it takes nothing over. To write what its "
            "deletion has orphaned, pass owned=False"
        )
    elif (
        adopt
        and controller
        and (_is_remote(session, resource, current) or "namespace" in controller)
    ):
        # The server could not tell whether that owner still wants it.
        cure = "It cannot be adopted until that owner has let it go. If that is gone, delete it"
    elif adopt:
        return
    elif controller:
        cure = "Choose another name, or delete it"
    else:
        cure = "Choose another name, delete it, or pass adopt=True to take it over"
    raise not_owned(session, resource, current, cure)


def _is_remote(session: Session, resource: ResourceType, child: Entry) -> bool:
    namespace = split_key(session.key)[0]
    return resource.cluster != session.own_cluster or namespace not in ("", split_key(child.key)[0])


def not_owned(session: Session, resource: ResourceType, current: Entry, cure: str) -> Conflict:
    if controller := current.controller():
        state = f"is controlled by another object, {controller['kind']} {controller['name']}"
        state += f" of cluster {controller['member']}" if controller.get("member") else ""
    else:
        state = f"already exists and does not belong to {session.key}"
    return Conflict(409, "NotOwned", f"{resource.kind} {current.key} {state}. {cure}")


def without_deleted_owners(
    session: Session, resource: ResourceType, current: Entry | None, edits: E
) -> Steps[E]:
    """A manifest or a patch, less the owners that it would add though they are being deleted.

    The garbage collector would delete the object, which orphaning may just have released. The
    owners are read live and after `current`, so whatever released it is seen. The write must
    then name the version of `current`.
    """
    if current is None:
        return edits
    present = [reference.get("uid") for reference in current.values(_OWNERS)]
    namespace = split_key(current.key)[0]
    deleted = []
    for reference in references_in(edits):
        match reference:
            case {"apiVersion": str(), "kind": str(kind), "name": str(name), "uid": str(uid)}:
                if uid not in present and (yield from _is_deleted(session, reference, namespace)):
                    deleted.append(reference)
                    message = "%s %s is written without its owner %s %s, which is being deleted."
                    session.log.info(message, resource.kind, current.key, kind, name)
    return _without(edits, deleted) if deleted else edits


def references_in(edits: Object | list[Any]) -> list[Any]:
    """The owner references that a manifest, a merge patch or a JSON patch writes."""
    if isinstance(edits, dict):
        return _references_at("", edits)
    steps = (step for step in edits if _sets_a_value(step))
    return [one for step in steps for one in _references_at(step["path"], step["value"])]


def _without(edits: E, unwanted: list[Object]) -> E:
    copied: Any = copy.deepcopy(edits)
    whole = {"op": "add", "path": "", "value": copied}
    steps: list[Any] = [whole] if isinstance(copied, dict) else copied
    for step in [step for step in steps if _sets_a_value(step)]:
        if _ONE_REFERENCE.fullmatch(step["path"]) and step["value"] in unwanted:
            steps.remove(step)
        else:
            references = _references_at(step["path"], step["value"])
            references[:] = [one for one in references if one not in unwanted]
    return cast(E, copied)


def _sets_a_value(step: Any) -> bool:
    match step:
        case {"op": "add" | "replace", "path": str(), "value": _}:
            return True
    return False


def _references_at(pointer: str, value: Any) -> list[Any]:
    """Those in a value that is written at this JSON pointer."""
    match pointer, value:
        case "", {"metadata": {"ownerReferences": list(references)}}:
            return references
        case "/metadata", {"ownerReferences": list(references)}:
            return references
        case "/metadata/ownerReferences", list(references):
            return references
    return [value] if _ONE_REFERENCE.fullmatch(pointer) else []


def _is_deleted(session: Session, reference: Object, namespace: str) -> Steps[bool]:
    if session.own and reference["uid"] == session.own.uid:
        return (yield from is_own_deleted(session))
    try:
        resource = yield from session.resolve(spelling_in(reference))
        key = key_for(session, resource, reference["name"], namespace)
        owner = yield from fetch_live(session, resource, key)
    except (ValueError, NotFound):
        return False  # The reference is malformed, which is for the server to say.
    except ApiError as error:
        if error.status == 403:  # Naming an owner needs no permission to read it.
            return False
        raise
    if owner is None:
        return session.host.has_every_object
    return owner.uid != reference["uid"] or owner.deleting


def is_own_deleted(session: Session) -> Steps[bool]:
    own = session.own
    assert own is not None
    if own.deleting or session.own_is_gone:
        return True
    resource = yield from session.resolve_own()
    try:
        latest = yield from fetch_live(session, resource, own.key)
    except ApiError as error:
        if error.status != 403:
            raise
        latest = yield from fetch_by_listing(session, resource, own.key)  # Its watch needs list.
    return latest is None or latest.uid != own.uid or latest.deleting
