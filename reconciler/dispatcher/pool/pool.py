"""The workers that run handlers: which serves which seat, through crashes, resizes and reloads."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence

from reconciler.core.engine import Engine
from reconciler.core.instructions import StartRun
from reconciler.core.scheduling.placement import CULPRITS, SPARE_SEATS, TRIAL_SEATS, seat_name
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.containment import Containment
from reconciler.dispatcher.pool.keeper import Keeper, KeeperTools, until_gone
from reconciler.dispatcher.pool.stopping import StopRequests
from reconciler.dispatcher.pool.worker import Worker
from reconciler.errors import SetupError
from reconciler.wire import Declared

SPARE_IDLE_SECONDS = 30

# Checks new declarations beside the old, and returns the call that puts them into force.
Prepare = Callable[[Declared, Declared | None], Awaitable[Callable[[int], None]]]


class Pool(Keeper):
    """Keeps the workers for the engine's runs, which all declare the same operator.

    A seat has slots only while a live, ready worker sits in it.
    """

    def __init__(
        self,
        tools: KeeperTools,
        engine: Engine,
        containment: Containment,
        prepare: Prepare,
        step: Callable[[], None],
    ) -> None:
        super().__init__(tools)
        self.size = self._settings.workers
        self.seats: dict[int, Worker] = {}
        self.declared: Declared | None = None  # What the seated workers declare.
        self._engine = engine
        self._containment = containment
        self._prepare = prepare
        self._step = step
        self._stopping = StopRequests(self._channel, self._settings.shutdown_timeout)
        self._reshaping = asyncio.Lock()
        self._offers_trial_seats = True

    def seat_name(self, seat: int) -> str:
        return seat_name(seat)

    def start_run(self, run: StartRun) -> None:
        """The message leaves with the channel's next flush, as does that of `stop_run`."""
        worker = self.seats[run.seat]
        worker.runs[run.message.id] = run
        worker.may_time_out = True
        self._channel.post(worker.id, run.message)

    def stop_run(self, run: int) -> None:
        for worker in self.workers.values():
            if run in worker.runs:
                self._stopping.ask(worker, [run])

    def check(self, now: float) -> None:
        for worker in self.workers.values():
            if self._containment.check(worker, now):
                self._withdraw(worker)
        for worker in self._stopping.overdue(now):
            self._withdraw(worker)
            worker.kill()
        super().check(now)
        self._mend()

    def needs_checks(self) -> bool:
        return super().needs_checks() or self._stopping.is_waiting

    async def import_operator(self) -> list[Worker]:
        """New workers for all seats, which agree on what the operator declares."""
        workers = await self._all_or_none(map(self._spawn, range(self.size)))
        if any(not _agree(one.declared, workers[0].declared) for one in workers):
            self._dismiss_all(workers)
            raise SetupError(
                "The workers disagree on what the operator declares. Its source changed while "
                "they started, or its declarations depend on chance or on the order of a set."
            )
        return workers

    async def take_over(self, workers: list[Worker]) -> list[Worker]:
        """Put these in the place of all others, or leave everything as it was and raise.

        Returns the others, which may still be finishing their runs.
        """
        declared = workers[0].declared
        assert declared is not None
        try:
            install = await self._prepare(declared, self.declared)
            await self._all_or_none(map(self._started, workers))
        except BaseException:
            self._dismiss_all(workers)
            raise
        # There is no way back from here, so a failure must stop the dispatcher.
        return await self._tasks.start(self._swap(workers, declared, install))

    async def _swap(
        self, workers: list[Worker], declared: Declared, install: Callable[[int], None]
    ) -> list[Worker]:
        earlier = [one for one in self.workers.values() if one not in workers]
        differs = not _agree(declared, self.declared)
        self.declared = None  # No seat is filled meanwhile.
        self._stop_filling()
        self._dismiss_all(earlier)
        if differs and any(worker.runs for worker in earlier):
            log.info("The declarations changed, so new runs wait until the old ones have ended.")
            await self._wait_until_idle(earlier)
        install(self.size)
        self.declared = declared
        self.boot_errors.clear()
        self._backoffs.clear()
        for worker in workers:
            self._seat(worker)
        return earlier

    async def reload(self) -> list[Worker]:
        """Returns the old workers as soon as the new ones serve."""
        async with self._reshaping:
            self._check_running()
            earlier = await self.take_over(await self.import_operator())
        log.info("Reloaded %s.", self._settings.target)
        return earlier

    async def resize(self, size: int) -> None:
        async with self._reshaping:
            self._check_running()
            added = await self._all_or_none(map(self._spawn, range(self.size, size)))
            try:
                if any(not _agree(one.declared, self.declared) for one in added):
                    raise SetupError(
                        "The operator's declarations were edited since it started. "
                        "Run `reconciler reload` first."
                    )
                await self._all_or_none(map(self._started, added))
            except BaseException:
                self._dismiss_all(added)
                raise
            self.size = size
            self._engine.resize(size)
            for worker in added:
                self._seat(worker)
            self._stop_filling()
            removed = [one for one in self.workers.values() if one.seat >= size]
            self._dismiss_all(removed)
            self.boot_errors = {seat: why for seat, why in self.boot_errors.items() if seat < size}
            self._step()
        log.info("Scaled to %d worker%s.", size, "s" * (size != 1))
        await until_gone(removed)  # Unlocked, so that a long run holds up no other change.

    def _ended(self, worker: Worker) -> None:
        was_idle = not worker.runs and not worker.killed
        self._containment.died(worker, clock.now())
        if self.seats.get(worker.seat) is worker:
            self._unseat(worker)
            self._count_death(worker, was_idle=was_idle)
        self._mend()
        self._step()

    def _mend(self) -> None:
        """Start a process for every seat that needs one, and let go of those that are spent."""
        if self.declared is None or self._closed:
            return
        for worker in list(self.seats.values()):
            if self._is_spent(worker):
                self._dismiss(worker)
        self._offer_trial_seats()
        spares = [seat for seat in SPARE_SEATS if self._engine.seat(seat).waiting]
        for seat in (*range(self.size), *spares):
            self._fill(seat)

    def _withdraw(self, worker: Worker) -> None:
        if self.seats.get(worker.seat) is worker:
            self._engine.set_slots(worker.seat, 0)

    def _needs_worker(self, seat: int) -> bool:
        return seat not in self.seats

    async def _seat_new_worker(self, seat: int) -> None:
        worker = await self._spawn(seat)
        if _agree(worker.declared, self.declared):
            self._seat(await self._started(worker))
            return
        self._dismiss(worker)
        log.warning("The operator's declarations were edited, so all workers are reloaded.")
        # The reload has a task of its own, because it cancels this one.
        if failure := await asyncio.shield(self._tasks.start(self._try_to_reload())):
            raise failure

    async def _try_to_reload(self) -> SetupError | None:
        if self._reshaping.locked():
            return None
        try:
            await self.reload()
        except SetupError as error:
            return error
        return None

    def _offer_trial_seats(self) -> None:
        """Most suspects are innocent, and must not wait for a spare that cannot start."""
        offers = self.boot_errors.keys().isdisjoint(TRIAL_SEATS)
        if offers != self._offers_trial_seats:
            self._offers_trial_seats = offers
            self._engine.offer_trial_seats(offers)
            self._step()

    def _is_spent(self, worker: Worker) -> bool:
        if excess := self._excess_memory(worker):
            self._count_replacement(worker, excess)
            return True
        is_idle = not worker.runs and clock.now() - worker.busy_at > SPARE_IDLE_SECONDS
        if worker.seat < 0 and is_idle:
            self._backoffs[worker.seat].reset()
            return True
        return False

    def _seat(self, worker: Worker) -> None:
        if self._closed or worker.has_ended:
            self._dismiss(worker)
            return
        self.seats[worker.seat] = worker
        self.boot_errors.pop(worker.seat, None)
        worker.busy_at = clock.now()
        slots = 1 if worker.seat == CULPRITS else self._settings.threads
        self._engine.set_slots(worker.seat, slots)
        self._step()

    def _unseat(self, worker: Worker) -> None:
        if self.seats.get(worker.seat) is worker:
            self._withdraw(worker)
            del self.seats[worker.seat]

    def _dismiss(self, worker: Worker) -> None:
        self._unseat(worker)
        if not worker.leaving:
            self._stopping.ask_all(worker)
        super()._dismiss(worker)

    def _check_running(self) -> None:
        if self.declared is None or self._closed:
            raise SetupError("The operator is starting or stopping. Try again when it runs.")

    async def _wait_until_idle(self, workers: Sequence[Worker]) -> None:
        deadline = clock.now() + self._settings.shutdown_timeout
        while busy := [worker for worker in workers if worker.runs]:
            if clock.now() > deadline:
                for worker in busy:
                    if not worker.killed:
                        self._cut_short(worker)
            await asyncio.sleep(0.01)

    async def _started(self, worker: Worker) -> Worker:
        await self._start(worker, is_throttled=self._settings.kube_api_qps is not None)
        return worker

    async def _all_or_none(self, boots: Iterable[Awaitable[Worker]]) -> list[Worker]:
        tasks = [asyncio.ensure_future(boot) for boot in boots]
        try:
            return await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                task.cancel()
            results = await asyncio.gather(*tasks, return_exceptions=True)
            self._dismiss_all(result for result in results if isinstance(result, Worker))
            raise


def _agree(one: Declared | None, other: Declared | None) -> bool:
    return one is not None and other is not None and one.operator == other.operator
