"""Refusals of an apply for which the server has no words, or misleading ones."""

import re
from typing import Any

from reconciler.errors import ApiError, Conflict
from reconciler.kube.http import Request, Response, causes_in, error_from
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object


def refuse_ignored_status(resource: ResourceType, manifest: Object, subresource: str) -> None:
    """A copy of the stored object carries its status along, but one that was built means it."""
    is_built = "resourceVersion" not in manifest["metadata"]
    if resource.has_status and not subresource and is_built and manifest.get("status"):
        raise ValueError(
            f"The server would ignore the status in this apply of {resource.name}. "
            "Call ctx.set_status, or leave it out."
        )


def refuse_second_controller(resource: ResourceType, current: Entry, response: Response) -> None:
    other = current.controller()
    if other and b"Only one reference can have Controller" in response.body:
        raise Conflict(
            409,
            "NotOwned",
            f"{resource.kind} {current.key} cannot be adopted while {other.get('kind')} "
            f"{other.get('name')} controls it. Remove that owner reference first",
        )


def refuse_field_in_the_way(
    manifest: Object, current: Entry, request: Request, response: Response
) -> None:
    """The server objects to a field that the handler never wrote, so its message would mislead."""
    if current.unreadable:
        return
    stored = current.decode()
    for cause in causes_in(response):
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
