"""Which key runs next, and where: coalescing, delays, priority, fairness and slots.

A key has at most one `Item` in its controller's `Queue`, which is why it never runs twice at
once. That item is in exactly one state: delayed by a timer, waiting in a lane, or running.
"""

import heapq
import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from enum import Enum

from reconciler.core.pacing.jobs import STEP, Job, steps
from reconciler.core.scheduling.placement import worker_of

# While keys of high priority wait, every fifth start still goes to one of low priority.
LOW_PRIORITY_TURN = 5
# A controller with a concurrency limit could always find one seat full. After it has been
# passed over this often, we keep a slot there for it.
MAX_PASSED_OVER = 16
SWEPT_FOR_EACH_TIMER = 16  # So that a sweep outruns the timers that are set meanwhile.

Cause = tuple[str, str, str]  # What happened, to which resource, and that object's key.


def backoff(failures: int, first: float = 0.005, longest: float = 1000.0) -> float:
    return min(first * 2.0 ** min(failures - 1, 100), longest)


class Gate(Enum):
    """A reason why none of a queue's keys may start, in the words of `explain`."""

    SYNCING = "{name} starts when its caches have synced"
    THROTTLED = "the server answers a watch of {name} with 429, and runs would add to its load"
    WAKING = "the keys that {name} has returned are still being woken"


@dataclass(slots=True, eq=False)
class Seat:
    number: int
    slots: int = 0  # None are offered while no process is ready.
    slots_taken: int = 0
    runs: int = 0  # Also those that take no slot.


@dataclass(slots=True, eq=False)
class Item:
    """A key that waits, is delayed or runs. An idle key has no item."""

    queue: "Queue"
    key: str
    cause: Cause
    due: float | None = None  # When it next wants to run. It may be set during a run.
    urgent: bool = False
    waiting_in: "Lane | None" = None
    running_in: "Lane | None" = None
    failures: int = 0
    error: str = ""
    has_crashed: bool = False
    # Since a run of it last ended: the workers that died under it, and those that nothing explains.
    losses: int = 0
    unexplained: int = 0
    lived: float = 0  # For how long it had run when it was last lost.
    group: str = ""  # As of when it last joined a lane or started.
    found_in: str | None = None  # The group that a worker has found, if the cache lags.
    awaits_group: bool = False  # It is due, and in no lane until its turn in the group comes.


@dataclass(slots=True, eq=False)
class _GroupTurn:
    """The one key of a group that runs or may run next, and those behind it, oldest first."""

    current: Item
    line: deque[Item] = field(default_factory=deque)


@dataclass(slots=True, eq=False)
class Lane:
    """One controller's due keys on one seat, oldest first."""

    queue: "Queue"
    seat: Seat
    high: OrderedDict[str, Item] = field(default_factory=OrderedDict)  # Fresh changes.
    low: OrderedDict[str, Item] = field(default_factory=OrderedDict)  # First lists and resyncs.
    running: int = 0
    starts: int = 0
    served: int = 0  # The scheduler's count of starts, at this lane's latest.
    waiting_since: int = 0  # The queue's count of starts, when this lane began to wait.


@dataclass(slots=True, eq=False)
class Queue:
    """One controller's keys. They start only while no gate is shut."""

    limit: float = math.inf
    gates: set[Gate] = field(default_factory=set)  # Those that are shut. Each has one writer.
    closed: bool = False
    running: int = 0
    starts: int = 0
    items: dict[str, Item] = field(default_factory=dict)
    lanes: dict[int, Lane] = field(default_factory=dict)
    spares: dict[str, int] = field(default_factory=dict)  # The seats of keys that are kept apart.
    slots_per_run: int = 1  # Runs that never end by themselves take none.
    group_of: Callable[[str], str] | None = None  # A key's, now.

    def set_gate(self, gate: Gate, *, is_shut: bool) -> None:
        (self.gates.add if is_shut else self.gates.discard)(gate)


