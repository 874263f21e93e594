"""This dispatcher as one of several replicas: what it does when its Leases say so."""

import asyncio
import math
from collections.abc import Awaitable, Callable

from reconciler.control.reports import LeaseStatus
from reconciler.core.engine import Engine
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.lateness import Lateness
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.pool import Pool
from reconciler.dispatcher.replicas.election import Election
from reconciler.dispatcher.settings import ElectionSettings
from reconciler.dispatcher.tasks import Tasks
from reconciler.kube.async_client import AsyncClient
from reconciler.process.watchdog import Watchdog

RESIGN_TIMEOUT = 2


class Replica:
    """Lets the election start and stop this dispatcher's runs, watches and workers."""

    def __init__(
        self,
        settings: ElectionSettings,
        operator: str,
        *,
        scope: str,
        cluster: Cluster,
        client: AsyncClient,
        engine: Engine,
        pool: Pool,
        watchdog: Watchdog,
        tasks: Tasks,
        lateness: Lateness,
        step: Callable[[], None],
        catch_up_members: Callable[[], Awaitable[None]],
    ) -> None:
        self.fenced_at = math.inf
        self._lateness = lateness
        self.election = Election(settings, operator, client, self, tasks, scope)
        self._engine = engine
        self._pool = pool
        self._watches = cluster.watches
        self._watchdog = watchdog
        self._step = step
        self._catch_up_members = catch_up_members
        self._campaign = tasks.start(self._campaign_when_warm())

    def stop_campaigning(self) -> None:
        """What is held is still renewed, for as long as the runs take to drain."""
        self._campaign.cancel()
        self.election.leave()

    async def resign(self) -> None:
        """Only after every worker has been reaped."""
        self.stop_campaigning()
        try:
            await asyncio.wait_for(self.election.resign(), RESIGN_TIMEOUT)
        except TimeoutError:
            log.warning("The API server does not answer, so the Leases are left to expire.")

    def lease(self, shard: int) -> LeaseStatus:
        election, name = self.election, self.election.names[shard]
        holding, seen = election.tenure.holdings.get(shard), election.seen.get(name)
        other = seen.holder if seen and seen.holder != election.identity else None
        return LeaseStatus(
            name=name,
            namespace=election.namespace,
            shard=shard,
            holder=election.identity if holding else other or None,
            state=holding.state if holding else None,
        )

    def fence(self, deadline: float | None) -> None:
        self.fenced_at = math.inf if deadline is None else deadline
        self._watchdog.set_deadline(deadline)

    def late_since(self, start: float) -> float:
        return self._lateness.since(start)

    def serve(self, shards: frozenset[int], held: frozenset[int]) -> None:
        self._engine.serve_shards(shards, clock.now())
        self._engine.watch_shards(held)
        self._step()

    def runs_of(self, shard: int) -> list[tuple[float, str]]:
        return self._engine.runs_in(shard)

    async def catch_up(self) -> None:
        await asyncio.gather(self._watches.catch_up(), self._catch_up_members())
        # A watch that is slow to list holds up no shard for ever. Meanwhile its reads are live.
        deadline = clock.now() + self._engine.sync_timeout
        while not self._engine.has_listed_shards() and clock.now() < deadline:
            await asyncio.sleep(0.05)

    async def kill_workers(self) -> None:
        await self._pool.kill_all()

    async def _campaign_when_warm(self) -> None:
        """A cold replica would take keys that it cannot serve yet."""
        while not (seen := self._engine.overview()).any_started or seen.awaits_namespaces:
            await asyncio.sleep(0.05)
        await self.election.campaign()
