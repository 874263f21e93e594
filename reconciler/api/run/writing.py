"""`create`, `patch` and `delete`, and what `apply` shares with them.

A write names the version that it expects wherever it can. Only then does the answer prove that
the new version is this write's alone: a write that changes nothing is answered with whatever
someone else wrote last, and taking that for our own echo would lose their change.
"""

import re
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, Literal, TypeVar, get_args

from msgspec.json import encode

from reconciler.api.run import children
from reconciler.api.run.additions import has_additions
from reconciler.api.run.ownership import references_in, set_owner, without_deleted_owners
from reconciler.api.run.reading import fetch_live, key_for
from reconciler.api.run.session import Session, Steps, parser_for
from reconciler.api.run.status_patch import is_same
from reconciler.api.run.wire_forms import for_patching, for_writing
from reconciler.errors import ApiError, Conflict, NotFound, Unreadable
from reconciler.kube.http import Request, Response
from reconciler.kube.patches import JSON_PATCH, MERGE_PATCH
from reconciler.objects.conditions import status_of
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.marks import hide_marks, with_annotations
from reconciler.objects.paths import canonical, path
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.values import Object, check_text, shown
from reconciler.typed.conversion import like, spelling_in, to_builtins, to_manifest
from reconciler.typed.spelling import check_keys

M = TypeVar("M")
Propagation = Literal["Background", "Foreground", "Orphan"]

ATTEMPTS = 8  # How often we read and write again when someone else's write gets in between.

# The server words it differently for each kind of write, and for some kinds.
_OTHER_UID = re.compile(rb'UID in (the )?precondition|"field":"metadata\.uid"')
_KIND = path("kind")
_GRACE_PERIOD = path("metadata.deletionGracePeriodSeconds")
_NAMESPACE_FINALIZERS = path("spec.finalizers[]")
_RESOURCE_VERSION = path("metadata.resourceVersion")


def create(session: Session, obj: M, owned: bool) -> Steps[M]:
    manifest = for_writing(hide_marks(to_manifest(obj)))
    metadata = manifest["metadata"]
    # A review needs no name at all, so whether one is missing is for the server to say.
    fallback_name = metadata.get("generateName") or "object"
    resource, key = yield from locate(session, obj, manifest, fallback_name)
    namespace, is_named = split_key(key)[0], bool(metadata.get("name"))
    if is_named:
        session.want(resource, key)
    if owned and session.own:
        yield from set_owner(session, resource, namespace, metadata)
    if children.is_child(session, manifest):
        children.check_may_be_made(session, resource)
        yield from children.add_owned_labels(session, resource, metadata)
        manifest = with_annotations(manifest, children.maker_mark(session, None))
    request = Request("POST", resource.path(namespace), write_query(session), encode(manifest))
    if not is_named:
        session.unnamed_writes.append(None)
    try:
        response = yield from session.send(resource, request)
        response.raise_for_status(request)
        entry = _entry_in(session, resource, response)
        session.want(resource, entry.key)
    finally:
        if not is_named:
            session.unnamed_writes.pop()
    if entry.uid:  # Reviews and the like are answered, but never stored.
        session.wrote(resource, entry, 0)
    return like(obj, entry)


def patch(
    session: Session, obj: M, changes: object, subresource: str | None, if_unchanged: bool
) -> Steps[M]:
    manifest = to_manifest(obj)
    resource, key = yield from locate(session, obj, manifest)
    session.want(resource, key)
    edits = to_builtins(changes)
    if not isinstance(edits, dict | list):
        raise ValueError("changes is a dict for a merge patch, or a list for a JSON patch.")
    edited = edits.get("metadata", {}) if isinstance(edits, dict) else {}
    if not isinstance(edited, dict):
        raise ValueError(f"metadata in a merge patch must be a dict, not {type(edited).__name__}.")
    subresource = check_text("subresource=", subresource or "")
    check_keys(type(obj), edits)
    edits = for_patching(resource.group, resource.kind, edits)
    status = _status_set_by(edits)
    if resource.has_status:
        _refuse_ignored_part(resource, manifest, edits, subresource)
    uid, version = manifest["metadata"].get("uid"), manifest["metadata"].get("resourceVersion")
    if pinned := edited.get("resourceVersion"):
        version, if_unchanged = check_text("metadata.resourceVersion", pinned), True
    if if_unchanged and not version:
        raise ValueError("if_unchanged needs an object with a resourceVersion. Read it first.")
    if not if_unchanged and session.versions.get(uid, 0) > version_number(version or "0") >= 0:
        version = str(session.versions[uid])

    # A custom resource's subresources ignore the UID in a merge patch, but never the version.
    needs_version = bool(uid and subresource and isinstance(edits, dict))
    if not if_unchanged and (own := (yield from _daemons_own(session, resource, key, uid))):
        # Without a version its echo would not be known as ours, and would restart the daemon.
        uid, version, needs_version = own.uid, version_text(own), True
    names_owners = not subresource and references_in(edits)
    for attempts_left in reversed(range(ATTEMPTS)):
        if needs_version and not version:
            version = version_text((yield from _same_object(session, resource, key, uid)))
        sent = edits
        if names_owners and (current := (yield from fetch_if_allowed(session, resource, key))):
            sent = yield from without_deleted_owners(session, resource, current, edits)
            version = version if if_unchanged else version_text(current)
        url = resource.path(*split_key(key), subresource)
        request = _patch_request(session, url, sent, uid, version)
        response = yield from session.send(resource, request)
        if not (is_outdated(response) and version and attempts_left) or if_unchanged:
            break
        version = None
    if response.status == 422 and uid and isinstance(edits, list):
        yield from _same_object(session, resource, key, uid)  # Was it our test of the UID?
    raise_if_refused(resource, key, request, response)
    base = version_number(version) if version else None
    entry = report_result(session, resource, response, base, subresource, asked=sent)
    if status and entry and session.own and entry.uid == session.own.uid:
        stored = status_of(entry)
        session.status_patched |= {name: stored.get(name) for name in status}
        if session.ready:
            session.ready.take_observed({name: stored.get(name) for name in status}, {})
    return like(obj, entry or response.body)


