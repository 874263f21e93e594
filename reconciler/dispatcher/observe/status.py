"""A snapshot of the controllers, workers, watches and Leases."""

import contextlib
import os
from collections.abc import Iterator

import psutil

from reconciler.control.reports import (
    Check,
    ControllerStatus,
    LeaseStatus,
    Status,
    WatchState,
    WatchStatus,
    WorkerState,
    WorkerStatus,
)
from reconciler.core.controller import Controller
from reconciler.core.stats import FAILURES
from reconciler.dispatcher import clock
from reconciler.dispatcher.dispatcher import Dispatcher
from reconciler.dispatcher.observe import health
from reconciler.dispatcher.pool.worker import Worker, seat_name
from reconciler.version import VERSION


class Observer:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.stopping = False
        self._started = clock.now()

    def checks(self) -> list[Check]:
        return health.checks(self.dispatcher, stopping=self.stopping)

    def status(self) -> Status:
        dispatcher, checks = self.dispatcher, self.checks()
        # The pool has no declarations at the start, nor in the middle of a reload.
        imported = (worker.declared for worker in dispatcher.processes.workers.values())
        declared = dispatcher.pool.declared or next(filter(None, imported), None)
        replica = dispatcher.replica
        return Status(
            operator=declared.operator.name if declared else None,
            version=VERSION,
            pid=os.getpid(),
            server=dispatcher.credentials.access.server if dispatcher.connected else None,
            replica=replica.election.identity if replica else None,
            uptime_seconds=round(clock.now() - self._started, 3),
            ready=health.is_ready(checks),
            checks=checks,
            controllers=list(map(self._controller, dispatcher.engine.wiring.controllers.values())),
            workers=list(map(self._worker, self._seats())),
            watches=list(self._watches()),
            leases=list(self._leases()),
        )

    def _controller(self, controller: Controller) -> ControllerStatus:
        queue, outcomes, primary = controller.queue, controller.stats.outcomes, controller.primary
        slots = self.dispatcher.pool.size * self.dispatcher.settings.threads
        mappers = (source.mapper for source in controller.sources.values() if source.mapper)
        waiting, kind = queue.depth, primary.spec.kind_name if primary else None
        return ControllerStatus(
            name=controller.name,
            kind=primary.resource.name if primary and primary.resource else kind,
            started=controller.started,
            limit=int(min(queue.limit, slots)),
            running=queue.running,
            waiting=waiting,
            delayed=len(queue.items) - queue.running - waiting,
            failing=sum(1 for one in (controller, *mappers) for _ in one.failing()),
            runs=outcomes.total(),
            errors=sum(outcomes[outcome] for outcome in FAILURES),
        )

    def _seats(self) -> list[int]:
        pool = self.dispatcher.pool
        spares = {shard for shard in (*pool.seats, *pool.restarts, *pool.boot_errors) if shard < 0}
        return [*range(pool.size), *sorted(spares, reverse=True)]

    def _worker(self, seat: int) -> WorkerStatus:
        pool, scheduler = self.dispatcher.pool, self.dispatcher.engine.scheduler
        worker, shard = pool.seats.get(seat), scheduler.shard(seat)
        problem, waiting = pool.boot_errors.get(seat), scheduler.waiting_on(seat)
        state: WorkerState = "stopped"
        if worker:
            state = "ready"
        elif problem:
            state = "failing"
        elif worker := self._leaving(seat):
            state = "stopping"
        elif (seat >= 0 or waiting) and not self.stopping:
            state = "starting"
        cpu = 0.0
        with contextlib.suppress(psutil.Error):
            cpu = sum(worker.usage.cpu_times()[:2]) if worker else 0.0
        return WorkerStatus(
            name=seat_name(seat),
            state=state,
            pid=worker.pid if worker else None,
            slots=shard.slots,
            busy=shard.running,
            waiting=waiting,
            runs=worker.finished_runs if worker else 0,
            cpu_seconds=round(cpu, 3),
            memory_bytes=worker.memory() if worker else 0,
            restarts=pool.restarts[seat],
            problem=problem and problem.partition("\n")[0],
        )

    def _leaving(self, seat: int) -> Worker | None:
        workers = self.dispatcher.processes.workers.values()
        return next((w for w in workers if w.shard == seat and w.ready and w.leaving), None)

    def _watches(self) -> Iterator[WatchStatus]:
        informers = self.dispatcher.watches.informers if self.dispatcher.connected else {}
        now = clock.now()
        for store, informer in informers.items():
            scope = store.scope
            listing = informer.state == "listing" or not store.synced
            state: WatchState = "failing" if store.problem else "listing" if listing else "watching"
            yield WatchStatus(
                resource=scope.resource.name,
                namespace=scope.namespace,
                labels=scope.labels,
                fields=scope.fields,
                metadata_only=scope.metadata_only,
                state=state,
                objects=len(store.entries),
                relists=max(informer.lists - 1, 0),
                age_seconds=round(now - informer.heard_at, 3),
                problem=store.problem,
            )

    def _leases(self) -> Iterator[LeaseStatus]:
        if self.dispatcher.replica is None:
            return
        election = self.dispatcher.replica.election
        for shard, name in enumerate(election.names):
            holding, seen = election.tenure.holdings.get(shard), election.seen.get(name)
            other = seen.holder if seen and seen.holder != election.identity else None
            yield LeaseStatus(
                name=name,
                namespace=election.namespace,
                shard=shard,
                holder=election.identity if holding else other or None,
                state=holding.state if holding else None,
            )
