"""Calls that the engine makes at a later time, about one thing each."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from reconciler.core.pacing.jobs import STEP

T = TypeVar("T")


class Alarms:
    """None can be taken back, so each call checks that it is still wanted. All are short."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Any, Callable[[Any], None]]] = []
        self._numbers = itertools.count()

    def set(self, at: float, subject: T, call: Callable[[T], None]) -> None:
        heapq.heappush(self._heap, (at, next(self._numbers), subject, call))

    def next_due(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def ring(self, now: float) -> None:
        for _ in range(STEP):
            if not self._heap or self._heap[0][0] > now:
                return
            _, _, subject, call = heapq.heappop(self._heap)
            call(subject)
