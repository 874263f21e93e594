"""`apply`, `create`, `patch` and `delete`.

A write names the version that it expects wherever it can. Only then does the answer prove that
the new version is this write's alone: a write that changes nothing is answered with whatever
someone else wrote last, and taking that for our own echo would lose their change.
"""

import re
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec

from reconciler.api.conversion import like, to_builtins, to_manifest
from reconciler.api.ownership import is_own_object, refusal, set_owner
from reconciler.api.reading import fetch_live, key_for, resolve_answer
from reconciler.api.session import Session, Steps, parser_for
from reconciler.api.values import Object, check_text
from reconciler.errors import ApiError, Conflict, NotFound
from reconciler.kube.http import Request, Response
from reconciler.kube.objects import Entry, version_number
from reconciler.kube.paths import canonical, controller_of, finalizers_of, path
from reconciler.kube.resource import ResourceType, split_key
from reconciler.wire import Get

M = TypeVar("M")

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
ATTEMPTS = 8  # To read, decide and write before someone else does.

# No object has this version. The server ignores it on creating and refuses it on updating.
_ONLY_IF_ABSENT = "1"
# The server words it differently for each kind of write, and for some kinds.
_OTHER_UID = re.compile(rb'UID in (the )?precondition|"field":"metadata\.uid"')
_SCALE = {"apiVersion": "autoscaling/v1", "kind": "Scale"}
_GRACE_PERIOD = path("metadata.deletionGracePeriodSeconds")
_NAMESPACE_FINALIZERS = path("spec.finalizers[]")
_RESOURCE_VERSION = path("metadata.resourceVersion")

encode = msgspec.json.encode


def spelling_in(manifest: Object) -> str:
    group, _, version = manifest["apiVersion"].rpartition("/")
    return f"{manifest['kind']}.{version}.{group}"


def create(session: Session, obj: M, owned: bool) -> Steps[M]:
    manifest = to_manifest(obj)
    metadata = manifest["metadata"]
    # A review needs no name at all, so whether one is missing is for the server to say.
    resource, key = yield from _locate(
        session, obj, manifest, metadata.get("generateName") or "object"
    )
    namespace = split_key(key)[0]
    if owned and session.own:
        yield from set_owner(session, resource, namespace, metadata)
    query = {"fieldManager": session.host.operator_name}
    request = Request("POST", resource.path(namespace), query, encode(manifest))
    response = yield from session.send(resource, request)
    response.raise_for_status(request)
    entry = parser_for(resource).object(response.body)
    if entry.uid:  # Reviews and the like are answered, but never stored.
        session.wrote(resource, entry, 0)
    return like(obj, entry)


def apply(
    session: Session,
    obj: M,
    owned: bool,
    adopt: bool,
    force: bool,
    field_manager: str | None,
    subresource: str | None,
) -> Steps[M]:
    manifest = to_manifest(obj)
    metadata = manifest["metadata"]
    metadata.pop("managedFields", None)
    resource, key = yield from _locate(session, obj, manifest)
    subresource = check_text("subresource=", subresource or "")
    if subresource == "scale":
        manifest |= _SCALE  # The object's kind gives the URL, but that URL takes only a Scale.
    is_own = yield from is_own_object(session, resource, key)
    owning = owned and session.own is not None and not is_own and not subresource
    if owning:
        yield from set_owner(session, resource, split_key(key)[0], metadata)
    if is_own and session.own:
        metadata["uid"] = session.own.uid  # Else an apply would bring it back from deletion.
    query = {
        "fieldManager": check_text("field_manager=", field_manager or session.host.operator_name)
    }
    query |= {"force": "true"} if force else {}
    url = resource.path(*split_key(key), subresource)
    digest = blake2b(canonical([url, query, manifest]), digest_size=7).digest()
    fingerprint = int.from_bytes(digest)
    pinned = metadata.get("resourceVersion")

    answer = yield from session.ask(Get(resource, key))
    is_known = owning or not answer.live or "uid" in metadata
    current = (yield from resolve_answer(session, resource, key, answer)) if is_known else None
    # An apply that moved the object past the version that it names would now be refused.
    if current and fingerprint in current.applied and pinned in (None, "", version_text(current)):
        return like(obj, current)
    is_fresh = bool(answer.live)
    for attempts_left in reversed(range(ATTEMPTS)):
        if problem := _obstacle(session, resource, key, current, metadata, owning and not adopt):
            if is_fresh:
                raise problem
            current, is_fresh = (yield from fetch_live(session, resource, key)), True
            continue
        if is_known and not pinned:
            metadata["resourceVersion"] = version_text(current) if current else _ONLY_IF_ABSENT
        body = encode(manifest)
        request = Request(
            "PATCH", url, query, body, "application/apply-patch+yaml", repeatable=True
        )
        response = yield from session.send(resource, request)
        if not (_is_outdated(response) and is_known and attempts_left) or pinned:
            break
        current, is_fresh = (yield from fetch_live(session, resource, key)), True
    if owning and response.status == 422 and current and controller_of(current.raw):
        _refuse_second_controller(resource, current, response)
    _raise_for_status(resource, key, request, response)
    expected = metadata.get("resourceVersion")
    base = 0 if response.status == 201 else version_number(expected) if expected else None
    entry = _result(session, resource, response, base, subresource, (fingerprint,))
    return like(obj, entry or response.body)


