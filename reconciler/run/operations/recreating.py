"""`apply(recreate=)`: deleting a child and making it again, when it cannot be changed."""

import re
from typing import Literal

from msgspec.json import encode

from reconciler.errors import ApiError, Waiting
from reconciler.kube.http import Response
from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object, shown
from reconciler.run.effects import Call, Steps
from reconciler.run.operations import deleting, writing
from reconciler.run.operations.reading import fetch_live
from reconciler.run.operations.waking import track_manifest
from reconciler.run.session import Session

Recreate = bool | Literal["Orphan"]

POLL_SECONDS = 1  # For a run that no change of the child could wake.

# To delete one of these destroys data that no manifest can bring back.
_PRECIOUS = {
    *("persistentvolumeclaims", "persistentvolumes", "namespaces"),
    "customresourcedefinitions.apiextensions.k8s.io",
}
# Each kind has its own words for it, and the author of a CRD may choose any.
_IMMUTABLE = re.compile(
    rb"immutable|(may not|cannot|can't|must not) (be )?(change|updat|modif)"
    rb"|updates to [^:]{1,300} (are|is) forbidden|updates may not",
    re.IGNORECASE,
)
_CLAIMS_WHEN_DELETED = path("spec.persistentVolumeClaimRetentionPolicy.whenDeleted")


def check_option(recreate: object, resource: ResourceType, is_child: bool) -> None:
    if recreate is not True and recreate != "Orphan":
        raise ValueError(f"recreate= takes True or 'Orphan', not {shown(recreate)}.")
    if resource.name in _PRECIOUS:
        raise ValueError(
            f"recreate= never deletes a {resource.kind}, since what it holds would be lost. "
            "Drop recreate=, and give the new one another name."
        )
    if not is_child:
        raise ValueError(
            "recreate= deletes only a child of the handler's object, and this apply makes none. "
            "Drop recreate=, owned=False or subresource=."
        )


def could_help(resource: ResourceType, response: Response) -> bool:
    is_immutable = response.status == 422 and _IMMUTABLE.search(response.body)
    return bool(is_immutable) and resource.name not in _PRECIOUS


def with_advice(error: ApiError) -> ApiError:
    cure = (
        "To have it deleted and made again, pass recreate=True to ctx.apply, or "
        "recreate='Orphan' to keep its dependents"
    )
    return ApiError(error.status, error.reason, f"{error.message.rstrip('.')}. {cure}")


def make_room(
    session: Session, resource: ResourceType, current: Entry, wanted: Object, recreate: Recreate
) -> Steps[Entry | None]:
    """Delete the child. Returns what then has its name, and raises Waiting if that is the child."""
    if not current.deleting:
        if recreate is True and current.values(_CLAIMS_WHEN_DELETED) == ["Delete"]:
            raise ValueError(
                f"To delete {resource.kind} {current.key} would delete its claims, by its "
                "persistentVolumeClaimRetentionPolicy. Pass recreate='Orphan'."
            )
        yield from _check_would_be_accepted(session, resource, current.key, wanted)
        conditions = {"uid": current.uid, "resourceVersion": writing.version_text(current)}
        # In the foreground, so that the old Pods never run beside the new ones.
        policy: deleting.Propagation = "Foreground" if recreate is True else "Orphan"
        call = deleting.delete_call(resource, current.key, conditions, policy)
        response = yield from session.send(call)
        if response.status != 409:
            deleting.report_deletion(session, call, response, current.identity_only())
            session.log.info("%s %s is deleted, to be made again.", resource.kind, current.key)
    latest = yield from fetch_live(session, resource, current.key)
    if latest and latest.deleting:
        message = f"{resource.kind} {current.key} is being deleted, to be made again."
        if not session.can_track():
            raise Waiting(message, after=POLL_SECONDS)
        track_manifest(session, latest.decode(), "any")
        raise Waiting(message)
    return latest


def _check_would_be_accepted(
    session: Session, resource: ResourceType, key: str, wanted: Object
) -> Steps[None]:
    """The server finds the name taken only once it has validated and admitted a new object."""
    stamps = ("resourceVersion", "uid")
    metadata = {name: it for name, it in wanted["metadata"].items() if name not in stamps}
    query, body = writing.write_query(session) | {"dryRun": "All"}, wanted | {"metadata": metadata}
    call = Call.of("create", resource, key, query=query, body=encode(body), repeatable=True)
    response: Response = yield from session.effects.perform(call)
    if not (response.ok or b'"reason":"AlreadyExists"' in response.body):
        try:
            response.raise_for_status(call.request)
        except ApiError as error:
            message = (
                f"{resource.kind} {key} stays, since its successor is refused: {error.message}"
            )
            raise ApiError(error.status, error.reason, message) from None
