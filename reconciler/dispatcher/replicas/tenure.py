"""The Leases that this replica holds: renewing them, and fencing the workers when that fails.

To fence is to make sure that the workers are dead before another replica may take a Lease.
"""

import asyncio
import math
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from reconciler.dispatcher import clock
from reconciler.dispatcher.lateness import ADVICE
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.settings import ElectionSettings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, Conflict, NotFound
from reconciler.kube.leases import Lease, Leases
from reconciler.text import some

# We stop the workers this much before the watchdog would, so that no key is blamed for it.
HEAD_START = 0.05


class ShardRunner(Protocol):
    """What runs the keys of the shards that we hold: the rest of the dispatcher."""

    def fence(self, deadline: float | None) -> None:
        """Nothing may run after this time, whatever becomes of the dispatcher."""

    def late_since(self, start: float) -> float:
        """For how many seconds since then the event loop has been held up."""

    def serve(self, shards: frozenset[int], held: frozenset[int]) -> None:
        """From now on, start runs in exactly these shards, and watch for all that are `held`."""

    def runs_of(self, shard: int) -> list[tuple[float, str]]:
        """The start and the key of each run in progress, oldest first."""

    async def catch_up(self) -> None:
        """Return once the cache is no older than the cluster was at this call."""

    async def kill_workers(self) -> None: ...


