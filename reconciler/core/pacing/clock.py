"""The time as the engine was last told it, and the calls that it makes later."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from reconciler.core.pacing.jobs import STEP

T = TypeVar("T")


class Clock:
    """No alarm can be taken back, so each call checks that it is still wanted. All are short."""

    def __init__(self) -> None:
        self.now = 0.0  # The time of the command that the engine is carrying out.
        self.has_new_alarm = False  # Since the engine's last step.
        self._alarms: list[tuple[float, int, Any, Callable[[Any], None]]] = []
        self._numbers = itertools.count()

    def set_alarm(self, delay: float, subject: T, call: Callable[[T], None]) -> None:
        self.has_new_alarm = True
        heapq.heappush(self._alarms, (self.now + delay, next(self._numbers), subject, call))

    def next_alarm(self) -> float:
        return self._alarms[0][0] if self._alarms else math.inf

    def ring(self) -> None:
        for _ in range(STEP):
            if not self._alarms or self._alarms[0][0] > self.now:
                return
            _, _, subject, call = heapq.heappop(self._alarms)
            call(subject)
