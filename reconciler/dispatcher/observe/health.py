"""Whether the dispatcher is able to work, check by check."""

from reconciler.control.reports import Check
from reconciler.core.reporting.snapshots import Overview
from reconciler.core.scheduling.placement import seat_name
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.text import count, some


def checks(dispatcher: Dispatcher) -> list[Check]:
    stopping, overview = dispatcher.stopping, dispatcher.engine.overview()
    found = [
        Check("shutdown", "failed", "it is stopping") if stopping else Check("shutdown", "ok"),
        Check("workers", "ok") if stopping else _workers(dispatcher, overview),
        _controllers(dispatcher, overview),
        _watches(dispatcher, overview),
    ]
    if fleet := dispatcher.fleet:  # No member can make the operator unready.
        down = [
            f"{one.name}: {one.problem}"
            for one in fleet.members.values()
            if one.problem and not one.is_elsewhere
        ]
        others = f" (and {count(len(down) - 1, 'other')})" if down[1:] else ""
        found.append(
            Check("members", "degraded", down[0] + others) if down else Check("members", "ok")
        )
    if dispatcher.webhooks:  # They have a probe of their own.
        hooks = dispatcher.webhooks.check()
        found.append(Check(hooks.name, "ok" if hooks.state == "ok" else "degraded", hooks.detail))
    return [*found, _leases(dispatcher)] if dispatcher.settings.election else found


def webhooks(dispatcher: Dispatcher) -> Check:
    """It waits for no cache, since our own first list may need a conversion."""
    if dispatcher.webhooks:
        return dispatcher.webhooks.check()
    is_running = dispatcher.engine.overview().controllers and not dispatcher.stopping
    return (
        Check("webhooks", "ok") if is_running else Check("webhooks", "failed", "it is not running")
    )


def is_ready(found: list[Check]) -> bool:
    return all(check.state != "failed" for check in found)


def _workers(dispatcher: Dispatcher, overview: Overview) -> Check:
    pool = dispatcher.pool
    for seat, why in pool.boot_errors.items():
        return Check("workers", "failed", f"worker {seat_name(seat)} cannot start: {why}")
    if not overview.controllers:
        return Check("workers", "failed", "they are starting")
    if pool.declared is None:
        return Check("workers", "degraded", "a reload waits for the old runs to end")
    # One poisonous key must not make the whole replica flap.
    if empty := [str(seat) for seat in range(pool.size) if seat not in pool.seats]:
        return Check("workers", "degraded", f"worker {some(empty)} is being replaced")
    return Check("workers", "ok")


def _controllers(dispatcher: Dispatcher, overview: Overview) -> Check:
    if not overview.controllers:
        problem = dispatcher.cluster and dispatcher.cluster.kinds.problem
        return Check("controllers", "failed", problem or "they are starting")
    if overview.awaits_namespaces:
        return Check("controllers", "failed", "the namespaces to watch have not been listed")
    if overview.starting:
        names = some(overview.starting)
        return Check("controllers", "failed", f"the caches of {names} have not synced")
    if overview.blind:
        return Check("controllers", "failed", f"no watch of {some(overview.blind)} works")
    return Check("controllers", "ok")


def _watches(dispatcher: Dispatcher, overview: Overview) -> Check:
    troubles = [reason.rstrip(".") for reason in overview.missing_kinds.values()]
    informers = dispatcher.cluster.watches.informers.values() if dispatcher.cluster else ()
    troubles += [f"{one.scope}: {one.health.problem}" for one in informers if one.health.problem]
    listing = (one for one in informers if not (one.cached.synced or one.health.problem))
    troubles += [f"{one.scope}: still listing" for one in listing]
    if not troubles:
        return Check("watches", "ok")
    others = f" (and {count(len(troubles) - 1, 'other')})" if len(troubles) > 1 else ""
    return Check("watches", "degraded", troubles[0] + others)


def _leases(dispatcher: Dispatcher) -> Check:
    problem = dispatcher.replica and dispatcher.replica.election.problem
    return Check("leases", "failed", problem) if problem else Check("leases", "ok")