@dataclass(eq=False)
class Holding:
    lease: Lease
    renewed_at: float  # When the last good renewal was sent, since it counts from no earlier.
    # It only moves forward, and runs start only while it is "serving".
    state: Literal["catching up", "serving", "draining"] = "catching up"
    renewing: asyncio.Task[None] | None = None
    release_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Tenure:
    """Follows each Lease from when it is taken until it is released or lost."""

    def __init__(
        self, settings: ElectionSettings, leases: Leases, runner: ShardRunner, tasks: Tasks
    ) -> None:
        # By shard. A shard leaves only once its runs have ended, or their workers are being killed.
        self.holdings: dict[int, Holding] = {}
        # No longer held, and not to be taken again until the write that frees them has ended.
        self.releasing: dict[int, Holding] = {}
        # The workers of a lost Lease are still being killed. Meanwhile nothing is held.
        self.fencing = False
        # The oldest renewal plus the renew deadline. The watchdog kills the workers at this time.
        self._deadline = math.inf
        self._alarm: asyncio.TimerHandle | None = None  # Set for HEAD_START before the deadline.
        self._leases = leases
        self._renewals = replace(leases, timeout=settings.renew_deadline)
        self._runner = runner
        self._tasks = tasks
        self._renew_deadline = settings.renew_deadline
        self._retry_period = settings.retry_period
        self._warnings = ThrottledWarnings()

    def add(self, taken: dict[int, Holding]) -> None:
        self.holdings |= taken
        self._update_serving()
        self._update_deadline()
        for shard, holding in taken.items():
            holding.renewing = self._tasks.start(self._keep_renewing(shard, holding))
        self._tasks.start(self._begin_serving(taken))

    def hand_over(self, shard: int) -> None:
        holding = self.holdings[shard]
        holding.state = "draining"
        self._update_serving()
        self._tasks.start(self._release_when_drained(shard, holding))

    async def release_all(self) -> None:
        """Only after every worker has been reaped."""
        # For those that are being released already, this waits.
        everything = self.releasing | self.holdings
        await asyncio.gather(*(self._release(*held) for held in everything.items()))

    async def _begin_serving(self, taken: dict[int, Holding]) -> None:
        await self._runner.catch_up()
        ready = [
            holding
            for shard, holding in taken.items()
            if self.holdings.get(shard) is holding and holding.state == "catching up"
        ]
        for holding in ready:
            holding.state = "serving"
        if ready:
            self._update_serving()
            log.info("Acquired Lease %s.", some([holding.lease.name for holding in ready]))

    async def _keep_renewing(self, shard: int, holding: Holding) -> None:
        while self.holdings.get(shard) is holding:
            await asyncio.sleep(holding.renewed_at + self._retry_period - clock.now())
            await self._try_until_renewed(shard, holding)

    async def _try_until_renewed(self, shard: int, holding: Holding) -> None:
        """Repeat an attempt that fails, and send others beside one that seems to hang.

        A slow answer is as good as any until the deadline. Attempts that overlap conflict with
        each other, and each conflict costs two more requests. So the first gets half of the
        deadline to itself, if that much is left.
        """
        attempts: set[asyncio.Task[bool]] = set()
        half, hurried = self._renew_deadline / 2, self._retry_period / 2
        patience = half if clock.now() < holding.renewed_at + half else hurried
        try:
            while self.holdings.get(shard) is holding:
                attempts.add(self._tasks.start(self._attempt(shard, holding)))
                sent_at = clock.now()
                while attempts and (left := sent_at + patience - clock.now()) > 0:
                    done, attempts = await asyncio.wait(
                        attempts, timeout=left, return_when=asyncio.FIRST_COMPLETED
                    )
                    if any(attempt.result() for attempt in done):
                        return
                patience = hurried
                if not attempts:
                    await asyncio.sleep(sent_at + self._retry_period - clock.now())
        finally:
            for attempt in attempts:
                attempt.cancel()

    async def _attempt(self, shard: int, holding: Holding) -> bool:
        sent_at = clock.now()
        try:
            await self._renew(shard, holding, sent_at)
        except ApiError as error:
            # A loop that is held up lets a request time out, however quick the server was.
            if error.status or not self._held_up_since(sent_at):
                message = f"Cannot renew Lease {holding.lease.name}: {error}"
                self._warnings.warn(str(error.status), message)
            return False
        return True

    async def _renew(self, shard: int, holding: Holding, sent_at: float) -> None:
        name = holding.lease.name
        try:
            lease = await self._renewals.hold(name, holding.lease)
        except (Conflict, NotFound):
            # The answer to an earlier renewal was lost, or someone edited or deleted the Lease.
            current = await self._renewals.get(name)
            if current and current.holder != self._leases.identity:
                if self.holdings.get(shard) is holding:
                    self._give_up_all(f"Lease {name} is now held by {current.holder or 'nobody'}")
                return
            lease = await self._renewals.hold(name, current)
        holding.lease = lease
        if clock.now() >= self._deadline:
            self._expire()  # We were frozen, and the workers are dead by now.
        elif self.holdings.get(shard) is holding:
            holding.renewed_at = sent_at
            self._update_deadline()

    async def _release_when_drained(self, shard: int, holding: Holding) -> None:
        report_at = clock.now() + self._renew_deadline
        while self._runner.runs_of(shard) and self.holdings.get(shard) is holding:
            if clock.now() > report_at:
                name = holding.lease.name
                keys = some([key for _, key in self._runner.runs_of(shard)])
                message = f"Lease {name} is handed over once {keys} has run. Its other keys wait."
                self._warnings.warn(f"draining {shard}", message)
            await asyncio.sleep(0.02)
        await self._release(shard, holding)

    async def _release(self, shard: int, holding: Holding) -> None:
        async with holding.release_lock:
            if self.holdings.get(shard) is not holding:
                return
            self.releasing[shard] = self.holdings.pop(shard)
            if holding.renewing:
                holding.renewing.cancel()
            self._update_serving()
            self._update_deadline()
            name = holding.lease.name
            try:
                if await self._leases.release(name, holding.lease):
                    log.info("Released Lease %s.", name)
            except ApiError as error:
                log.warning("Cannot release Lease %s, so it is left to expire: %s", name, error)
            finally:
                del self.releasing[shard]

    def _update_serving(self) -> None:
        serving = (shard for shard, held in self.holdings.items() if held.state == "serving")
        self._runner.serve(frozenset(serving), frozenset(self.holdings))

    def _update_deadline(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if not self.holdings:
            self._deadline = math.inf
            if not self.fencing:
                self._runner.fence(None)
            return
        oldest = min(holding.renewed_at for holding in self.holdings.values())
        self._deadline = oldest + self._renew_deadline
        self._runner.fence(self._deadline)
        delay = self._deadline - HEAD_START - clock.now()
        self._alarm = asyncio.get_running_loop().call_later(delay, self._expire)

    def _expire(self) -> None:
        if self.holdings:
            why = f"A Lease was not renewed within {self._renew_deadline:g} s"
            if late := self._held_up_since(self._deadline - self._renew_deadline):
                why += f", because the dispatcher's loop was held up for {late:.1f} s"
            self._give_up_all(why, ADVICE if late else "")

    def _held_up_since(self, start: float) -> float:
        """0 unless it was for long enough to explain a missed renewal."""
        late = self._runner.late_since(start)
        return late if late > (self._renew_deadline - self._retry_period) / 2 else 0

    def _give_up_all(self, why: str, advice: str = "") -> None:
        """Workers serve all our shards at once, so to lose one Lease is to give up all."""
        log.error(
            "%s", f"{why}. The workers are killed, and this replica stands by. {advice}".strip()
        )
        self.holdings, self.fencing = {}, True
        self._update_serving()
        self._update_deadline()
        self._tasks.start(self._kill_workers())

    async def _kill_workers(self) -> None:
        await self._runner.kill_workers()
        self.fencing = False
        self._update_deadline()
