"""Leader election and replica shards: which Leases this replica should hold.

Leader election is the case of one shard. With more, each replica announces itself by a member
Lease of its own, and takes or hands over shards until it has its share.
"""

import asyncio
import contextlib
import math
import random
import secrets
import socket

from reconciler.core.scheduling.shares import LeaseExpiry, fair_share
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.replicas.installations import OtherInstallation
from reconciler.dispatcher.replicas.tenure import Holding, ShardRunner, Tenure
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import ElectionSettings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, Conflict, NotFound, SetupError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.leases import (
    BY_CLUSTER,
    BY_NAMESPACE,
    Lease,
    Leases,
    is_shard_or_member,
    member_lease_name,
    recorded_count,
    shard_lease_name,
    verbs_needed,
)


class Election:
    """Reads the Leases in rounds, and takes or hands over shards to reach a fair share."""

    def __init__(
        self,
        settings: ElectionSettings,
        operator: str,
        client: AsyncClient,
        runner: ShardRunner,
        tasks: Tasks,
        scope: str = "",
    ) -> None:
        operator = settings.name or operator
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(8)}"
        self.namespace = settings.namespace or client.access.namespace
        self.names = [shard_lease_name(operator, shard) for shard in range(settings.shards)]
        self.seen: dict[str, Lease] = {}  # By name, as of the last read.
        self.problem: str | None = None  # Why the last round failed, if it did.
        self._settings = settings
        self._operator = operator
        self._runner = runner
        self._tasks = tasks
        self._count = recorded_count(settings.shards, settings.by_namespace, settings.by_cluster)
        self._leases = Leases(
            client=client,
            namespace=self.namespace,
            operator=operator,
            identity=self.identity,
            shards=self._count,
            scope=scope,
            duration=settings.lease_duration,
            # A read that hangs must leave time for another. Renewals have a timeout of their own.
            timeout=max(
                settings.retry_period, (settings.renew_deadline - settings.retry_period) / 2
            ),
        )
        self.tenure = Tenure(settings, self._leases, runner, tasks)
        self._member_name = member_lease_name(operator, self.identity)
        self._expiry = LeaseExpiry()
        self._warnings = ThrottledWarnings()
        self._other = OtherInstallation(self.identity, scope, settings.lease_duration)
        self._has_had_rights = False
        self._standing_by = False
        # No shard is taken until the first Lease has our count, and none with another is held.
        self._count_is_agreed = settings.shards == 1
        self._unlisted = {self.names[0]}  # Read by name if the list by label lacks them.
        self._claimed: set[int] = set()  # These may name us, even if the answer was lost.
        self._withdrawal: asyncio.Task[None] | None = None  # Deletes our member Lease.

    async def campaign(self) -> None:
        period = self._settings.retry_period
        log.info("This is replica %s. Its Leases are in %s.", self.identity, self.namespace)
        while True:
            started = clock.now()
            try:
                await self._round()
                self.problem, self._has_had_rights = None, True
            except Conflict:
                self.problem = None  # Another replica was faster.
            except ApiError as error:
                self.problem = self._explain(error)
                message = f"Cannot use the Leases in {self.namespace}: {self.problem}."
                is_refused = error.status in (403, 404) and not self._has_had_rights
                if is_refused and self._settings.is_by_default:
                    # Whoever has not asked for a Lease would not look for one in a log.
                    raise SetupError(message) from None
                self._warnings.warn(self.problem, f"{message} Retrying.")
            await asyncio.sleep(started + period * random.uniform(0.8, 1) - clock.now())

    def leave(self) -> None:
        """Once the campaign is cancelled, hand over each shard as soon as its own runs end."""
        if self._settings.shards > 1 and self._withdrawal is None:
            self._withdrawal = self._tasks.start(self._withdraw())
            self._keep_at_most(0)

    async def resign(self) -> None:
        """After `leave`, once every worker has been reaped."""
        named = {shard for shard, name in enumerate(self.names) if self._names_us(name)}
        unheld = (named | self._claimed) - {*self.tenure.holdings, *self.tenure.releasing}
        await asyncio.gather(self.tenure.release_all(), *map(self._release_unheld, unheld))
        if self._withdrawal:
            await self._withdrawal

    async def _release_unheld(self, shard: int) -> None:
        with contextlib.suppress(ApiError):  # Then it expires by itself.
            await self._leases.release(self.names[shard])

    async def _withdraw(self) -> None:
        with contextlib.suppress(ApiError):
            await self._leases.delete(self._member_name)

    def _explain(self, error: ApiError) -> str:
        text = str(error).rstrip(".")
        without = ". Or pass --no-leader-elect, if no two copies can ever run at once"
        without = without if self._settings.shards == 1 else ""
        if error.status == 403 and "cannot " in error.message:
            verbs = ", ".join(verbs_needed(self._settings.shards))
            needs = f"In all, {_flag(self._count)} needs {verbs} on them"
            return f"{text}. {needs}, which `reconciler manifests` grants{without}"
        if error.status == 404:
            cure = "Create it, or name another with --leader-elect-resource-namespace"
            return f"{text}. {cure}{without}"
        return text

    async def _round(self) -> None:
        if self.tenure.fencing:
            return  # Our member Lease expires, so others take our share if a worker will not die.
        started = clock.now()
        if self._settings.shards > 1:
            await self._announce()
        await self._read_leases()
        if not await self._agree_on_count():
            return
        share = fair_share(self.identity, self._members(), self._settings.shards)
        first, now = self.names[0], clock.now()
        if self._other.holds(
            self.seen.get(first) if self._expiry.is_held(first, now) else None, now
        ):
            share = 0
        kept = self._keep_at_most(share)
        if kept < share and not self.tenure.fencing:
            await self._take(share - kept, started)
        if not self.tenure.holdings and not self._standing_by:
            log.info("Standing by, with warm caches: no Lease is free for this replica yet.")
        self._standing_by = not self.tenure.holdings
        if self._settings.shards > 1:
            await self._remove_leftovers()

    def _keep_at_most(self, share: int) -> int:
        """Hand over idle shards first, and last those with the oldest runs, which may hang."""
        holdings = self.tenure.holdings
        kept = [shard for shard, holding in holdings.items() if holding.state != "draining"]
        if len(kept) > share:
            kept.sort(key=lambda shard: min(self._runner.runs_of(shard), default=(math.inf, "")))
            for shard in kept[share:]:
                self.tenure.hand_over(shard)
        return min(len(kept), share)

    async def _announce(self) -> None:
        """Before reading, so that of two replicas that start together one sees the other."""
        name = self._member_name
        try:
            self.seen[name] = await self._leases.hold(name, self.seen.get(name))
        except (Conflict, NotFound):
            self.seen[name] = await self._leases.hold(name, await self._leases.get(name))

    async def _read_leases(self) -> None:
        first = self.names[0]
        found = {}
        if self._settings.shards == 1 and (lease := await self._leases.get(first)):
            found[first] = lease
        were_shards = not self._count_is_agreed or (first in found and found[first].shards > 1)
        if self._settings.shards > 1 or were_shards:
            found |= {lease.name: lease for lease in await self._leases.all()}
            # One that another program made, or that lost its label, is not in the list.
            for name in self._unlisted - found.keys():
                if lease := await self._leases.get(name):
                    found[name] = lease
        now = clock.now()
        for name, lease in found.items():
            duration = (lease.duration or self._settings.lease_duration) if lease.holder else 0
            self._expiry.observe(name, lease.spec, duration=duration, now=now)
        self._expiry.observe_deletions(set(found), now)
        self.seen = found

    async def _agree_on_count(self) -> bool:
        """With different counts, two replicas would both own some keys."""
        shards, first, now = self._count, self.seen.get(self.names[0]), clock.now()
        is_on_record = first.shards == shards if first else shards == 1
        if is_on_record and self._count_is_agreed:
            return True
        others = [
            lease
            for lease in self.seen.values()
            if lease.shards != shards and self._expiry.is_held(lease.name, now)
        ]
        # Whoever started under the earlier record has announced itself, and must leave first.
        self._count_is_agreed = is_on_record and not others
        if is_on_record:
            return self._count_is_agreed
        for lease in others:
            if self._expiry.is_being_renewed(lease.name, now):
                raise SetupError(
                    f"Replica {lease.holder} runs with {_flag(lease.shards)}, and this one with "
                    f"{_flag(shards)}. Use the same, or stop all replicas before you change it."
                )
        if others:
            holder = f"{others[0].holder} with {_flag(others[0].shards)}"
            message = f"Lease {others[0].name} was held by {holder}. Waiting for it to expire."
            self._warnings.warn("count", message)
        if others or self._expiry.is_held(self.names[0], now):
            return False
        await self._leases.vacate(self.names[0], first)
        await self._read_leases()
        return await self._agree_on_count()

    def _members(self) -> list[str]:
        if self._settings.shards == 1:
            return [self.identity]
        now = clock.now()
        alive = [
            (lease.spec.get("acquireTime", ""), lease.holder)
            for lease in self._member_leases()
            if lease.shards == self._count
            and lease.scope in (None, self._leases.scope)
            and self._expiry.is_held(lease.name, now)
        ]
        return [identity for _, identity in sorted(alive)]

    def _member_leases(self) -> list[Lease]:
        prefix = member_lease_name(self._operator)
        return [lease for name, lease in self.seen.items() if name.startswith(prefix)]

    async def _take(self, most: int, round_started: float) -> None:
        now = clock.now()
        free = [
            shard
            for shard, name in enumerate(self.names)
            if shard not in self.tenure.holdings
            and shard not in self.tenure.releasing
            and (self._names_us(name) or not self._expiry.is_held(name, now))
        ]
        random.shuffle(free)  # Replicas that read together then claim different ones.
        wanted = sorted(free, key=lambda shard: not self._names_us(self.names[shard]))[:most]
        self._claimed = set(wanted)
        results = await asyncio.gather(*map(self._claim, wanted), return_exceptions=True)
        taken = {
            shard: Holding(lease, now)
            for shard, lease in zip(wanted, results, strict=True)
            if isinstance(lease, Lease)
        }
        # After so long we may have passed for dead, and the count may have been changed.
        is_stale = clock.now() - round_started > self._settings.lease_duration
        # What is not added still names us at the next read.
        if taken and not (is_stale or self.tenure.fencing):
            self.tenure.add(taken)
        for result in results:
            if isinstance(result, BaseException):
                raise result

    async def _claim(self, shard: int) -> Lease | None:
        name = self.names[shard]
        try:
            return await self._leases.hold(name, self.seen.get(name))
        except Conflict:
            if name not in self.seen:
                self._unlisted.add(name)
            return None

    def _names_us(self, name: str) -> bool:
        return name in self.seen and self.seen[name].holder == self.identity

    async def _remove_leftovers(self) -> None:
        """Leases of dead replicas or of a larger count. Each newcomer would wait them out."""
        now, ours = clock.now(), {self._member_name, *self.names}
        for name, lease in self.seen.items():
            is_leftover = name not in ours and is_shard_or_member(self._operator, name)
            if is_leftover and not self._expiry.is_held(name, now):
                await self._leases.delete(name, unless_changed=lease)


def _flag(shards: int) -> str:
    if shards > BY_CLUSTER:
        return f"--replica-shards {shards - BY_CLUSTER} --shard-by cluster"
    if shards > BY_NAMESPACE:
        return f"--replica-shards {shards - BY_NAMESPACE} --shard-by namespace"
    return "--leader-elect" if shards == 1 else f"--replica-shards {shards}"
