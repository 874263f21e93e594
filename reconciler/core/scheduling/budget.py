"""The request budget that all workers share."""

import math


class Budget:
    """A token bucket that lends: a caller is told how long to wait, and never asks twice."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval = 1 / per_second
        self._burst = burst
        self._full_at = -math.inf

    def take(self, now: float) -> float:
        self._full_at = max(self._full_at, now) + self._interval
        return max(0.0, self._full_at - self._burst * self._interval - now)