def delete(session: Session, obj: object, propagation: Propagation) -> Steps[None]:
    if propagation not in get_args(Propagation):
        raise ValueError(
            f"propagation= takes 'Background', 'Foreground' or 'Orphan', not {shown(propagation)}."
        )
    manifest = to_manifest(obj)
    resource, key = yield from locate(session, obj, manifest)
    uid, version = manifest["metadata"].get("uid"), manifest["metadata"].get("resourceVersion")
    request = delete_request(resource, key, {"uid": uid} if uid else {}, propagation)
    response = yield from session.send(resource, request)
    last = Entry(key, uid, version_number(version), 0, True, b"") if uid and version else None
    report_deletion(session, resource, request, response, last)


def delete_request(
    resource: ResourceType, key: str, conditions: dict[str, str], propagation: Propagation
) -> Request:
    # Without a policy, the server would orphan the Pods of a Job.
    options: Object = {"propagationPolicy": propagation}
    body = encode(options | ({"preconditions": conditions} if conditions else {}))
    return Request("DELETE", resource.path(*split_key(key)), body=body, repeatable=bool(conditions))


def report_deletion(
    session: Session,
    resource: ResourceType,
    request: Request,
    response: Response,
    last: Entry | None,
) -> None:
    """`last` is the state that the caller held, if that is known."""
    if response.status != 404 and not _is_replaced(response):
        response.raise_for_status(request)
        entry = _entry_in(session, resource, response)  # Without a UID if it is a Status.
        if entry.uid:
            session.wrote(resource, entry, None, gone=_is_gone(resource, entry))
            return
    if last:
        session.wrote(resource, last, None, gone=True)
    else:
        session.report_unknown_write(resource)


def update(
    session: Session,
    resource: ResourceType,
    entry: Entry,
    decide: Callable[[Entry], Object | None],
    subresource: str | None = None,
    applied: Callable[[], tuple[int, ...]] = tuple,
    *,
    is_strict: bool = True,
) -> Steps[Entry | None]:
    """Merge-patch an object by a decision on its current state. None if the object is gone.

    `applied` gives the digests to remember on the result, once the last decision is made.
    """
    for attempts_left in reversed(range(ATTEMPTS)):
        changes = decide(entry)
        if changes is None:
            return entry
        url = resource.path(*split_key(entry.key), subresource or "")
        request = _patch_request(session, url, changes, None, version_text(entry), is_strict)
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
    return report_result(
        session, resource, response, entry.version, subresource, applied(), changes
    )


def digest_of(*parts: object) -> int:
    """Stands for a write in `Entry.applied`."""
    return int.from_bytes(blake2b(canonical(parts), digest_size=7).digest())


def fetch_if_allowed(session: Session, resource: ResourceType, key: str) -> Steps[Entry | None]:
    """A read that a write can do without. None also if RBAC allows only the write."""
    try:
        return (yield from fetch_live(session, resource, key))
    except ApiError as error:
        if error.status == 403:
            return None
        raise


def version_text(entry: Entry) -> str:
    return str(entry.version if entry.version >= 0 else entry.values(_RESOURCE_VERSION)[0])


def locate(
    session: Session, obj: object, manifest: Object, fallback_name: str | None = None
) -> Steps[tuple[ResourceType, str]]:
    session.check_writable()
    session.host.learn_kind(type(obj))
    resource = yield from session.resolve(spelling_in(manifest))
    metadata = manifest["metadata"]
    name = metadata.get("name") or fallback_name
    key = key_for(session, resource, name, metadata.get("namespace"))
    if resource.namespaced:
        metadata["namespace"] = split_key(key)[0]
    return resource, key


def write_query(session: Session, is_strict: bool = True) -> dict[str, str]:
    """Unless it is strict, the server drops a field that it does not know."""
    query = {"fieldManager": session.host.operator_name}
    return query | {"fieldValidation": "Strict"} if is_strict else query


