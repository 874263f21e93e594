"""Whose fault it is that a worker died, and where the keys that were in it run next.

Where the dying process could name the run, that run is the culprit. Otherwise its runs are
repeated together, since most deaths come from outside. Those that die again are halved, and each
half runs by itself in a spare seat: a *trial*. A key that dies alone is the culprit.

Daemons that had only just started among older ones are tried at the first death. Most often a new
or edited object is the cause, and its neighbours are then restarted only once. At the
next deaths, those that were asleep go home. A sleeper can kill through a thread or task that it
started, so they join the search if the deaths go on.

The search ends, because a trial that dies is followed only by smaller ones, and a key leaves the
search as soon as one of its runs ends.
"""

import random
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.scheduling.placement import CULPRITS, TRIAL_SEATS, WAITING_ROOM
from reconciler.core.scheduling.queue import Item, Queue, Scheduler

# A long run could be cut short for ever by one new culprit after another. After this many
# losses in a row, it runs in a trial.
MAX_LOSSES = 3
MAX_PROBATION = 64
REMEMBER_SECONDS = 3600
MAX_SPREAD_SECONDS = 60
NEW_SECONDS = 60


class Death(NamedTuple):
    """What is known of the end of a worker that we did not kill for reasons of our own."""

    runs: Collection[int]
    named: Collection[int] = ()  # The runs that are known to have caused it.
    # If it stopped answering until a timeout passed: the runs that may have frozen it.
    frozen_by: Collection[int] = ()
    asleep: Collection[int] = ()  # The daemons that are known to have been waiting.


@dataclass(slots=True)
class _Record:
    at: float  # When the key last killed a worker.
    probation: int  # The successes that take it home. This doubles each time it is sent away.
    left: int


class Blame:
    """A key is in `Queue.spares` exactly while it is in a trial, awaits one, or is on probation."""

    def __init__(self, scheduler: Scheduler, seed: int) -> None:
        self._scheduler = scheduler
        self._random = random.Random(seed)
        self._trials: deque[list[Item]] = deque()  # Those that wait for a seat.
        self._records: dict[tuple[Queue, str], _Record] = {}
        self._has_trial_seats = True

    @property
    def is_idle(self) -> bool:
        return not (self._records or self._trials)

    def judge(self, death: Death, items: dict[int, Item]) -> list[int]:
        """Return the culprits among these runs, and decide where the others are repeated."""
        for item in items.values():
            item.losses += 1
        culprits = [run for run in items if run in death.named]
        if not culprits and len(items) == 1:
            [(run, item)] = items.items()
            if death.frozen_by or item.unexplained or (item.queue, item.key) in self._records:
                return [run]
        if culprits or death.frozen_by:
            alone = [] if culprits else [run for run in items if run in death.frozen_by]
            # Each round of halving would cost a whole timeout.
            for run in alone:
                self._put_on_trial([items[run]])
            others = [item for run, item in items.items() if run not in (*culprits, *alone)]
            self._put_on_trial([item for item in others if item.losses >= MAX_LOSSES])
        else:
            self._search_among(items, death.asleep)
        return culprits

    def delay_before_repeat(self, item: Item) -> float:
        """Without a seat for trials, suspects are told apart by running at different times."""
        if self._has_trial_seats or item.losses < 2:
            return 0
        return self._random.uniform(0, min(2.0 ** min(item.losses - 2, 10), MAX_SPREAD_SECONDS))

    def is_suspected(self, item: Item) -> bool:
        return item.losses > 0 or (item.queue, item.key) in self._records

    def convict(self, item: Item, now: float, *, isolate: bool) -> None:
        item.losses = item.unexplained = 0
        spares = item.queue.spares
        record = self._records.setdefault((item.queue, item.key), _Record(now, 0, 0))
        if spares.get(item.key) != CULPRITS or record.left < record.probation:
            record.probation = min(2 * record.probation or 1, MAX_PROBATION)
        record.at, record.left = now, record.probation
        if isolate:
            self._isolate(item)
        elif spares.get(item.key) != CULPRITS:
            spares.pop(item.key, None)

    def survived(self, item: Item, *, is_done: bool) -> None:
        """Its turn has ended, and its worker lives. `is_done` if it need not be retried."""
        item.losses = item.unexplained = 0
        spares = item.queue.spares
        if spares.get(item.key) == CULPRITS:
            record = self._records[item.queue, item.key]
            record.left -= is_done
            if record.left > 0:
                return
        spares.pop(item.key, None)

    def open_trials(self) -> None:
        """Give each free seat to the trial that has waited longest."""
        if not self._trials:
            return
        scheduler = self._scheduler
        for seat in TRIAL_SEATS:
            while self._trials and not (scheduler.seat(seat).runs or scheduler.waiting_on(seat)):
                items = self._trials.popleft()
                for item in items:
                    item.queue.spares[item.key] = seat
                scheduler.move(items)

    def offer_trial_seats(self, offered: bool) -> None:
        self._has_trial_seats = offered
        if not offered:
            items = self._scheduler.waiting_in((*TRIAL_SEATS, WAITING_ROOM))
            self._trials.clear()
            for item in items:
                item.queue.spares.pop(item.key, None)
            self._scheduler.move(items)

    def tidy(self, now: float, is_gone: Callable[[Queue, str], bool]) -> Job[None]:
        for step in steps(list(self._records)):
            for queue, key in step:
                record = self._records.get((queue, key))
                is_old = record and now - record.at > REMEMBER_SECONDS
                # One that is still failing or running keeps its seat, however long ago it crashed.
                is_busy = queue.spares.get(key) == CULPRITS and key in queue.items
                if queue.closed or is_gone(queue, key) or (is_old and not is_busy):
                    self._records.pop((queue, key), None)
                    if queue.spares.get(key) == CULPRITS:
                        del queue.spares[key]
            yield

    def _search_among(self, items: dict[int, Item], asleep: Collection[int]) -> None:
        suspects, newcomers = [], []
        oldest = max((it.lived for it in items.values()), default=0)  # Only daemons have an age.
        is_any_awake = any(item.losses > 1 for run, item in items.items() if run not in asleep)
        for run, item in items.items():
            record = self._records.get((item.queue, item.key))
            has_alibi = is_any_awake and run in asleep and 1 < item.losses <= MAX_LOSSES
            if record:  # It has killed before, so it is tried alone at once.
                record.left = max(record.left, 1)
                self._isolate(item)
            elif has_alibi:
                item.queue.spares.pop(item.key, None)
            elif item.losses > 1:
                suspects.append(item)
            elif not item.queue.slots_per_run and item.lived < min(oldest / 2, NEW_SECONDS):
                newcomers.append(item)
            item.unexplained += 1
        self._put_on_trial(newcomers)
        middle = len(suspects) // 2
        self._put_on_trial(suspects[:middle])
        self._put_on_trial(suspects[middle:])

    def _isolate(self, item: Item) -> None:
        if item.queue.slots_per_run:
            item.queue.spares[item.key] = CULPRITS
        else:  # The one slot of that seat would not keep it from running beside other culprits.
            self._put_on_trial([item])

    def _put_on_trial(self, items: list[Item]) -> None:
        items = [item for item in items if item.queue.spares.get(item.key) != CULPRITS]
        for item in items:
            if self._has_trial_seats:
                item.queue.spares[item.key] = WAITING_ROOM
            else:
                item.queue.spares.pop(item.key, None)
        if items and self._has_trial_seats:
            self._trials.append(items)
