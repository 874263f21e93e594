"""Long work in short steps, so that whoever drives the core can do other things between."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
Job = Generator[None, None, T]

STEP = 500  # Objects in one step: a few milliseconds.


def steps(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + STEP] for start in range(0, len(items), STEP))


def finish(job: Job[T]) -> T:
    while True:
        try:
            next(job)
        except StopIteration as end:
            result: T = end.value
            return result


class Jobs:
    """The jobs in progress. They take turns, so a long one holds back no other."""

    def __init__(self) -> None:
        self.waiting: deque[Job[None]] = deque()

    def add(self, job: Job[None]) -> None:
        self.waiting.append(job)

    def begin(self, job: Job[None]) -> None:
        """Take a step at once. A short job needs no more."""
        if next(job, "ended") is None:
            self.waiting.append(job)

    def step(self) -> None:
        if self.waiting:
            self.begin(self.waiting.popleft())