class Scheduler:
    """Shares the slots of all seats among all queues, and keeps their timers and groups."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.has_news = False  # A key has been asked for since the engine's last step.
        self.seats: dict[int, Seat] = {}
        self._occupied: dict[Lane, None] = {}  # Lanes in which something waits.
        # Two heaps, in which outdated timers are skipped. A sweep empties the second into the
        # first, a few at a time, and leaves those out.
        self._timers: list[tuple[float, int, Item]] = []
        self._unswept: list[tuple[float, int, Item]] = []
        self._timer_count = 0
        self._compact_at = 1024
        self._starts = 0
        self.groups: dict[str, _GroupTurn] = {}

    def seat(self, number: int) -> Seat:
        if number not in self.seats:
            self.seats[number] = Seat(number)
        return self.seats[number]

    def seat_of(self, item: Item) -> int:
        return item.queue.spares.get(item.key) or worker_of(item.group or item.key, self.workers)

    def waiting_on(self, number: int) -> int:
        lanes = (lane for lane in self._occupied if lane.seat.number == number)
        return sum(len(lane.high) + len(lane.low) for lane in lanes)

    def request(
        self, queue: Queue, key: str, cause: Cause, *, at: float, now: float, urgent: bool
    ) -> bool:
        """Keep the sooner time and the higher priority. False if a run was due by then anyway."""
        self.has_news = True
        item = queue.items.get(key)
        if item is None:
            item = queue.items[key] = Item(queue, key, cause)
        if lane := item.waiting_in:
            if urgent and not item.urgent:
                item.urgent, item.cause = True, cause
                lane.high[key] = lane.low.pop(key)
            return False
        item.urgent |= urgent
        if item.awaits_group or (item.due is not None and item.due <= at):
            return False
        item.due, item.cause = at, cause
        if item.running_in is None:
            self._arm(item, at, now)
        return True

    @property
    def timers(self) -> int:
        """Some may be outdated."""
        return len(self._timers) + len(self._unswept)

    def next_due(self) -> float:
        timers = self._sooner_timers()
        return timers[0][0] if timers else math.inf

    def fire_timers(self, now: float) -> None:
        for _ in range(STEP):
            timers = self._sooner_timers()
            if not timers or timers[0][0] > now:
                return
            due, _, item = heapq.heappop(timers)
            if _is_delayed_until(item, due):
                self._enter(item)

    def start_next(self) -> Item | None:
        """Give a slot to the next key. Its `due` and `urgent` stand until `begin`.

        If the key turns out not to be its group's next, it gets none, and has no `running_in`.
        """
        lane = self._choose_lane()
        if lane is None:
            return None
        lane.starts += 1
        from_low = not lane.high or (lane.low and lane.starts % LOW_PRIORITY_TURN == 0)
        _, item = (lane.low if from_low else lane.high).popitem(last=False)
        if not lane.high and not lane.low:
            del self._occupied[lane]
        item.waiting_in = None
        if (item.queue.group_of or item.group) and not self._takes_turn(item):
            return item
        item.running_in = lane
        self._starts += 1
        lane.queue.starts += 1
        lane.served, lane.waiting_since = self._starts, lane.queue.starts
        lane.running += 1
        lane.queue.running += 1
        lane.seat.runs += 1
        lane.seat.slots_taken += lane.queue.slots_per_run
        return item

    def begin(self, item: Item) -> None:
        """From here on, a request asks for one more run."""
        item.due, item.urgent = None, False

    def finish(self, item: Item, now: float) -> None:
        lane = item.running_in
        assert lane is not None
        item.running_in = None
        lane.running -= 1
        lane.queue.running -= 1
        lane.seat.runs -= 1
        lane.seat.slots_taken -= lane.queue.slots_per_run
        if item.group:
            self._pass_turn(item)
        if item.due is None:
            del item.queue.items[item.key]
        else:
            self._arm(item, item.due, now)

    def close(self, queue: Queue) -> None:
        """Forget a controller that no longer exists."""
        queue.closed = True
        for lane in queue.lanes.values():
            self._occupied.pop(lane, None)
        for turn in list(self.groups.values()):
            if turn.current.queue is queue and not turn.current.running_in:
                self._pass_turn(turn.current)

    def resize(self, workers: int) -> Job[None]:
        """Running keys are in no lane, so each of them moves only when its run has ended."""
        self.workers = workers
        return self._move_in_steps(self.waiting_in(self.seats))

    def waiting_in(self, seats: Container[int]) -> list[Item]:
        items: list[Item] = []
        for lane in self._occupied:
            if lane.seat.number in seats:
                items += lane.high.values()
                items += lane.low.values()
        return items

    def move(self, items: Sequence[Item]) -> None:
        """Put those that wait into the lanes of the seats that they have now."""
        for item in items:
            lane = item.waiting_in
            if lane and lane.seat.number != self.seat_of(item):
                del (lane.high if item.urgent else lane.low)[item.key]
                if not lane.high and not lane.low:
                    self._occupied.pop(lane, None)
                self._enter(item)

    def drop_outdated_timers(self) -> Job[None]:
        """Else the timer of a long delay would hold its item long after the key has gone."""
        for _ in range(0, self.timers, STEP):
            self._sweep(STEP)
            yield

    def _takes_turn(self, item: Item) -> bool:
        if self._regroup(item):
            self._enter(item)  # The lane of its new group.
            return False
        turn = self.groups.setdefault(item.group, _GroupTurn(item)) if item.group else None
        if turn and turn.current is not item:
            item.awaits_group = True
            turn.line.append(item)
        return not item.awaits_group

    def _regroup(self, item: Item) -> bool:
        group_of = item.queue.group_of
        group = (group_of(item.key) if item.found_in is None else item.found_in) if group_of else ""
        if group == item.group:
            return False
        self._pass_turn(item)
        item.group = group
        return True

    def _pass_turn(self, item: Item) -> None:
        turn = self.groups.get(item.group)
        if turn is None or turn.current is not item:
            return
        while turn.line:
            following = turn.current = turn.line.popleft()
            following.awaits_group = False
            if not following.queue.closed:
                self._join_lane(following)  # Whether it has left the group shows at its start.
                return
        del self.groups[item.group]

    def _sweep(self, count: int) -> None:
        if not self._unswept:
            self._timers, self._unswept = [], self._timers
        for timer in self._unswept[-count:]:  # A heap without its last entries is still a heap.
            if _is_delayed_until(timer[2], timer[0]) and not timer[2].queue.closed:
                heapq.heappush(self._timers, timer)
        del self._unswept[-count:]
        self._compact_at = 2 * len(self._timers) + 1024

    def _sooner_timers(self) -> list[tuple[float, int, Item]]:
        timers, unswept = self._timers, self._unswept
        return unswept if unswept and (not timers or unswept[0] < timers[0]) else timers

    def _move_in_steps(self, items: list[Item]) -> Job[None]:
        for step in steps(items):
            self.move(step)
            yield

    def _choose_lane(self) -> Lane | None:
        if len(self._occupied) == 1:  # Then there is no fairness to weigh.
            [lane] = self._occupied
            queue, seat = lane.queue, lane.seat
            has_room = seat.slots_taken * queue.slots_per_run < seat.slots
            return lane if has_room and not queue.gates and queue.running < queue.limit else None
        able = []
        kept: dict[Seat, int] = defaultdict(int)
        for lane in self._occupied:
            queue, seat = lane.queue, lane.seat
            if queue.gates or seat.slots_taken * queue.slots_per_run >= seat.slots:
                continue
            if queue.running < queue.limit:
                able.append(lane)
            elif _is_passed_over(lane):
                # Else its turn could always come while this seat's slots are all taken.
                kept[seat] += 1
        if kept:
            able = [
                lane
                for lane in able
                # Two such lanes must not keep the same slot from each other.
                if _is_passed_over(lane)
                or (lane.seat.slots_taken + kept[lane.seat]) * lane.queue.slots_per_run
                < lane.seat.slots
            ]
        if len(able) < 2:
            return able[0] if able else None
        return min(able, key=lambda lane: (lane.running, lane.served))

    def _arm(self, item: Item, due: float, now: float) -> None:
        if due <= now:
            self._enter(item)
            return
        self._timer_count += 1
        heapq.heappush(self._timers, (due, self._timer_count, item))
        if self._unswept or len(self._timers) > self._compact_at:
            self._sweep(SWEPT_FOR_EACH_TIMER)

    def _enter(self, item: Item) -> None:
        if item.queue.group_of or item.group:
            self._regroup(item)
        self._join_lane(item)

    def _join_lane(self, item: Item) -> None:
        queue, number = item.queue, self.seat_of(item)
        if queue.closed:
            return
        lane = queue.lanes.get(number)
        if lane is None:
            lane = queue.lanes[number] = Lane(queue, self.seat(number))
        if lane not in self._occupied:
            self._occupied[lane] = None
            lane.waiting_since = queue.starts
        (lane.high if item.urgent else lane.low)[item.key] = item
        item.waiting_in = lane


def _is_passed_over(lane: Lane) -> bool:
    queue = lane.queue
    waited = queue.starts - lane.waiting_since
    return queue.limit < math.inf and waited > MAX_PASSED_OVER and not lane.running


def _is_delayed_until(item: Item, due: float) -> bool:
    return item.due == due and not (item.waiting_in or item.running_in or item.awaits_group)
