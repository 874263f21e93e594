"""The controllers, workers, watches and Leases, as `reconciler status` and `top` show them."""

import os
from collections.abc import Iterator
from typing import Any

from reconciler.control import reports
from reconciler.core.reporting.snapshots import ControllerSnapshot
from reconciler.core.scheduling.placement import seat_name
from reconciler.core.scheduling.stats import BUCKETS, FAILURES
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.informer import Informer
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.observe import health
from reconciler.version import VERSION


def status(dispatcher: Dispatcher, controllers: list[ControllerSnapshot]) -> reports.Status:
    pool, replica, cluster = dispatcher.pool, dispatcher.replica, dispatcher.cluster
    # The pool has no declarations at the start, nor in the middle of a reload.
    imported = (worker.declared for worker in pool.workers.values())
    declared = pool.declared or next(filter(None, imported), None)
    spares = {seat for seat in (*pool.seats, *pool.restarts, *pool.boot_errors) if seat < 0}
    seats = [*range(pool.size), *sorted(spares, reverse=True)]
    checks = health.checks(dispatcher)
    return reports.Status(
        operator=declared.operator.name if declared else None,
        version=VERSION,
        pid=os.getpid(),
        server=cluster.client.access.server if cluster else None,
        replica=replica.election.identity if replica else None,
        uptime_seconds=round(clock.now() - dispatcher.started_at, 3),
        ready=health.is_ready(checks),
        checks=checks,
        controllers=[
            _controller(one, pool.size * dispatcher.settings.threads) for one in controllers
        ],
        workers=[_worker(dispatcher, seat) for seat in seats] + _reviewers(dispatcher),
        hooks=_hooks(dispatcher),
        members=list(_members(dispatcher)),
        watches=list(map(_watch, cluster.watches.informers.values())) if cluster else [],
        leases=list(map(replica.lease, range(len(replica.election.names)))) if replica else [],
    )


def activity(dispatcher: Dispatcher) -> reports.Activity:
    controllers = dispatcher.engine.controllers()
    hooks = dispatcher.webhooks.stats if dispatcher.webhooks else {}
    slowest, hottest, failing, waiting = (
        [reports.NotableKey(name, key, value, note) for value, name, key, note in keys]
        for keys in dispatcher.engine.notable_keys(clock.now())
    )
    return reports.Activity(
        status=status(dispatcher, controllers),
        bounds=list(BUCKETS),
        waited={one.name: one.stats.waited.counts for one in controllers},
        worked={one.name: one.stats.worked.counts for one in controllers}
        | {path: stats.took.counts for path, stats in hooks.items()},
        slowest=slowest,
        hottest=hottest,
        failing=failing,
        waiting=waiting,
    )


def _controller(one: ControllerSnapshot, slots: int) -> reports.ControllerStatus:
    return reports.ControllerStatus(
        name=one.name,
        kind=one.kind,
        started=one.started,
        limit=len(one.run_starts) if one.lasts else int(min(one.limit, slots)),
        running=len(one.run_starts),
        waiting=one.waiting_high + one.waiting_low,
        delayed=one.delayed,
        failing=one.failing,
        runs=one.stats.outcomes.total(),
        errors=sum(one.stats.outcomes[outcome] for outcome in FAILURES),
    )


def _worker(dispatcher: Dispatcher, seat: int) -> reports.WorkerStatus:
    pool, load = dispatcher.pool, dispatcher.engine.seat(seat)
    worker, problem = pool.seats.get(seat), pool.boot_errors.get(seat)
    leaving = (one for one in pool.workers.values() if one.ready and one.leaving)
    state: reports.WorkerState = "stopped"
    if worker:
        state = "ready"
    elif problem:
        state = "failing"
    elif worker := next((one for one in leaving if one.seat == seat), None):
        state = "stopping"
    elif (seat >= 0 or load.waiting) and not dispatcher.stopping:
        state = "starting"
    cpu, memory = worker.process.usage() if worker else (0.0, 0)
    return reports.WorkerStatus(
        name=seat_name(seat),
        state=state,
        pid=worker.process.pid if worker else None,
        slots=load.slots,
        busy=load.running,
        waiting=load.waiting,
        runs=worker.finished_runs if worker else 0,
        cpu_seconds=round(cpu, 3),
        memory_bytes=memory,
        restarts=pool.restarts[seat],
        problem=problem,
    )


def _members(dispatcher: Dispatcher) -> Iterator[reports.MemberStatus]:
    for name, member in sorted(dispatcher.fleet.members.items()) if dispatcher.fleet else ():
        cluster = member.cluster
        informers = list(cluster.watches.informers.values()) if cluster else []
        troubles = (f"{one.scope}: {one.health.problem}" for one in informers if one.health.problem)
        state: Any = "unreachable" if member.problem else "reachable"
        yield reports.MemberStatus(
            name=name,
            state="refused" if member.is_refused else "elsewhere" if member.is_elsewhere else state,
            server=cluster.client.access.server if cluster else None,
            watches=len(informers),
            objects=sum(one.cached.objects for one in informers),
            problem=None if member.is_elsewhere else member.problem or next(troubles, None),
        )


def _hooks(dispatcher: Dispatcher) -> list[reports.HookStatus]:
    return [
        reports.HookStatus(
            path=path,
            running=stats.running,
            reviews=stats.outcomes.total(),
            denied=stats.outcomes["denied"],
            errors=stats.outcomes["failed"] + stats.outcomes["crashed"],
        )
        for path, stats in (dispatcher.webhooks.stats.items() if dispatcher.webhooks else ())
    ]


def _reviewers(dispatcher: Dispatcher) -> list[reports.WorkerStatus]:
    if dispatcher.webhooks is None:
        return []
    reviewers, shown = dispatcher.webhooks.reviewers, []
    for seat in range(dispatcher.settings.webhook_workers):
        one, problem = reviewers.seats.get(seat), reviewers.boot_errors.get(seat)
        worker = one.worker if one and not one.worker.gone.is_set() else None
        cpu, memory = worker.process.usage() if worker else (0.0, 0)
        shown.append(
            reports.WorkerStatus(
                name=reviewers.seat_name(seat),
                state="ready" if worker else "failing" if problem else "starting",
                pid=worker.process.pid if worker else None,
                slots=dispatcher.settings.threads if worker else 0,
                busy=len(one.calls) if one and worker else 0,
                waiting=0 if seat else len(reviewers.waiting),  # They share one queue.
                runs=worker.finished_runs if worker else 0,
                cpu_seconds=round(cpu, 3),
                memory_bytes=memory,
                restarts=reviewers.restarts[seat],
                problem=problem,
            )
        )
    return shown


def _watch(informer: Informer) -> reports.WatchStatus:
    scope, cached, problem = informer.scope, informer.cached, informer.health.problem
    is_listing = informer.state == "listing" or not cached.synced
    return reports.WatchStatus(
        resource=scope.resource.name,
        namespace=scope.namespace,
        labels=scope.labels,
        fields=scope.fields,
        metadata_only=scope.metadata_only,
        state="failing" if problem else "listing" if is_listing else "watching",
        objects=cached.objects,
        relists=max(informer.lists - 1, 0),
        age_seconds=round(clock.now() - informer.heard_at, 3),
        problem=problem,
    )
