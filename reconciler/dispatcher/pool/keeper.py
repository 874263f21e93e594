"""Keeping a worker in each seat: booting, respawning with a backoff, and stopping."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from reconciler import wire
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.processes import Processes
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.retrying import Backoff
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import SetupError
from reconciler.kube.access import Access
from reconciler.text import some

BOOT_TIMEOUT = 300
MIN_TEARDOWN = 3  # What an idle worker gets to exit, however short --shutdown-timeout is.
STABLE_AFTER = 10  # A worker that dies idle and younger than this counts as a failed boot.


class KeeperTools(NamedTuple):
    settings: Settings
    processes: Processes
    channel: Channel
    tasks: Tasks
    access: Callable[[], Access]


class Keeper(ABC):
    """The rules that all workers live by. A subclass gives its workers their work."""

    def __init__(self, tools: KeeperTools) -> None:
        self._settings, self._processes, self._channel, self._tasks, self._access = tools
        self.workers: dict[int, Worker] = {}  # By id, with those that are booting or leaving.
        self.restarts: Counter[int] = Counter()
        self.boot_errors: dict[int, str] = {}  # The first line of each, until a worker is seated.
        self._filling: dict[int, asyncio.Task[None]] = {}
        self._backoffs: dict[int, Backoff] = defaultdict(lambda: Backoff(0.5, 30))
        self._closed = False

    @abstractmethod
    def seat_name(self, seat: int) -> str: ...

    @abstractmethod
    def _needs_worker(self, seat: int) -> bool: ...

    @abstractmethod
    async def _seat_new_worker(self, seat: int) -> None:
        """Make one attempt, which raises SetupError if the worker cannot start."""

    @abstractmethod
    def _withdraw(self, worker: Worker) -> None:
        """Send it nothing more: it is dead, or about to be."""

    @abstractmethod
    def _ended(self, worker: Worker) -> None:
        """Settle the work of a dead worker, whose last messages have been read."""

    def broadcast(self, message: wire.ToWorker) -> None:
        for worker in self.workers.values():
            self._channel.post(worker.id, message)
        self._channel.flush()

    def check(self, now: float) -> None:
        """Enforce the limits of time and memory. The dispatcher calls this at every tick."""
        limit = max(self._settings.shutdown_timeout, MIN_TEARDOWN)
        for worker in self.workers.values():
            since = worker.told_to_exit_at
            if since and now - since > limit and not worker.killed:
                log.warning("Worker %s did not finish its teardown in time.", worker.name)
                worker.kill()

    def needs_checks(self) -> bool:
        """Whether `check` could find anything soon, unless a run starts or ends first."""
        has_limit = bool(self._settings.max_worker_memory)
        return any(
            one.leaving
            or not one.ready
            or one.may_time_out
            or (has_limit and one.finished_runs + len(one.runs))
            for one in self.workers.values()
        )

    def exit_if_idle(self, worker: Worker) -> None:
        if not worker.runs and worker.told_to_exit_at is None:
            worker.told_to_exit_at = clock.now()
            self._channel.send(worker.id, wire.Exit())

    async def close(self, timeout: float) -> bool:
        """Drain and stop every worker. False if one had to be killed in a run or its teardown."""
        self._closed = True
        self._stop_filling()
        workers = list(self.workers.values())
        self._dismiss_all(workers)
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
        workers = list(self.workers.values())
        for worker in workers:
            self._withdraw(worker)
            worker.kill()
        await until_gone(workers)

    # Starting.

    def _fill(self, seat: int) -> None:
        if seat not in self._filling and not self._closed and self._needs_worker(seat):
            self._filling[seat] = self._tasks.start(self._keep_trying(seat))

    def _stop_filling(self) -> None:
        while self._filling:
            self._filling.popitem()[1].cancel()

    async def _keep_trying(self, seat: int) -> None:
        backoff, last_error = self._backoffs[seat], ""
        while self._needs_worker(seat):
            await asyncio.sleep(backoff.next_delay() * (backoff.failures > 1))
            try:
                await self._seat_new_worker(seat)
            except SetupError as error:
                summary, _, trace = str(error).partition("\n")
                trace = "" if str(error) == last_error else trace
                self.boot_errors[seat], last_error = summary, str(error)
                message = "Worker %s cannot start, and will be tried again: %s"
                log.error(message, self.seat_name(seat), summary, extra={"trace": trace})
        del self._filling[seat]

    def _launch(self, seat: int) -> Worker:
        name = self.seat_name(seat)
        return Worker(seat, name, self._processes.launch(name))

    async def _spawn(self, seat: int) -> Worker:
        """A new worker that has imported the operator. Raises SetupError with the reason."""
        worker = self._launch(seat)
        self.workers[worker.id] = worker
        self._processes.on_death(worker.process, lambda: self._died(worker))
        await self._boot_step(worker, lambda: worker.declared is not None, "importing the operator")
        return worker

    async def _start(self, worker: Worker, *, is_throttled: bool) -> None:
        """Hand over the credentials, and wait for the lifespan."""
        self._channel.send(worker.id, wire.Start(self._access(), is_throttled))
        await self._boot_step(worker, lambda: worker.ready, "in its lifespan")

    async def _boot_step(self, worker: Worker, is_done: Callable[[], bool], doing: str) -> None:
        try:
            async with asyncio.timeout(None if self._settings.sequential else BOOT_TIMEOUT):
                while not (is_done() or worker.boot_error or worker.gone.is_set()):
                    worker.changed.clear()
                    await worker.changed.wait()
        except TimeoutError:
            worker.boot_error = f"A worker spent {BOOT_TIMEOUT} s {doing}. Make that finish."
        except asyncio.CancelledError:
            self._dismiss(worker)
            raise
        if worker.boot_error:
            worker.kill()
            raise SetupError(worker.boot_error)
        if worker.gone.is_set():
            raise SetupError(f"A worker {worker.fate} while {doing}. Its output is in the log.")

    # Replacing.

    def _excess_memory(self, worker: Worker) -> str | None:
        """What to say of a worker that is above the limit."""
        limit = self._settings.max_worker_memory
        # A new worker is not judged, or a limit that is too low would let nothing run at all.
        has_run = worker.finished_runs or worker.runs
        if limit and has_run and (used := worker.process.usage().memory) > limit:
            return f"uses {used >> 20} MiB, more than --max-worker-memory"
        return None

    def _count_replacement(self, worker: Worker, why: str) -> None:
        log.warning("Worker %s %s, and is replaced.", worker.name, why)
        self.restarts[worker.seat] += 1
        self._backoffs[worker.seat].reset()

    def _count_death(self, worker: Worker, *, was_idle: bool) -> None:
        self.restarts[worker.seat] += 1
        if not (was_idle and clock.now() - worker.born_at < STABLE_AFTER):
            self._backoffs[worker.seat].reset()

    # Ending.

    def _dismiss(self, worker: Worker) -> None:
        """Let it finish its runs, tear down and exit."""
        worker.leaving = True
        if worker.declared is None:
            worker.kill()
        else:
            self.exit_if_idle(worker)

    def _dismiss_all(self, workers: Iterable[Worker]) -> None:
        for worker in workers:
            self._dismiss(worker)

    def _cut_short(self, worker: Worker) -> None:
        keys = some([run.message.key for run in worker.runs.values()], most=20)
        doing = f"running {keys}" if keys else "tearing down"
        log.warning("Worker %s is still %s, and is killed.", worker.name, doing)
        worker.kill()

    def _died(self, worker: Worker) -> None:
        self._withdraw(worker)
        self._tasks.start(self._remove(worker))

    async def _remove(self, worker: Worker) -> None:
        await self._processes.remove(worker.process)
        del self.workers[worker.id]
        worker.gone.set()
        worker.changed.set()
        self._ended(worker)


async def _alive_at(deadline: float, workers: list[Worker]) -> list[Worker]:
    """Returns sooner if all have ended."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(until_gone(workers), deadline - clock.now())
    return [worker for worker in workers if not worker.has_ended]


async def until_gone(workers: Iterable[Worker]) -> None:
    for worker in workers:
        await worker.gone.wait()
