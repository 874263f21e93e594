"""`reconciler explain`: the engine's account of a key, with its worker and replica."""

import time

from reconciler.control.reports import Explanation
from reconciler.core.reporting.explain import KeySnapshot, Outside
from reconciler.core.scheduling.placement import CULPRITS, WAITING_ROOM, seat_name
from reconciler.dispatcher import clock
from reconciler.dispatcher.dispatcher import Dispatcher


def key_snapshot(dispatcher: Dispatcher, name: str, key: str) -> KeySnapshot:
    pool = dispatcher.pool
    is_reloading = pool.declared is None
    outside = Outside(clock.now(), dispatcher.stopping, is_reloading, pool.boot_errors, _time_in)
    return dispatcher.engine.explain(name, key, outside)


def explain(dispatcher: Dispatcher, name: str, key: str) -> Explanation:
    known = key_snapshot(dispatcher, name, key)
    facts = [("Worker", _worker(dispatcher, known))] if known.verdict else []
    holder, state, problem = "", "", None
    if dispatcher.replica:
        election = dispatcher.replica.election
        shards, problem = len(election.names), election.problem
        shard = dispatcher.engine.shard_of(name, key)
        lease = dispatcher.replica.lease(shard)
        holder, state = lease.holder or "", lease.state or ""
        who = f"{holder} (this one)" if state else holder or "none"
        facts.append(("Replica", f"{who}, for shard {shard} of {shards}" if shards > 1 else who))
    verdict = known.verdict or _elsewhere(dispatcher, holder, state, problem)
    return Explanation(*verdict, facts + known.facts)


def _elsewhere(
    dispatcher: Dispatcher, holder: str, state: str, problem: str | None
) -> tuple[str, str]:
    if state:
        return "changing hands", f"This replica holds its Lease, and is {state}."
    if holder and problem:
        return "on another replica", f"Replica {holder} last held its Lease, but: {problem}."
    if holder:
        return "on another replica", f"Replica {holder} holds its Lease. Ask there."
    if not dispatcher.engine.overview().any_started:
        problem = "this one reads the Leases only once its caches have synced"
    ending = f": {problem}." if problem else " yet."
    return "without a replica", f"No replica is known to hold its Lease{ending}"


def _worker(dispatcher: Dispatcher, key: KeySnapshot) -> str:
    if key.seat == WAITING_ROOM:
        return "the next spare that is free, because it was in one that died"
    # After a reload, a run is still in the old process.
    running = (one for one in dispatcher.pool.workers.values() if key.run in one.runs)
    worker = next(running, dispatcher.pool.seats.get(key.seat))
    text = seat_name(key.seat) + (f" (process {worker.process.pid})" if worker else "")
    if key.spare is None:
        return text
    why = "crashed or hung one" if key.spare == CULPRITS else "was in one that died"
    return f"{text}, apart from other keys because it {why}"


def _time_in(seconds: float) -> str:
    return time.strftime("%H:%M:%S %Z", time.localtime(time.time() + seconds))
