"""`patch`, and the patches that the runtime makes of the handler's object."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.json import encode

from reconciler.kube.patches import JSON_PATCH, MERGE_PATCH
from reconciler.kube.wire_forms import for_patching
from reconciler.objects.conditions import status_of
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object, check_text
from reconciler.run.effects import Call, Steps
from reconciler.run.operations.fighting import send_watchfully
from reconciler.run.operations.ownership import references_in, without_deleted_owners
from reconciler.run.operations.reading import fetch_live
from reconciler.run.operations.status_patch import is_same
from reconciler.run.operations.writing import (
    ATTEMPTS,
    M,
    digest_of,
    fetch_if_allowed,
    identity_error,
    is_outdated,
    locate,
    raise_if_refused,
    report_result,
    version_text,
    write_query,
)
from reconciler.run.session import Session
from reconciler.typed.conversion import like, to_builtins, to_manifest
from reconciler.typed.spelling import check_keys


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
    if (
        not if_unchanged
        and session.writes.versions.get(uid, 0) > version_number(version or "0") >= 0
    ):
        version = str(session.writes.versions[uid])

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
        call = _patch_call(session, resource, key, subresource, sent, uid, version)
        response = yield from send_watchfully(session, call, digest_of(edits), version)
        if not (is_outdated(response) and version and attempts_left) or if_unchanged:
            break
        version = None
    if response.status == 422 and uid and isinstance(edits, list):
        yield from _same_object(session, resource, key, uid)  # Was it our test of the UID?
    raise_if_refused(call, response)
    base = version_number(version) if version else None
    entry = report_result(session, resource, response, base, subresource, asked=sent)
    if status and entry:
        _note_patched_status(session, entry, status)
    return like(obj, entry or response.body)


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
        place, version = (resource, entry.key, subresource or ""), version_text(entry)
        call = _patch_call(session, *place, changes, None, version, is_strict)
        response = yield from session.send(call)
        if response.status not in (404, 409):
            break
        latest = yield from fetch_live(session, resource, entry.key)
        if latest is None or latest.uid != entry.uid:
            session.wrote(resource, entry, None, gone=True)
            return None
        if response.status == 404 or not attempts_left:
            break
        entry = latest
    response.raise_for_status(call.request)
    return report_result(
        session, resource, response, entry.version, subresource, applied(), changes
    )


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


def _note_patched_status(session: Session, entry: Entry, names: list[str]) -> None:
    if session.own and entry.uid == session.own.uid:
        stored = status_of(entry)
        session.status.patched |= {name: stored.get(name) for name in names}
        if session.status.ready:
            session.status.ready.take_observed({name: stored.get(name) for name in names}, {})


def _daemons_own(
    session: Session, resource: ResourceType, key: str, uid: str | None
) -> Steps[Entry | None]:
    own = session.own_to_pin()
    if not (own and own.key == key and uid in (None, own.uid)):
        return None
    return own if (yield from session.resolve_own()).id == resource.id else None


def _same_object(session: Session, resource: ResourceType, key: str, uid: str) -> Steps[Entry]:
    entry = yield from fetch_live(session, resource, key)
    if error := identity_error(resource, key, entry, uid):
        raise error
    assert entry is not None
    return entry


def _patch_call(
    session: Session,
    resource: ResourceType,
    key: str,
    subresource: str,
    edits: Object | list[Any],
    uid: str | None,
    version: str | None,
    is_strict: bool = True,
) -> Call:
    call = partial(
        Call.of, "patch", resource, key, subresource, query=write_query(session, is_strict)
    )
    if isinstance(edits, dict):
        guards = {"uid": uid, "resourceVersion": version}
        metadata = (edits.get("metadata") or {}) | {name: it for name, it in guards.items() if it}
        body = encode({**edits, "metadata": metadata})
        return call(body=body, content_type=MERGE_PATCH, repeatable=True)
    test = [{"op": "test", "path": "/metadata/uid", "value": uid}] if uid else []
    pin = [{"op": "add", "path": "/metadata/resourceVersion", "value": version}] if version else []
    return call(body=encode(test + edits + pin), content_type=JSON_PATCH)
