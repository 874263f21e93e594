"""`ready=` for a run whose process has died, and so cannot say it itself."""

import asyncio

import msgspec

from reconciler.core.instructions import StartRun
from reconciler.errors import ApiError, NotFound
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.conditions import (
    Verdict,
    carried_past,
    with_conditions,
)
from reconciler.kube.http import Request
from reconciler.kube.patches import MERGE_PATCH
from reconciler.objects.conditions import status_of
from reconciler.objects.entry import Parser
from reconciler.objects.paths import path
from reconciler.objects.resource import is_built_in, split_key
from reconciler.wire import Wrote
from reconciler.wire.work import Reconcile

PATIENCE = 5  # The run holds its slot meanwhile.
ATTEMPTS = 3


async def mark_unready(
    client: AsyncClient, operator: str, run: StartRun, reason: str, message: str
) -> Wrote | None:
    """The report of its write, if one was needed. Raises ApiError if it could not be made."""
    try:
        async with asyncio.timeout(PATIENCE):
            return await _write(client, operator, run, reason, message)
    except TimeoutError:
        raise ApiError(0, "NoAnswer", f"The server did not answer in {PATIENCE} s") from None
    except NotFound:
        return None


async def _write(
    client: AsyncClient, operator: str, run: StartRun, reason: str, message: str
) -> Wrote | None:
    work = run.message.work
    assert run.ready and isinstance(work, Reconcile)
    (type_, resource), given, all_types = run.ready, work.entry, work.ready_types
    parser, place = Parser(resource), split_key(given.key)
    condition = {"type": type_, "status": "False", "reason": reason, "message": message}
    for _ in range(ATTEMPTS):
        request = Request("GET", resource.path(*place))
        response = await client.send(request)
        response.raise_for_status(request)
        current = parser.object(response.body)
        if current.uid != given.uid or current.unreadable:
            return None
        stored, generation = status_of(current), given.generation
        verdict = Verdict(type_, all_types, generation) if all_types else None
        wanted = with_conditions(
            stored,
            stored,
            {type_: condition},
            verdict,
            generation,
            built_in=is_built_in(resource.group),
        )
        if wanted["conditions"] == stored.get("conditions"):
            return None
        if not resource.has_status and current.generation:
            wanted = carried_past(wanted, current.generation, with_observed=bool(all_types))
        status = {name: it for name, it in wanted.items() if it != stored.get(name)}
        [version] = current.values(path("metadata.resourceVersion"))
        changes = {"metadata": {"resourceVersion": version}, "status": status}
        url = resource.path(*place, "status" if resource.has_status else "")
        body = msgspec.json.encode(changes)
        request = Request("PATCH", url, {"fieldManager": operator}, body, MERGE_PATCH)
        response = await client.send(request)
        if response.status != 409:
            break
    response.raise_for_status(request)
    return Wrote(run.message.id, resource, parser.object(response.body), current.version)