def patch(
    session: Session, obj: M, changes: object, subresource: str | None, if_unchanged: bool
) -> Steps[M]:
    manifest, edits = to_manifest(obj), to_builtins(changes)
    if not isinstance(edits, dict | list):
        raise ValueError("changes is a dict for a merge patch, or a list for a JSON patch.")
    edited = edits.get("metadata", {}) if isinstance(edits, dict) else {}
    if not isinstance(edited, dict):
        raise ValueError(f"metadata in a merge patch must be a dict, not {type(edited).__name__}.")
    subresource = check_text("subresource=", subresource or "")
    resource, key = yield from _locate(session, obj, manifest)
    uid, version = manifest["metadata"].get("uid"), manifest["metadata"].get("resourceVersion")
    if pinned := edited.get("resourceVersion"):
        version, if_unchanged = check_text("metadata.resourceVersion", pinned), True
    if if_unchanged and not version:
        raise ValueError("if_unchanged needs an object with a resourceVersion. Read it first.")
    if not if_unchanged and session.versions.get(uid, 0) > version_number(version or "0") >= 0:
        version = str(session.versions[uid])

    # A custom resource's subresources ignore the UID in a merge patch, but never the version.
    needs_version = bool(uid and subresource and isinstance(edits, dict))
    for attempts_left in reversed(range(ATTEMPTS)):
        if needs_version and not version:
            version = version_text((yield from _same_object(session, resource, key, uid)))
        request = _patch_request(session, resource, key, subresource, edits, uid, version)
        response = yield from session.send(resource, request)
        if not (_is_outdated(response) and version and attempts_left) or if_unchanged:
            break
        version = None
    if response.status == 422 and uid and isinstance(edits, list):
        yield from _same_object(session, resource, key, uid)  # A failed test does not say which.
    _raise_for_status(resource, key, request, response)
    base = version_number(version) if version else None
    entry = _result(session, resource, response, base, subresource)
    return like(obj, entry or response.body)


def delete(session: Session, obj: object) -> Steps[None]:
    manifest = to_manifest(obj)
    resource, key = yield from _locate(session, obj, manifest)
    uid, version = manifest["metadata"].get("uid"), manifest["metadata"].get("resourceVersion")
    # Without a policy, the server would orphan the Pods of a Job.
    options = {"propagationPolicy": "Background"} | ({"preconditions": {"uid": uid}} if uid else {})
    url = resource.path(*split_key(key))
    request = Request("DELETE", url, body=encode(options), repeatable=bool(uid))
    response = yield from session.send(resource, request)
    if response.status != 404 and not _is_replaced(response):
        response.raise_for_status(request)
        entry = parser_for(resource).object(response.body)  # Without a UID if it is a Status.
        if entry.uid:
            session.wrote(resource, entry, None, gone=not _lingers(resource, entry))
            return
    if uid and version:
        session.wrote(
            resource, Entry(key, uid, version_number(version), 0, True, b""), None, gone=True
        )
    else:
        session.doubt(resource)


def update(
    session: Session,
    resource: ResourceType,
    entry: Entry,
    decide: Callable[[Entry], Object | None],
    subresource: str | None = None,
) -> Steps[Entry | None]:
    """Merge-patch an object by a decision on its current state. None if the object is gone."""
    for attempts_left in reversed(range(ATTEMPTS)):
        changes = decide(entry)
        if changes is None:
            return entry
        version = version_text(entry)
        request = _patch_request(session, resource, entry.key, subresource, changes, None, version)
        response = yield from session.send(resource, request)
        if response.status not in (404, 409):
            break
        latest = yield from fetch_live(session, resource, entry.key)
        if latest is None or latest.uid != entry.uid:
            session.wrote(resource, entry, None, gone=True)
            return None
        if response.status == 404 or not attempts_left:
            break
        entry = latest
    response.raise_for_status(request)
    return _result(session, resource, response, entry.version, subresource)


