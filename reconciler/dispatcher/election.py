"""Leader election and replica shards: which Leases this replica should hold.

Leader election is the case of one shard. With more, each replica announces itself by a Lease of
its own, and takes or hands over shards until it has its share.
"""

import asyncio
import contextlib
import random
import secrets
import socket
import time

from reconciler.core.shares import Sightings, fair_share
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import Complaints
from reconciler.dispatcher.settings import ElectionSettings
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.tenure import Holding, Host, Tenure
from reconciler.errors import ApiError, Conflict, NotFound, SetupError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.leases import Lease, Leases, member_lease_name, shard_lease_name


class Election:
    def __init__(
        self,
        settings: ElectionSettings,
        operator: str,
        client: AsyncClient,
        host: Host,
        tasks: Tasks,
    ) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(8)}"
        self.namespace = settings.namespace or client.access.namespace
        self.names = [shard_lease_name(operator, shard) for shard in range(settings.shards)]
        self.seen: dict[str, Lease] = {}  # By name, as of the last look.
        self.problem: str | None = None
        self._settings = settings
        self._operator = operator
        self._host = host
        self._leases = Leases(
            client,
            namespace=self.namespace,
            operator=operator,
            identity=self.identity,
            shards=settings.shards,
            duration=settings.lease_duration,
            # A request that hangs must leave time for another.
            timeout=max(
                settings.retry_period, (settings.renew_deadline - settings.retry_period) / 2
            ),
        )
        self.tenure = Tenure(
            self._leases,
            host,
            tasks,
            identity=self.identity,
            renew_deadline=settings.renew_deadline,
            retry_period=settings.retry_period,
        )
        self._member_name = member_lease_name(operator, self.identity)
        self._sightings = Sightings()
        self._complaints = Complaints()
        self._standing_by = False

    async def campaign(self) -> None:
        period = self._settings.retry_period
        log.info("This is replica %s. Its Leases are in %s.", self.identity, self.namespace)
        while True:
            started = time.monotonic()
            try:
                await self._round()
                self.problem = None
            except Conflict:
                pass  # Another replica was faster.
            except ApiError as error:
                self.problem = str(error).rstrip(".")
                message = f"Cannot use the Leases in {self.namespace}: {self.problem}. Retrying."
                self._complaints.complain(self.problem, message)
            await asyncio.sleep(started + period * random.uniform(0.8, 1) - time.monotonic())

    async def resign(self) -> None:
        """After the campaign has been cancelled and every worker has been reaped."""
        await asyncio.gather(self.tenure.release_all(), self._withdraw())

    async def _withdraw(self) -> None:
        if self._settings.shards > 1:
            with contextlib.suppress(ApiError):
                if member := await self._leases.get(self._member_name):
                    await self._leases.delete(member)

    async def _round(self) -> None:
        if self._settings.shards > 1:
            await self._announce()
        await self._look()
        if not await self._agree_on_count():
            return
        share = fair_share(self.identity, self._members(), self._settings.shards)
        holdings = self.tenure.holdings
        kept = [shard for shard, holding in holdings.items() if holding.state != "draining"]
        for shard in sorted(kept, key=lambda one: (not self._host.is_running(one), one))[share:]:
            self.tenure.hand_over(shard)
        if len(kept) < share and not self.tenure.fencing:
            await self._take(share - len(kept))
        if not self.tenure.holdings and not self._standing_by:
            log.info("Standing by, with warm caches: no Lease is free for this replica yet.")
        self._standing_by = not self.tenure.holdings
        await self._remove_dead_members()

    async def _announce(self) -> None:
        """Before looking, so that of two replicas that start together one sees the other."""
        name = self._member_name
        try:
            self.seen[name] = await self._leases.hold(name, self.seen.get(name))
        except (Conflict, NotFound):
            self.seen[name] = await self._leases.hold(name, await self._leases.get(name))

    async def _look(self) -> None:
        first = self.names[0]
        found = {}
        if self._settings.shards == 1 and (lease := await self._leases.get(first)):
            found[first] = lease
        if self._settings.shards > 1 or (first in found and found[first].shards > 1):
            found |= {lease.name: lease for lease in await self._leases.all()}
            # One that another program made, or that lost its label, is not in the list.
            if first not in found and (lease := await self._leases.get(first)):
                found[first] = lease
        now = time.monotonic()
        for name, lease in found.items():
            held_for = (lease.duration or self._settings.lease_duration) if lease.holder else 0
            self._sightings.saw(name, lease.spec, held_for=held_for, now=now)
        self._sightings.forget_all_but(set(found), now)
        self.seen = found

    async def _agree_on_count(self) -> bool:
        """With different counts, two replicas would both own some keys."""
        shards, first, now = self._settings.shards, self.seen.get(self.names[0]), time.monotonic()
        if first.shards == shards if first else shards == 1:
            return True
        others = [
            lease
            for lease in self.seen.values()
            if lease.shards != shards and self._sightings.is_held(lease.name, now)
        ]
        for lease in others:
            if self._sightings.is_being_renewed(lease.name, now):
                raise SetupError(
                    f"Replica {lease.holder} runs with {_flag(lease.shards)}, and this one with "
                    f"{_flag(shards)}. Use the same, or stop all replicas before you change it."
                )
        if others or self._sightings.is_held(self.names[0], now):
            return False  # They may have died. Time will tell.
        await self._leases.vacate(self.names[0], first)
        await self._look()
        return await self._agree_on_count()

    def _members(self) -> list[str]:
        if self._settings.shards == 1:
            return [self.identity]
        now = time.monotonic()
        alive = [
            (lease.spec.get("acquireTime", ""), lease.holder)
            for lease in self._member_leases()
            if lease.shards == self._settings.shards and self._sightings.is_held(lease.name, now)
        ]
        return [identity for _, identity in sorted(alive)]

    def _member_leases(self) -> list[Lease]:
        prefix = member_lease_name(self._operator)
        return [lease for name, lease in self.seen.items() if name.startswith(prefix)]

    async def _take(self, most: int) -> None:
        now = time.monotonic()
        free = [
            shard
            for shard, name in enumerate(self.names)
            if shard not in self.tenure.holdings
            and (self._names_us(name) or not self._sightings.is_held(name, now))
        ]
        random.shuffle(free)  # Replicas that look together then reach for different ones.
        wanted = sorted(free, key=lambda shard: not self._names_us(self.names[shard]))[:most]
        results = await asyncio.gather(
            *(self._leases.hold(name, self.seen.get(name)) for name in map(self._name, wanted)),
            return_exceptions=True,
        )
        taken = {
            shard: Holding(lease, now)
            for shard, lease in zip(wanted, results, strict=True)
            if isinstance(lease, Lease)
        }
        # If the workers are being killed meanwhile, these still name us at the next look.
        if taken and not self.tenure.fencing:
            self.tenure.add(taken)
        for result in results:
            if isinstance(result, BaseException):
                raise result

    def _name(self, shard: int) -> str:
        return self.names[shard]

    def _names_us(self, name: str) -> bool:
        return name in self.seen and self.seen[name].holder == self.identity

    async def _remove_dead_members(self) -> None:
        now = time.monotonic()
        for lease in self._member_leases():
            if lease.name != self._member_name and not self._sightings.is_held(lease.name, now):
                with contextlib.suppress(NotFound):
                    await self._leases.delete(lease)


def _flag(shards: int) -> str:
    return "--leader-elect" if shards == 1 else f"--replica-shards {shards}"