def _refuse_ignored_part(
    resource: ResourceType, manifest: Object, edits: Object | list[Any], subresource: str
) -> None:
    """The server takes a status only through its subresource, and a spec only without."""
    if subresource not in ("", "status"):
        return
    part = "spec" if subresource else "status"
    if isinstance(edits, dict):
        # An edited copy of the whole object carries both parts.
        is_ignored = bool(edits.get(part)) and not is_same(edits[part], manifest.get(part))
    else:
        steps = (step for step in edits if isinstance(step, dict) and step.get("op") != "test")
        is_ignored = any(f"{step.get('path')}/".startswith(f"/{part}/") for step in steps)
    if is_ignored:
        cure = "without subresource=" if subresource else "with subresource='status'"
        raise ValueError(
            f"The server would ignore the {part} in this patch of {resource.name}. "
            f"Send it in a patch of its own, {cure}."
        )


def _status_set_by(edits: Object | list[Any]) -> list[str]:
    """The top-level fields of the status that a patch writes."""
    if isinstance(edits, dict):
        edits = [{"op": "add", "path": "/status", "value": edits.get("status")}]
    names: list[str] = []
    for step in edits:
        match step:
            case {"op": "test"}:
                pass
            case {"path": "/status", "value": dict(values)}:
                names += values
            case {"path": str(pointer)} if pointer.startswith("/status/"):
                names.append(pointer.split("/")[2])
    return names


def _daemons_own(
    session: Session, resource: ResourceType, key: str, uid: str | None
) -> Steps[Entry | None]:
    own = session.own
    if not (session.lasts and own and own.key == key and uid in (None, own.uid)):
        return None
    return own if (yield from session.resolve_own()).name == resource.name else None


def _same_object(session: Session, resource: ResourceType, key: str, uid: str) -> Steps[Entry]:
    entry = yield from fetch_live(session, resource, key)
    if error := identity_error(resource, key, entry, uid):
        raise error
    assert entry is not None
    return entry


def _patch_request(
    session: Session,
    url: str,
    edits: Object | list[Any],
    uid: str | None,
    version: str | None,
    is_strict: bool = True,
) -> Request:
    query = write_query(session, is_strict)
    if isinstance(edits, dict):
        guards = {"uid": uid, "resourceVersion": version}
        metadata = (edits.get("metadata") or {}) | {name: it for name, it in guards.items() if it}
        body = encode({**edits, "metadata": metadata})
        return Request("PATCH", url, query, body, MERGE_PATCH, repeatable=True)
    test = [{"op": "test", "path": "/metadata/uid", "value": uid}] if uid else []
    pin = [{"op": "add", "path": "/metadata/resourceVersion", "value": version}] if version else []
    return Request("PATCH", url, query, encode(test + edits + pin), JSON_PATCH)


def is_outdated(response: Response) -> bool:
    return response.status == 409 and b"FieldManagerConflict" not in response.body


def _is_replaced(response: Response) -> bool:
    return response.status in (409, 422) and bool(_OTHER_UID.search(response.body))


def raise_if_refused(
    resource: ResourceType, key: str, request: Request, response: Response
) -> None:
    if _is_replaced(response):
        raise _replaced_error(resource, key)
    response.raise_for_status(request)


def identity_error(
    resource: ResourceType, key: str, current: Entry | None, uid: str | None
) -> ApiError | None:
    """If a write is for the object with this UID, and that object is no longer there."""
    if uid is None or (current and current.uid == uid):
        return None
    if current:
        return _replaced_error(resource, key)
    return NotFound(404, "NotFound", f"{resource.kind} {key} no longer exists")


def _replaced_error(resource: ResourceType, key: str) -> Conflict:
    message = f"{resource.kind} {key} was deleted and created again since it was read"
    return Conflict(409, "Replaced", message)


def report_result(
    session: Session,
    resource: ResourceType,
    response: Response,
    base: int | None,
    subresource: str | None,
    applied: tuple[int, ...] = (),
    asked: Object | list[Any] | None = None,
) -> Entry | None:
    """Report a successful write. None if the answer is of another kind, as a Scale is.

    `asked` is the manifest or the patch that was sent.
    """
    entry = _entry_in(session, resource, response)
    if subresource not in (None, "", "status") and _KIND.values(response.body) != [resource.kind]:
        session.report_unknown_write(resource)
        return None
    entry.applied = applied
    own = session.own
    if asked and not subresource and own and (own.uid, own.version) == (entry.uid, base):
        base = None if has_additions(own, entry, asked) else base
    # The answer to the write that removes the last finalizer still shows the object.
    session.wrote(resource, entry, base, gone=entry.deleting and _is_gone(resource, entry))
    return entry


def _entry_in(session: Session, resource: ResourceType, response: Response) -> Entry:
    try:
        return parser_for(resource).object(response.body)
    except Unreadable:
        session.report_unknown_write(resource)  # The write was made all the same.
        raise


def _is_gone(resource: ResourceType, entry: Entry) -> bool:
    """Whether nothing holds back an object whose deletion was asked for."""
    if not entry.deleting:
        return True
    if resource.name == "namespaces" and entry.values(_NAMESPACE_FINALIZERS):
        return False
    return not (entry.finalizers() or any(entry.values(_GRACE_PERIOD)))
