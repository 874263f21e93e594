"""Whether the operator has seen every change so far, and has nothing to do at once."""

import asyncio

from reconciler.dispatcher import clock
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.observe.health import checks

PATIENCE = 1  # Then the caller hears what is left, and may ask again.
POLL_SECONDS = 0.01


async def unsettled(dispatcher: Dispatcher) -> list[str]:
    """What is still to be done. It is empty only if no run began while the watches were checked."""
    deadline = clock.now() + PATIENCE
    while True:
        (runs, left), fleet = _unfinished(dispatcher), dispatcher.fleet
        if not left and dispatcher.cluster:
            members = fleet.reachable() if fleet else ()
            watches = [dispatcher.cluster.watches, *(one.watches for one in members)]
            lagging = await asyncio.gather(*(one.lagging() for one in watches))
            left = [line for lines in lagging for line in lines] + (
                fleet.changing() if fleet else []
            )
            runs_since, more = _unfinished(dispatcher)
            left = left + more or ["runs keep starting"] * (runs_since != runs)
        if not left or clock.now() > deadline:
            return left
        await asyncio.sleep(POLL_SECONDS)


def _unfinished(dispatcher: Dispatcher) -> tuple[int, list[str]]:
    runs, left = dispatcher.engine.unfinished(clock.now())
    blocking = [
        f"{check.name}: {check.detail}"
        for check in checks(dispatcher)
        if check.state == "failed"
        or (check.state != "ok" and check.name not in ("watches", "members"))
    ]
    missing = dispatcher.engine.overview().missing_kinds.values() if blocking else ()
    return runs, [*missing, *blocking, *_leases(dispatcher), *left]


def _leases(dispatcher: Dispatcher) -> list[str]:
    if not dispatcher.settings.election:
        return []
    replica = dispatcher.replica
    leases = list(map(replica.lease, range(len(replica.election.names)))) if replica else []
    if not any(lease.state for lease in leases):
        return ["it holds no Lease"]
    moving = (one for one in leases if not one.holder or one.state not in (None, "serving"))
    return [f"Lease {lease.name} is changing hands" for lease in moving]