def version_text(entry: Entry) -> str:
    return str(entry.version if entry.version >= 0 else _RESOURCE_VERSION.values(entry.raw)[0])


def _locate(
    session: Session, obj: object, manifest: Object, fallback_name: str | None = None
) -> Steps[tuple[ResourceType, str]]:
    session.check_writable()
    session.host.meet(type(obj))
    resource = yield from session.resolve(spelling_in(manifest))
    metadata = manifest["metadata"]
    name = metadata.get("name") or fallback_name
    key = key_for(session, resource, name, metadata.get("namespace"))
    if resource.namespaced:
        metadata["namespace"] = split_key(key)[0]
    return resource, key


def _obstacle(
    session: Session,
    resource: ResourceType,
    key: str,
    current: Entry | None,
    metadata: Object,
    must_be_ours: bool,
) -> ApiError | None:
    if current is None:
        return _gone(resource, key) if "uid" in metadata else None
    if metadata.get("uid", current.uid) != current.uid:
        return _replaced(resource, key)
    return refusal(session, resource, current) if must_be_ours else None


def _refuse_second_controller(resource: ResourceType, current: Entry, response: Response) -> None:
    if b"Only one reference can have Controller" in response.body:
        other = controller_of(current.raw) or {}
        raise Conflict(
            409,
            "NotOwned",
            f"{resource.kind} {current.key} cannot be adopted while {other.get('kind')} "
            f"{other.get('name')} controls it. Remove that owner reference first",
        )


def _same_object(session: Session, resource: ResourceType, key: str, uid: str) -> Steps[Entry]:
    entry = yield from fetch_live(session, resource, key)
    if entry is None:
        raise _gone(resource, key)
    if entry.uid != uid:
        raise _replaced(resource, key)
    return entry


def _patch_request(
    session: Session,
    resource: ResourceType,
    key: str,
    subresource: str | None,
    edits: Object | list[Any],
    uid: str | None,
    version: str | None,
) -> Request:
    url = resource.path(*split_key(key), subresource or "")
    query = {"fieldManager": session.host.operator_name}
    if isinstance(edits, dict):
        guards = {"uid": uid, "resourceVersion": version}
        metadata = (edits.get("metadata") or {}) | {name: it for name, it in guards.items() if it}
        body = encode({**edits, "metadata": metadata})
        return Request("PATCH", url, query, body, MERGE_PATCH, repeatable=True)
    test = [{"op": "test", "path": "/metadata/uid", "value": uid}] if uid else []
    pin = [{"op": "add", "path": "/metadata/resourceVersion", "value": version}] if version else []
    return Request("PATCH", url, query, encode(test + edits + pin), JSON_PATCH)


def _is_outdated(response: Response) -> bool:
    return response.status == 409 and b"FieldManagerConflict" not in response.body


def _is_replaced(response: Response) -> bool:
    return response.status in (409, 422) and bool(_OTHER_UID.search(response.body))


def _raise_for_status(
    resource: ResourceType, key: str, request: Request, response: Response
) -> None:
    if _is_replaced(response):
        raise _replaced(resource, key)
    response.raise_for_status(request)


def _gone(resource: ResourceType, key: str) -> NotFound:
    return NotFound(404, "NotFound", f"{resource.kind} {key} no longer exists")


def _replaced(resource: ResourceType, key: str) -> Conflict:
    message = f"{resource.kind} {key} was deleted and created again since it was read"
    return Conflict(409, "Replaced", message)


def _result(
    session: Session,
    resource: ResourceType,
    response: Response,
    base: int | None,
    subresource: str | None,
    applied: tuple[int, ...] = (),
) -> Entry | None:
    """Report a successful write. None if the answer is of another kind, as a Scale is."""
    is_other_kind = subresource not in (None, "", "status") and (
        msgspec.json.decode(response.body).get("kind") != resource.kind
    )
    if is_other_kind:
        session.doubt(resource)
        return None
    entry = parser_for(resource).object(response.body)
    entry.applied = applied
    # The answer to the write that removes the last finalizer still shows the object.
    session.wrote(resource, entry, base, gone=entry.deleting and not _lingers(resource, entry))
    return entry


def _lingers(resource: ResourceType, entry: Entry) -> bool:
    """Whether an object whose deletion was asked for is still there."""
    if not entry.deleting:
        return False
    if resource.name == "namespaces" and _NAMESPACE_FINALIZERS.values(entry.raw):
        return True
    return bool(finalizers_of(entry.raw)) or any(_GRACE_PERIOD.values(entry.raw))
