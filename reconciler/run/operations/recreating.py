"""`apply(recreate=)`: deleting a child and making it again, when it cannot be changed."""

import re
from typing import Literal, NoReturn

from msgspec.json import encode

from reconciler.errors import ApiError, Waiting
from reconciler.kube.http import Response, StatusCause, causes_in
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
    r"immutable|(may not|cannot|can't|must not) (be )?(change|updat|modif)"
    r"|updates to [^:]{1,300} (are|is) forbidden|updates may not",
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
    if response.status != 422 or resource.name in _PRECIOUS:
        return False
    return any(_IMMUTABLE.search(_without_value(cause)) for cause in causes_in(response))


def _without_value(cause: StatusCause) -> str:
    """A value that the server quotes may hold any words."""
    if cause.reason == "FieldValueForbidden":
        return cause.message.partition("\n")[0]
    return cause.message.rpartition(": ")[2]


def with_advice(error: ApiError) -> ApiError:
    cure = (
        "To have it deleted and made again, pass recreate='Orphan' to ctx.apply. Or pass "
        "recreate=True, which also deletes all that it owns"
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
        wait_until_gone(session, resource, latest)
    return latest


def wait_until_gone(session: Session, resource: ResourceType, child: Entry) -> NoReturn:
    message = f"{resource.kind} {child.key} is being deleted, to be made again."
    if not session.can_track():
        raise Waiting(message, after=POLL_SECONDS)
    track_manifest(session, child.decode(), "any")
    raise Waiting(message)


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
                f"{resource.kind} {key} stays, since its successor is refused: "
                f"{error.message.rstrip('.')}. If only the old one is in the way, as with its port "
                "or its share of a quota, delete that by hand"
            )
            raise ApiError(error.status, error.reason, message) from None
