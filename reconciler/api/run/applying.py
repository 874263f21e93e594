"""`apply`: server-side apply that takes over nothing unasked, and is sent only when needed."""

import re
from typing import Any, TypeVar

import msgspec

from reconciler.api.run import ownership, writing
from reconciler.api.run.managed_fields import is_applied
from reconciler.api.run.reading import fetch_live, resolve_answer
from reconciler.api.run.session import Session, Steps
from reconciler.api.run.wire_forms import for_writing
from reconciler.api.run.writing import ATTEMPTS, version_text
from reconciler.errors import ApiError, Conflict
from reconciler.kube.apply_body import APPLY_PATCH, encode_apply
from reconciler.kube.http import ApiStatus, Request, Response, error_from
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.values import Object, check_text
from reconciler.typed.conversion import like, to_manifest
from reconciler.wire import Get, Unchanged

M = TypeVar("M")

# No object has this version. The server ignores it on creating and refuses it on updating.
_ONLY_IF_ABSENT = "1"
_SCALE = {"apiVersion": "autoscaling/v1", "kind": "Scale"}


def apply(
    session: Session,
    obj: M,
    owned: bool,
    adopt: bool,
    force: bool,
    field_manager: str | None,
    subresource: str | None,
) -> Steps[M]:
    session.begin_unnamed_write()
    manifest = to_manifest(obj)
    manifest["metadata"].pop("managedFields", None)
    resource, key = yield from writing.locate(session, obj, manifest)
    session.want(resource, key)
    subresource = check_text("subresource=", subresource or "")
    if subresource == "scale":
        manifest |= _SCALE  # The object's kind gives the URL, but that URL takes only a Scale.
    metadata = manifest["metadata"]
    is_own = yield from ownership.is_own_object(session, resource, key)
    owning = owned and session.own is not None and not is_own and not subresource
    if owning:
        yield from ownership.set_owner(session, resource, split_key(key)[0], metadata)
    if is_own and session.own:
        metadata["uid"] = session.own.uid  # Else an apply would bring it back from deletion.
    manager = check_text("field_manager=", field_manager or session.host.operator_name)
    query = {"fieldManager": manager} | ({"force": "true"} if force else {})
    url = resource.path(*split_key(key), subresource)
    digest = writing.digest_of(url, query, manifest)
    pinned = metadata.get("resourceVersion")
    names_owners = not subresource and metadata.get("ownerReferences")

    answer = yield from session.read(Get(resource, key))
    is_known = owning or not answer.live or "uid" in metadata
    current = (yield from resolve_answer(session, resource, key, answer)) if is_known else None
    # An apply that moved the object past the version that it names would now be refused.
    may_skip = current and (not pinned or pinned == version_text(current))
    if current and may_skip and digest in current.applied:
        return like(obj, current)
    manifest = for_writing(manifest)
    metadata = manifest["metadata"]
    if current and may_skip and is_applied(manifest, current, manager, subresource):
        session.host.report(Unchanged(session.run, resource, key, current.version, digest))
        return like(obj, current)
    is_fresh = bool(answer.live)
    is_other_version = pinned and not (current and version_text(current) == pinned)
    if names_owners and (not is_known or is_other_version):
        # Which owners it has must be known for the very version that is written.
        current = (yield from writing.fetch_if_allowed(session, resource, key)) or current
        is_known = is_known or current is not None
    for attempts_left in reversed(range(ATTEMPTS)):
        problem = writing.identity_error(resource, key, current, metadata.get("uid"))
        is_foreign = bool(current and owning and not ownership.is_controller(session, current))
        if (problem or (is_foreign and not adopt)) and not is_fresh:
            current, is_fresh = (yield from fetch_live(session, resource, key)), True
            continue
        if problem:
            raise problem
        if current and is_foreign:
            yield from ownership.check_takeover(session, resource, current, adopt)
        if is_known and not pinned:
            metadata["resourceVersion"] = version_text(current) if current else _ONLY_IF_ABSENT
        sent = yield from ownership.without_deleted_owners(session, resource, current, manifest)
        body = encode_apply(sent)
        request = Request("PATCH", url, query, body, APPLY_PATCH, repeatable=True)
        response = yield from session.send(resource, request)
        if not (writing.is_outdated(response) and is_known and attempts_left) or pinned:
            break
        current, is_fresh = (yield from fetch_live(session, resource, key)), True
    if response.status == 422:
        if not is_known:
            current = yield from writing.fetch_if_allowed(session, resource, key)
        if current:
            _refuse_second_controller(resource, current, response)
            _refuse_field_in_the_way(manifest, current, request, response)
    writing.raise_if_refused(resource, key, request, response)
    expected = metadata.get("resourceVersion")
    base = 0 if response.status == 201 else version_number(expected) if expected else None
    entry = writing.report_result(session, resource, response, base, subresource, (digest,))
    return like(obj, entry or response.body)


def _refuse_second_controller(resource: ResourceType, current: Entry, response: Response) -> None:
    other = current.controller()
    if other and b"Only one reference can have Controller" in response.body:
        raise Conflict(
            409,
            "NotOwned",
            f"{resource.kind} {current.key} cannot be adopted while {other.get('kind')} "
            f"{other.get('name')} controls it. Remove that owner reference first",
        )


def _refuse_field_in_the_way(
    manifest: Object, current: Entry, request: Request, response: Response
) -> None:
    """The server objects to a field that the handler never wrote, so its message would mislead."""
    try:
        details = msgspec.json.decode(response.body, type=ApiStatus).details
        stored = current.decode()
    except ValueError:
        return
    for cause in details.causes if details else ():
        is_unwanted = cause.reason in ("FieldValueForbidden", "FieldValueInvalid")
        if not is_unwanted or "immutable" in cause.message:
            continue
        if _has(stored, cause.field) and not _has(manifest, cause.field):
            error = error_from(request, response)
            cure = (
                "Patch it out: in one ctx.patch, set it to None and make the change that it blocks"
            )
            if cause.reason == "FieldValueInvalid":  # The server may only default it again.
                cure = f"Give it a value that fits. If there is none: {cure}"
            raise ApiError(
                error.status,
                error.reason,
                f"{error.message.rstrip('.')}. {cause.field} is not in this manifest: it was "
                "defaulted by the server or set by another write, and is in the way, since an "
                f"apply cannot remove it. {cure}",
            )


def _has(value: Any, field: str) -> bool:
    """`field` is spelled as in the server's errors: spec.containers[0].ports."""
    for step in re.findall(r"[^.\[\]]+", field):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif isinstance(value, dict) and step in value:
            value = value[step]
        else:
            return False
    return True
