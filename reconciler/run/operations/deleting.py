"""`delete`, and what `prune` shares with it."""

from typing import Literal, get_args

from msgspec.json import encode

from reconciler.kube.http import Response
from reconciler.objects.entry import Entry, version_number
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object, shown
from reconciler.run.effects import Call, Steps
from reconciler.run.operations.writing import (
    entry_in,
    is_gone,
    is_replaced,
    locate,
)
from reconciler.run.session import Session
from reconciler.typed.conversion import to_manifest

Propagation = Literal["Background", "Foreground", "Orphan"]


def delete(session: Session, obj: object, propagation: Propagation) -> Steps[None]:
    if propagation not in get_args(Propagation):
        raise ValueError(
            f"propagation= takes 'Background', 'Foreground' or 'Orphan', not {shown(propagation)}."
        )
    manifest = to_manifest(obj)
    resource, key = yield from locate(session, obj, manifest)
    uid, version = manifest["metadata"].get("uid"), manifest["metadata"].get("resourceVersion")
    call = delete_call(resource, key, {"uid": uid} if uid else {}, propagation)
    session.note_deletion()
    response = yield from session.send(call)
    last = Entry(key, uid, version_number(version), 0, True, b"") if uid and version else None
    report_deletion(session, call, response, last)


def delete_call(
    resource: ResourceType, key: str, conditions: dict[str, str], propagation: Propagation
) -> Call:
    # Without a policy, the server would orphan the Pods of a Job.
    options: Object = {"propagationPolicy": propagation}
    body = encode(options | ({"preconditions": conditions} if conditions else {}))
    return Call.of("delete", resource, key, body=body, repeatable=bool(conditions))


def report_deletion(session: Session, call: Call, response: Response, last: Entry | None) -> None:
    """`last` is the state that the caller held, if that is known."""
    resource = call.resource
    if response.status != 404 and not is_replaced(response):
        response.raise_for_status(call.request)
        entry = entry_in(session, resource, response)  # Without a UID if it is a Status.
        if entry.uid:
            session.wrote(resource, entry, None, gone=is_gone(resource, entry))
            return
    if last:
        session.wrote(resource, last, None, gone=True)
    else:
        session.report_unknown_write(resource)
