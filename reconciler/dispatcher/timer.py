"""One alarm, for the next time at which the engine has work."""

import asyncio
import math
from collections.abc import Callable


class Timer:
    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._loop = asyncio.get_running_loop()
        self._handle: asyncio.TimerHandle | None = None
        self._at = math.inf

    def no_later_than(self, at: float, now: float) -> None:
        if at < self._at:
            if self._handle:
                self._handle.cancel()
            # The loop counts whole milliseconds, and would spin through a shorter wait.
            delay = max(at - now, 0.001) if at > now else 0
            self._handle, self._at = self._loop.call_later(delay, self._expire), at

    def cancel(self) -> None:
        """For good."""
        self._at = -math.inf
        if self._handle:
            self._handle.cancel()

    def _expire(self) -> None:
        self._handle, self._at = None, math.inf
        self._ring()
