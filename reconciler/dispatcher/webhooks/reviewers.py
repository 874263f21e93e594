"""The review workers: keeping one in each seat, and handing each review to one with room.

A review has no side effect, so one whose worker was lost can simply be made again.
"""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from reconciler import wire
from reconciler.declared import CONVERSION_PATH
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.channel import Channel
from reconciler.dispatcher.pool.last_words import last_stack, runs_in, without_our_frames
from reconciler.dispatcher.pool.pool import STABLE_AFTER, until_gone
from reconciler.dispatcher.pool.processes import MIN_TEARDOWN, Processes
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.retrying import Backoff, ThrottledWarnings
from reconciler.dispatcher.settings import Settings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import SetupError
from reconciler.wire.work import Review

MAX_WAITING = 256
GRACE_SECONDS = 0.5  # For a worker to show that it is alive, and for a late hook to end.


@dataclass(eq=False)
class _Call:
    run: wire.Run
    answer: asyncio.Future[wire.Reviewed]
    is_suspected: bool = False  # It was in a worker that died, so it runs alone.
    is_overdue: bool = False
    timer: asyncio.TimerHandle | None = None

    @property
    def is_conversion(self) -> bool:
        """Those have slots of their own, since a hook's read may wait for one."""
        return self.run.controller == CONVERSION_PATH

    @property
    def lateness(self) -> str:
        return f"The hook at {self.run.controller} did not answer in {self.run.timeout:g} s."

    def settle(self, answer: wire.Reviewed) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


@dataclass(eq=False)
class Reviewer:
    worker: Worker
    paths: frozenset[str]
    calls: dict[int, _Call] = field(default_factory=dict)
    spent: asyncio.Event = field(default_factory=asyncio.Event)  # It serves on until its successor.
    is_silent: bool = False  # It has died, or has been asked about a late hook and not answered.

    def has_room_for(self, call: _Call, slots: int) -> bool:
        alike = [one for one in self.calls.values() if one.is_conversion == call.is_conversion]
        if alike and (call.is_suspected or alike[0].is_suspected):
            return False
        return not self.is_silent and call.run.controller in self.paths and len(alike) < slots


