"""`create`, and what all writes share.

A write names the version that it expects wherever it can. Only then does the answer prove that
the new version is this write's alone: a write that changes nothing is answered with whatever
someone else wrote last, and taking that for our own echo would lose their change.
"""

import re
from hashlib import blake2b
from typing import Any, TypeVar

from msgspec.json import encode

from reconciler.errors import ApiError, Conflict, NotFound, Unreadable
from reconciler.kube.http import Response
from reconciler.kube.wire_forms import for_writing
from reconciler.objects.entry import Entry
from reconciler.objects.marks import hide_marks, with_annotations
from reconciler.objects.paths import canonical, path
from reconciler.objects.resource import ResourceType, object_key, split_key
from reconciler.objects.values import Object
from reconciler.run.effects import Call, Steps
from reconciler.run.operations import children
from reconciler.run.operations.additions import has_additions
from reconciler.run.operations.fighting import note_making
from reconciler.run.operations.ownership import as_stored, set_owner
from reconciler.run.operations.reading import fetch_live, key_for
from reconciler.run.session import Session, parser_for
from reconciler.typed.conversion import like, spelling_in, to_manifest

M = TypeVar("M")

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
        manifest = yield from as_stored(session, resource, key, manifest)
    place = key if is_named else object_key(namespace, "")
    call = Call.of("create", resource, place, query=write_query(session), body=encode(manifest))
    if not is_named:
        session.wanted.unnamed.append(None)
    try:
        response = yield from session.send(call)
        response.raise_for_status(call.request)
        entry = entry_in(session, resource, response)
        session.want(resource, entry.key)
    finally:
        if not is_named:
            session.wanted.unnamed.pop()
    if entry.uid:  # Reviews and the like are answered, but never stored.
        session.wrote(resource, entry, 0)
        if is_named:
            note_making(session, call, hash(session.own and session.own.uid))
    return like(obj, entry)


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


def is_outdated(response: Response) -> bool:
    return response.status == 409 and b"FieldManagerConflict" not in response.body


def is_replaced(response: Response) -> bool:
    return response.status in (409, 422) and bool(_OTHER_UID.search(response.body))


def raise_if_refused(call: Call, response: Response) -> None:
    if is_replaced(response):
        raise _replaced_error(call.resource, call.key)
    response.raise_for_status(call.request)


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
    entry = entry_in(session, resource, response)
    if subresource not in (None, "", "status") and _KIND.values(response.body) != [resource.kind]:
        session.report_unknown_write(resource)
        return None
    entry.applied = applied
    own = session.own
    if asked and not subresource and own and (own.uid, own.version) == (entry.uid, base):
        base = None if has_additions(own, entry, asked) else base
    # The answer to the write that removes the last finalizer still shows the object.
    session.wrote(resource, entry, base, gone=entry.deleting and is_gone(resource, entry))
    return entry


def entry_in(session: Session, resource: ResourceType, response: Response) -> Entry:
    try:
        return parser_for(resource).object(response.body)
    except Unreadable:
        session.report_unknown_write(resource)  # The write was made all the same.
        raise


def is_gone(resource: ResourceType, entry: Entry) -> bool:
    """Whether nothing holds back an object whose deletion was asked for."""
    if not entry.deleting:
        return True
    if resource.name == "namespaces" and entry.values(_NAMESPACE_FINALIZERS):
        return False
    return not (entry.finalizers() or any(entry.values(_GRACE_PERIOD)))
