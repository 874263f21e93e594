"""Long work in short steps, so that whoever drives the core can do other things between."""

from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import TypeVar

from reconciler.objects.entry import Entry

T = TypeVar("T")
Job = Generator[None, None, T]

STEP = 100  # Small objects in one step: about a millisecond.
AT_ONCE = 20  # One event wakes up to this many keys of a controller. More are left to a job.
SMALL_OBJECT_BYTES = 4096
READS_PER_STEP = 4


def steps(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + STEP] for start in range(0, len(items), STEP))


def finish(job: Job[T]) -> T:
    while True:
        try:
            next(job)
        except StopIteration as end:
            result: T = end.value
            return result


class Pace:
    """Tells a job when to yield, if its items differ in cost or come from several loops."""

    def __init__(self) -> None:
        self.work = 0.0  # In the step so far.

    def is_due(self, work: float = 1) -> bool:
        """Count work, of which one small object is 1. True if that completes a step."""
        self.work += work
        if self.work < STEP:
            return False
        self.work = 0
        return True

    def is_due_after(self, entry: Entry, readers: int = 1) -> bool:
        return self.is_due((1 + entry.size // SMALL_OBJECT_BYTES) * readers)


class Jobs:
    """The jobs in progress. They take turns, so a long one holds back no other.

    Handlers' reads have a circle of their own. However many there are, upkeep gets its step.
    """

    def __init__(self) -> None:
        self._upkeep: deque[Job[None]] = deque()
        self._reads: deque[Job[None]] = deque()
        # Each topic has one job among the upkeep, and here what that must do next, if anything.
        self._topics: dict[Hashable, Callable[[], Job[None]] | None] = {}

    @property
    def waiting(self) -> int:
        return len(self._upkeep) + len(self._reads)

    def add(self, job: Job[None]) -> None:
        self._upkeep.append(job)

    def add_read(self, job: Job[None]) -> None:
        self._reads.append(job)

    def begin(self, job: Job[None]) -> None:
        """Take a step at once. A short job needs no more."""
        _advance(job, self._upkeep)

    def coalesce(
        self, topic: Hashable, make: Callable[[], Job[None]], *, begin: bool = False
    ) -> None:
        """Do the job from its start after this call. The calls that wait for that share it."""
        is_new = topic not in self._topics
        self._topics[topic] = make
        if is_new:
            (self.begin if begin else self.add)(self._repeat(topic))

    def is_busy_with(self, topic: Hashable) -> bool:
        return topic in self._topics

    def step(self) -> None:
        if self._upkeep:
            _advance(self._upkeep.popleft(), self._upkeep)
        if self._reads:
            for _ in range(min(READS_PER_STEP, len(self._reads))):
                _advance(self._reads.popleft(), self._reads)

    def _repeat(self, topic: Hashable) -> Job[None]:
        while make := self._topics[topic]:
            self._topics[topic] = None
            yield from make()
        del self._topics[topic]


def _advance(job: Job[None], circle: deque[Job[None]]) -> None:
    if next(job, "ended") is None:
        circle.append(job)
