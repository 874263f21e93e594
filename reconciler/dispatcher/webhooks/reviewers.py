"""The review workers, and handing each review to one with room.

A review has no side effect, so one whose worker was lost can simply be made again.
"""

import asyncio
import itertools
from dataclasses import dataclass, field

from reconciler import wire
from reconciler.declared import CONVERSION_PATH
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.keeper import Keeper, KeeperTools
from reconciler.dispatcher.pool.last_words import last_stack, runs_in, without_our_frames
from reconciler.dispatcher.pool.worker import Worker
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.wire.work import Webhook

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
    is_spent: bool = False  # It serves on until its successor is ready.
    is_silent: bool = False  # It has died, or has been asked about a late hook and not answered.

    def has_room_for(self, call: _Call, slots: int) -> bool:
        alike = [one for one in self.calls.values() if one.is_conversion == call.is_conversion]
        if alike and (call.is_suspected or alike[0].is_suspected):
            return False
        return not self.is_silent and call.run.controller in self.paths and len(alike) < slots


class Reviewers(Keeper):
    """Keeps the workers that answer webhooks, and the one queue of reviews that they share."""

    def __init__(self, tools: KeeperTools) -> None:
        super().__init__(tools)
        self.seats: dict[int, Reviewer] = {}
        self.waiting: list[_Call] = []  # Oldest first.
        self._all: dict[Worker, Reviewer] = {}  # Also those that are finishing their reviews.
        self._numbers = itertools.count(1)
        self._reloads = 0
        self._warnings = ThrottledWarnings()
        for seat in range(self._settings.webhook_workers):
            self._fill(seat)

    def seat_name(self, seat: int) -> str:
        return f"review-{seat}"

    async def review(self, path: str, body: bytes, seconds: float) -> wire.Reviewed:
        """If this is cancelled while the review waits, it is dropped."""
        if len(self.waiting) >= MAX_WAITING:
            message = f"{MAX_WAITING} reviews are waiting, so further ones fail."
            self._warnings.warn("full", f"{message} Raise --webhook-workers or --threads.")
            return wire.Reviewed(0, 503)
        loop = asyncio.get_running_loop()
        run = wire.Run(next(self._numbers), path, "", 1, Webhook(body), timeout=seconds)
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
            if not reviewer.is_spent:
                self._backoffs[reviewer.worker.seat].reset()
                self._order_successor(reviewer)

    @property
    def are_current(self) -> bool:
        fresh = {seat for seat, one in self.seats.items() if not one.is_spent}
        return len(fresh | self.boot_errors.keys()) == self._settings.webhook_workers

    def check(self, now: float) -> None:
        super().check(now)
        for one in self.seats.values():
            if not one.is_spent and (excess := self._excess_memory(one.worker)):
                self._replace(one, excess)

    def answered(self, worker: Worker, answer: wire.Reviewed) -> None:
        reviewer = self._all[worker]
        call = reviewer.calls.pop(answer.run)
        if call.timer:
            call.timer.cancel()
        call.settle(answer)
        reviewer.is_silent = worker.has_ended if reviewer.is_silent else False
        worker.count_run()
        self._retire_if_done(reviewer)
        self._hand_out()

    def located(self, worker: Worker, message: wire.Cancelled) -> None:
        reviewer = self._all[worker]
        reviewer.is_silent = worker.has_ended
        if call := reviewer.calls.get(message.run):
            log.error("%s", call.lateness, extra={"trace": message.stack})
        self._hand_out()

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
            reviewer.worker.kill()
        self._retire_if_done(reviewer)

    def _replace(self, reviewer: Reviewer, why: str) -> None:
        if not reviewer.is_spent:
            self._count_replacement(reviewer.worker, why)
            self._order_successor(reviewer)

    def _order_successor(self, reviewer: Reviewer) -> None:
        reviewer.is_spent = True
        self._fill(reviewer.worker.seat)

    def _retire_if_done(self, reviewer: Reviewer) -> None:
        worker = reviewer.worker
        if self.seats.get(worker.seat) is reviewer:
            return
        if not reviewer.calls:
            self._dismiss(worker)
        elif all(call.is_overdue for call in reviewer.calls.values()):
            worker.kill()

    def _withdraw(self, worker: Worker) -> None:
        if reviewer := self._all.get(worker):
            if not (reviewer.is_spent or worker.leaving):
                self._count_death(worker, was_idle=not (reviewer.calls or worker.finished_runs))
            reviewer.is_silent = True
            self._order_successor(reviewer)

    def _ended(self, worker: Worker) -> None:
        reviewer = self._all.pop(worker, None)
        if reviewer is None:
            return
        calls, stack = list(reviewer.calls.values()), last_stack(worker.process.last_words.take())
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

    def _needs_worker(self, seat: int) -> bool:
        return seat not in self.seats or self.seats[seat].is_spent

    def _launch(self, seat: int) -> Worker:
        worker = super()._launch(seat)
        self._processes.exempt_from_lease(worker.process)  # A review cannot write.
        return worker

    async def _seat_new_worker(self, seat: int) -> None:
        reloads = self._reloads
        worker = await self._spawn(seat)
        # Someone else's request waits for a review, so that does not queue behind the runs.
        await self._start(worker, is_throttled=False)
        assert worker.declared is not None
        reviewer = Reviewer(worker, frozenset(worker.declared.operator.webhook_paths))
        earlier, self.seats[seat], self._all[worker] = self.seats.get(seat), reviewer, reviewer
        self.boot_errors.pop(seat, None)
        if worker.has_ended:
            self._withdraw(worker)
        elif reloads != self._reloads:  # It may have imported the old code.
            reviewer.is_spent = True
            self._backoffs[seat].reset()
        if earlier:
            self._retire_if_done(earlier)
        self._hand_out()
