"""Which process serves which seat: replacing the dead, resizing and reloading."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from reconciler.core.engine import Engine
from reconciler.core.scheduling.placement import CULPRITS, SPARE_SEATS, TRIAL_SEATS, seat_name
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.processes import MIN_TEARDOWN, Processes
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.retrying import Backoff
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import SetupError
from reconciler.text import some
from reconciler.wire import Declared

SPARE_IDLE_SECONDS = 30
STABLE_AFTER = 10  # A worker that dies idle and younger than this counts as a failed boot.

# Checks new declarations beside the old, and returns the call that puts them into force.
Prepare = Callable[[Declared, Declared | None], Awaitable[Callable[[int], None]]]


@dataclass(eq=False)
class Pool:
    """A seat has slots only while a live, ready worker sits in it."""

    _settings: Settings
    _engine: Engine
    _processes: Processes
    _tasks: Tasks
    _prepare: Prepare
    _step: Callable[[], None]

    def __post_init__(self) -> None:
        self.size = self._settings.workers
        self.seats: dict[int, Worker] = {}
        self.declared: Declared | None = None  # What the seated workers declare.
        self.restarts: Counter[int] = Counter()
        self.boot_errors: dict[int, str] = {}
        self._filling: dict[int, asyncio.Task[None]] = {}
        self._backoffs: dict[int, Backoff] = defaultdict(lambda: Backoff(0.5, 30))
        self._reshaping = asyncio.Lock()
        self._closed = False
        self._offers_trial_seats = True

    async def import_operator(self) -> list[Worker]:
        """New workers for all seats, which agree on what the operator declares."""
        workers = await self._all_or_none(map(self._processes.spawn, range(self.size)))
        if any(not _agree(one.declared, workers[0].declared) for one in workers):
            self._dismiss(workers)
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
            self._dismiss(workers)
            raise
        # There is no way back from here, so a failure must stop the dispatcher.
        return await self._tasks.start(self._swap(workers, declared, install))

    async def _swap(
        self, workers: list[Worker], declared: Declared, install: Callable[[int], None]
    ) -> list[Worker]:
        earlier = [one for one in self._processes.workers.values() if one not in workers]
        differs = not _agree(declared, self.declared)
        self.declared = None  # No seat is filled meanwhile.
        self._stop_filling()
        self._dismiss(earlier)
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
            added = await self._all_or_none(map(self._processes.spawn, range(self.size, size)))
            try:
                if any(not _agree(one.declared, self.declared) for one in added):
                    raise SetupError(
                        "The operator's declarations were edited since it started. "
                        "Run `reconciler reload` first."
                    )
                await self._all_or_none(map(self._started, added))
            except BaseException:
                self._dismiss(added)
                raise
            self.size = size
            self._engine.resize(size)
            for worker in added:
                self._seat(worker)
            self._stop_filling()
            removed = [one for one in self._processes.workers.values() if one.seat >= size]
            self._dismiss(removed)
            self.boot_errors = {seat: why for seat, why in self.boot_errors.items() if seat < size}
            self._step()
        log.info("Scaled to %d worker%s.", size, "s" * (size != 1))
        await until_gone(removed)  # Unlocked, so that a long run holds up no other change.

    def ended(self, worker: Worker, *, was_idle: bool) -> None:
        if self.seats.get(worker.seat) is worker:
            self._unseat(worker)
            self.restarts[worker.seat] += 1
            if not (was_idle and clock.now() - worker.born_at < STABLE_AFTER):
                self._backoffs[worker.seat].reset()
        self.mend()

    def mend(self) -> None:
        """Start a process for every seat that needs one, and let go of those that are spent."""
        if self.declared is None or self._closed:
            return
        for worker in list(self.seats.values()):
            if self._is_spent(worker):
                self._dismiss([worker])
        self._offer_trial_seats()
        spares = [seat for seat in SPARE_SEATS if self._engine.seat(seat).waiting]
        for seat in (*range(self.size), *spares):
            if seat not in self.seats and seat not in self._filling:
                self._filling[seat] = self._tasks.start(self._fill(seat))

    def withdraw(self, worker: Worker) -> None:
        """Send it nothing more: it is dead, or about to be."""
        if self.seats.get(worker.seat) is worker:
            self._engine.set_slots(worker.seat, 0)

    async def close(self, timeout: float) -> bool:
        """Drain and stop every worker. False if one had to be killed in a run or its teardown."""
        self._closed = True
        self._stop_filling()
        workers = list(self._processes.workers.values())
        self._dismiss(workers)
        began = clock.now()
        busy = [one for one in await _alive_at(began + timeout, workers) if one.runs]
        for worker in busy:
            self._cut_short(worker)
        idle = [one for one in workers if one.ready and one not in busy]
        slow = await _alive_at(began + MIN_TEARDOWN, idle)
        for worker in slow:
            self._cut_short(worker)
        await self.kill_all()
        return not (busy or slow)

    async def kill_all(self) -> None:
        workers = list(self._processes.workers.values())
        for worker in workers:
            self.withdraw(worker)
            self._processes.kill(worker)
        await until_gone(workers)

    async def _fill(self, seat: int) -> None:
        backoff = self._backoffs[seat]
        while seat not in self.seats:
            await asyncio.sleep(backoff.next_delay() * (backoff.failures > 1))
            try:
                worker = await self._processes.spawn(seat)
                if _agree(worker.declared, self.declared):
                    await self._processes.start(worker)
                    self._seat(worker)
                    continue
                self._processes.dismiss(worker)
                log.warning("The operator's declarations were edited, so all workers are reloaded.")
                # In a task of its own, because a reload cancels this one.
                if failure := await asyncio.shield(self._tasks.start(self._try_to_reload())):
                    raise failure
            except SetupError as error:
                summary, _, trace = str(error).partition("\n")
                trace = "" if self.boot_errors.get(seat) == str(error) else trace
                self.boot_errors[seat] = str(error)
                message = "Worker %s cannot start, and will be tried again: %s"
                log.error(message, seat_name(seat), summary, extra={"trace": trace})
        del self._filling[seat]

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

    def _cut_short(self, worker: Worker) -> None:
        keys = some([run.message.key for run in worker.runs.values()], most=20)
        doing = f"running {keys}" if keys else "tearing down"
        log.warning("Worker %s is still %s, and is killed.", worker.name, doing)
        self._processes.kill(worker)

    def _is_spent(self, worker: Worker) -> bool:
        limit = self._settings.max_worker_memory
        # Not before its first run, or a limit that is too low would let nothing run at all.
        has_run = worker.finished_runs or worker.runs
        if limit and has_run and (used := worker.usage().memory) > limit:
            message = "Worker %s uses %d MiB, more than --max-worker-memory, and is replaced."
            log.warning(message, worker.name, used >> 20)
            self.restarts[worker.seat] += 1
            self._backoffs[worker.seat].reset()
            return True
        is_idle = not worker.runs and clock.now() - worker.busy_at > SPARE_IDLE_SECONDS
        if worker.seat < 0 and is_idle:
            self._backoffs[worker.seat].reset()
            return True
        return False

    def _seat(self, worker: Worker) -> None:
        if self._closed or worker.has_ended:
            self._processes.dismiss(worker)
            return
        self.seats[worker.seat] = worker
        self.boot_errors.pop(worker.seat, None)
        worker.busy_at = clock.now()
        slots = 1 if worker.seat == CULPRITS else self._settings.threads
        self._engine.set_slots(worker.seat, slots)
        self._step()

    def _unseat(self, worker: Worker) -> None:
        if self.seats.get(worker.seat) is worker:
            self.withdraw(worker)
            del self.seats[worker.seat]

    def _dismiss(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            self._unseat(worker)
            self._processes.dismiss(worker)

    def _stop_filling(self) -> None:
        while self._filling:
            self._filling.popitem()[1].cancel()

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
        await self._processes.start(worker)
        return worker

    async def _all_or_none(self, boots: Iterable[Awaitable[Worker]]) -> list[Worker]:
        tasks = [asyncio.ensure_future(boot) for boot in boots]
        try:
            return await asyncio.gather(*tasks)
        except BaseException:
            for task in tasks:
                task.cancel()
            results = await asyncio.gather(*tasks, return_exceptions=True)
            self._dismiss(result for result in results if isinstance(result, Worker))
            raise


def _agree(one: Declared | None, other: Declared | None) -> bool:
    return one is not None and other is not None and one.operator == other.operator


async def _alive_at(deadline: float, workers: list[Worker]) -> list[Worker]:
    """Returns sooner if all have ended."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(until_gone(workers), deadline - clock.now())
    return [worker for worker in workers if not worker.has_ended]


async def until_gone(workers: Iterable[Worker]) -> None:
    for worker in workers:
        await worker.gone.wait()
