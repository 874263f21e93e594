"""`ready=` for a run whose process has died, and so cannot say it itself."""

import asyncio

import msgspec

from reconciler.core.instructions import StartRun
from reconciler.errors import ApiError, NotFound
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.conditions import conditions_in, merged_conditions
from reconciler.kube.http import Request
from reconciler.kube.patches import MERGE_PATCH
from reconciler.objects.entry import Parser
from reconciler.objects.paths import path
from reconciler.objects.resource import is_built_in, split_key
from reconciler.wire import Wrote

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
    assert run.ready and run.message.entry
    (type_, resource), given = run.ready, run.message.entry
    parser, place = Parser(resource), split_key(given.key)
    condition = {"type": type_, "status": "False", "reason": reason, "message": message}
    for _ in range(ATTEMPTS):
        request = Request("GET", resource.path(*place))
        response = await client.send(request)
        response.raise_for_status(request)
        current = parser.object(response.body)
        if current.uid != given.uid or current.unreadable:
            return None
        stored = next((one for one in current.values(path("status")) if type(one) is dict), {})
        built_in, generation = is_built_in(resource.group), given.generation
        merged = merged_conditions(stored, stored, {type_: condition}, generation, built_in)
        if merged == conditions_in(stored):
            return None
        if not resource.has_status and current.generation == generation > 0:
            # Without the subresource, this very write makes the next generation.
            merged = merged_conditions(stored, stored, {type_: condition}, generation + 1, built_in)
        [version] = current.values(path("metadata.resourceVersion"))
        changes = {"metadata": {"resourceVersion": version}, "status": {"conditions": merged}}
        url = resource.path(*place, "status" if resource.has_status else "")
        body = msgspec.json.encode(changes)
        request = Request("PATCH", url, {"fieldManager": operator}, body, MERGE_PATCH)
        response = await client.send(request)
        if response.status != 409:
            break
    response.raise_for_status(request)
    return Wrote(run.message.id, resource, parser.object(response.body), current.version)
