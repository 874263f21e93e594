"""Whether the dispatcher is able to work, check by check."""

from reconciler.control.reports import Check
from reconciler.core.controller import Controller
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.pool.worker import seat_name
from reconciler.text import count, some


def checks(dispatcher: Dispatcher, *, stopping: bool) -> list[Check]:
    found = [
        Check("shutdown", "failed", "it is stopping") if stopping else Check("shutdown", "ok"),
        Check("workers", "ok") if stopping else _workers(dispatcher),
        _controllers(dispatcher),
        _watches(dispatcher),
    ]
    return [*found, _leases(dispatcher)] if dispatcher.settings.election else found


def is_ready(found: list[Check]) -> bool:
    return all(check.state != "failed" for check in found)


def _workers(dispatcher: Dispatcher) -> Check:
    pool = dispatcher.pool
    for shard, error in pool.boot_errors.items():
        why = error.partition("\n")[0]
        return Check("workers", "failed", f"worker {seat_name(shard)} cannot start: {why}")
    if not dispatcher.engine.wiring.controllers:
        return Check("workers", "failed", "they are starting")
    if pool.declared is None:
        return Check("workers", "degraded", "a reload waits for the old runs to end")
    # One poisonous key must not make the whole replica flap.
    if empty := [str(shard) for shard in range(pool.size) if shard not in pool.seats]:
        return Check("workers", "degraded", f"worker {some(empty)} is being replaced")
    return Check("workers", "ok")


def _controllers(dispatcher: Dispatcher) -> Check:
    wiring = dispatcher.engine.wiring
    if not wiring.controllers:
        problem = dispatcher.connected and dispatcher.watches.kinds.problem
        return Check("controllers", "failed", problem or "they are starting")
    if wiring.namespace_store and not wiring.namespace_store.synced:
        return Check("controllers", "failed", "the namespaces to watch have not been listed")
    if wiring.starting:
        names = some([controller.name for controller in wiring.starting])
        return Check("controllers", "failed", f"the caches of {names} have not synced")
    if blind := [name for name, one in wiring.controllers.items() if _is_blind(one)]:
        return Check("controllers", "failed", f"no watch of {some(blind)} works")
    return Check("controllers", "ok")


def _is_blind(controller: Controller) -> bool:
    sources = [controller.primary] if controller.primary else list(controller.sources.values())
    if sources and not any(source.resource for source in sources):
        return True
    stores = [store for source in sources for store in source.stores.values()]
    return bool(stores) and not any(store.synced and not store.problem for store in stores)


def _watches(dispatcher: Dispatcher) -> Check:
    engine = dispatcher.engine
    troubles = [reason.rstrip(".") for reason in engine.wiring.missing_kinds.values()]
    stores = engine.cache.stores.values()
    troubles += [f"{store.scope}: {store.problem}" for store in stores if store.problem]
    troubles += [f"{one.scope}: still listing" for one in stores if not (one.synced or one.problem)]
    if not troubles:
        return Check("watches", "ok")
    others = f" (and {count(len(troubles) - 1, 'other')})" if len(troubles) > 1 else ""
    return Check("watches", "degraded", troubles[0] + others)


def _leases(dispatcher: Dispatcher) -> Check:
    problem = dispatcher.replica and dispatcher.replica.election.problem
    return Check("leases", "failed", problem) if problem else Check("leases", "ok")