class Reviewers:
    def __init__(
        self,
        settings: Settings,
        channel: Channel,
        tasks: Tasks,
        processes: Callable[[Callable[[Worker], None], Callable[[Worker], None]], Processes],
    ) -> None:
        self.processes = processes(self._died, self._ended)
        self.seats: dict[int, Reviewer] = {}
        self.boot_errors: dict[int, str] = {}
        self.restarts: Counter[int] = Counter()
        self.waiting: list[_Call] = []  # Oldest first.
        self._settings = settings
        self._channel = channel
        self._all: dict[Worker, Reviewer] = {}  # Also those that are finishing their reviews.
        self._numbers = itertools.count(1)
        self._reloads = 0
        self._warnings = ThrottledWarnings()
        self._keepers = [tasks.start(self._keep(seat)) for seat in range(settings.webhook_workers)]

    async def review(self, path: str, body: bytes, seconds: float) -> wire.Reviewed:
        """If this is cancelled while the review waits, it is dropped."""
        if len(self.waiting) >= MAX_WAITING:
            message = f"{MAX_WAITING} reviews are waiting, so further ones fail."
            self._warnings.warn("full", f"{message} Raise --webhook-workers or --threads.")
            return wire.Reviewed(0, 503)
        loop, run = (
            asyncio.get_running_loop(),
            wire.Run(next(self._numbers), path, "", 1, Review(body)),
        )
        run.timeout = seconds
        call = _Call(run, loop.create_future())
        call.timer = loop.call_later(seconds, self._expire, call)
        self.waiting.append(call)
        self._hand_out()
        try:
            return await call.answer
        finally:
            if call in self.waiting:
                self.waiting.remove(call)
                call.timer.cancel()

    def reload(self) -> None:
        self._reloads += 1
        for reviewer in self.seats.values():
            reviewer.spent.set()

    @property
    def are_current(self) -> bool:
        fresh = {seat for seat, one in self.seats.items() if not one.spent.is_set()}
        return len(fresh | self.boot_errors.keys()) == self._settings.webhook_workers

    def check(self, now: float) -> None:
        self.processes.end_slow_exits(now)
        if limit := self._settings.max_worker_memory:
            for one in self.seats.values():
                is_used = one.worker.finished_runs and not one.spent.is_set()
                if is_used and one.worker.usage().memory > limit:
                    self._replace(one, "uses more than --max-worker-memory")

    def answered(self, worker: Worker, answer: wire.Reviewed) -> None:
        reviewer = self._all[worker]
        call = reviewer.calls.pop(answer.run)
        if call.timer:
            call.timer.cancel()
        call.settle(answer)
        reviewer.is_silent = worker.has_ended if reviewer.is_silent else False
        worker.finished_runs += 1
        worker.output.run_ended()
        self._retire_if_done(reviewer)
        self._hand_out()

    def located(self, worker: Worker, message: wire.Cancelled) -> None:
        reviewer = self._all[worker]
        reviewer.is_silent = worker.has_ended
        if call := reviewer.calls.get(message.run):
            log.error("%s", call.lateness, extra={"trace": message.stack})
        self._hand_out()

    async def close(self) -> None:
        for keeper in self._keepers:
            keeper.cancel()
        workers = list(self.processes.workers.values())
        for worker in workers:
            self.processes.dismiss(worker)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(until_gone(workers), MIN_TEARDOWN)
        for worker in workers:
            self.processes.kill(worker)
        await until_gone(workers)

    def _hand_out(self) -> None:
        held_up = set[bool]()  # Nothing overtakes a suspect, or it would never be alone.
        for call in list(self.waiting):
            able = [
                one for one in self.seats.values() if one.has_room_for(call, self._settings.threads)
            ]
            if call.answer.done() or call.is_conversion in held_up:
                continue
            if able:
                reviewer = min(able, key=lambda one: len(one.calls))
                self.waiting.remove(call)
                reviewer.calls[call.run.id] = call
                self._channel.send(reviewer.worker.id, call.run)
            elif call.is_suspected:
                held_up.add(call.is_conversion)

    def _expire(self, call: _Call) -> None:
        call.is_overdue = True
        call.settle(wire.Reviewed(0, 504))
        reviewer = next((one for one in self._all.values() if call.run.id in one.calls), None)
        if reviewer is None:
            cure = next(iter(self.boot_errors.values()), "Raise --webhook-workers or --threads.")
            self._warnings.warn("late", f"A review found no free worker in time. {cure}")
        elif not reviewer.worker.debugging:
            reviewer.is_silent = True
            self._channel.send(reviewer.worker.id, wire.Cancel(call.run.id))
            loop = asyncio.get_running_loop()
            call.timer = loop.call_later(GRACE_SECONDS, self._give_up, reviewer, call)

    def _give_up(self, reviewer: Reviewer, call: _Call) -> None:
        """Nothing but the end of its process stops a thread."""
        self._replace(reviewer, f"is still in the hook at {call.run.controller}")
        if reviewer.is_silent:
            log.error("%s Its worker did not respond either.", call.lateness)
            self.processes.kill(reviewer.worker)
        self._retire_if_done(reviewer)

    def _replace(self, reviewer: Reviewer, why: str) -> None:
        if not reviewer.spent.is_set():
            log.warning("Worker %s %s, and is replaced.", reviewer.worker.name, why)
            self.restarts[reviewer.worker.seat] += 1
            reviewer.spent.set()

    def _retire_if_done(self, reviewer: Reviewer) -> None:
        worker = reviewer.worker
        if self.seats.get(worker.seat) is reviewer:
            return
        if not reviewer.calls:
            self.processes.dismiss(worker)
        elif all(call.is_overdue for call in reviewer.calls.values()):
            self.processes.kill(worker)

    def _died(self, worker: Worker) -> None:
        if reviewer := self._all.get(worker):
            self.restarts[worker.seat] += not (reviewer.spent.is_set() or worker.leaving)
            reviewer.is_silent = True
            reviewer.spent.set()

    def _ended(self, worker: Worker) -> None:
        reviewer = self._all.pop(worker, None)
        if reviewer is None:
            return
        calls, stack = list(reviewer.calls.values()), last_stack(worker.last_words.take())
        culprits = [one for one in calls if one.run.id in runs_in(stack) or len(calls) == 1]
        culprits = [] if worker.killed else culprits or [it for it in calls if it.is_suspected]
        if not (worker.killed or worker.told_to_exit_at):
            where = "".join(f", in the hook at {one.run.controller}" for one in culprits[:1])
            trace = {"trace": without_our_frames(stack)}
            log.error("Worker %s %s%s.", worker.name, worker.fate, where, extra=trace)
        for call in culprits:
            call.settle(wire.Reviewed(0, 500, outcome="crashed"))
        for call in reversed(calls):
            if not call.answer.done():
                call.is_suspected |= not (worker.killed or culprits)
                self.waiting.insert(0, call)
            elif call.timer:
                call.timer.cancel()
        self._hand_out()

    async def _keep(self, seat: int) -> None:
        backoff = Backoff(0.5, 30)
        while True:
            await asyncio.sleep(backoff.next_delay() * (backoff.failures > 1))
            reloads = self._reloads
            try:
                worker = await self.processes.spawn(seat)
                await self.processes.start(worker)
            except SetupError as error:
                summary, _, trace = str(error).partition("\n")
                self.boot_errors[seat] = summary
                message = "A review worker cannot start, and will be tried again: %s"
                log.error(message, summary, extra={"trace": trace})
                continue
            assert worker.declared is not None
            reviewer = Reviewer(worker, frozenset(worker.declared.operator.webhook_paths))
            earlier, self.seats[seat], self._all[worker] = self.seats.get(seat), reviewer, reviewer
            self.boot_errors.pop(seat, None)
            if worker.has_ended:
                self._died(worker)
            if earlier:
                self._retire_if_done(earlier)
            self._hand_out()
            if reloads == self._reloads:
                await reviewer.spent.wait()
            reviewer.spent.set()
            # Only one that dies young and idle is a failed start.
            is_young = clock.now() - worker.born_at < STABLE_AFTER
            if not (is_young and worker.has_ended and not (reviewer.calls or worker.finished_runs)):
                backoff.reset()
