"""How late the event loop wakes up. While it is late, nothing is renewed, answered or watched."""

import asyncio
import math
from collections import deque
from collections.abc import Callable

from reconciler.core.scheduling.stats import Histogram
from reconciler.dispatcher import clock
from reconciler.dispatcher.retrying import ThrottledWarnings

CHECK_SECONDS = 0.25
RESTING_SECONDS = 5  # To wake the process costs far more than any check does.
WARN_FROM_SECONDS = 1
NOTABLE_SECONDS = 0.1
ADVICE = "Check whether it is short of CPU or memory, or was paused."


class Lateness:
    def __init__(self) -> None:
        self.histogram = Histogram()
        self._due: float | None = None
        self._recent: deque[tuple[float, float]] = deque(maxlen=256)  # When due, and when woken.
        self._is_resting = False
        self._alarm = asyncio.Event()
        self._warnings = ThrottledWarnings()

    async def measure(self, is_resting: Callable[[], bool]) -> None:
        """It waits for nothing else, so that no delay can fall between two of its sleeps."""
        while True:
            self._is_resting = is_resting()
            await self._sleep(RESTING_SECONDS if self._is_resting else CHECK_SECONDS)

    def end_rest(self) -> None:
        """Work has begun. A delay that fitted into the rest of the long sleep would go unseen."""
        if self._is_resting:
            self._is_resting, self._due = False, min(self._due or math.inf, clock.now())
            self._alarm.set()

    async def _sleep(self, seconds: float) -> None:
        """Sleep, and note by how much that overran."""
        self._due = clock.now() + seconds
        self._alarm.clear()
        timer = asyncio.get_running_loop().call_later(seconds, self._alarm.set)
        await self._alarm.wait()
        timer.cancel()
        due, self._due = self._due, None
        late = max(clock.now() - due, 0)
        self.histogram.observe(late)
        if late >= NOTABLE_SECONDS:
            self._recent.append((due, due + late))
        if late >= WARN_FROM_SECONDS:
            message = f"The dispatcher's loop ran {late:.1f} s late, and all its work waited."
            self._warnings.warn("late", f"{message} {ADVICE}")

    def since(self, start: float) -> float:
        """The seconds lost since then. It may be asked before a late sleep has had its turn."""
        spans = [*self._recent, (self._due, clock.now())] if self._due else self._recent
        return sum(max(woken - max(due, start), 0) for due, woken in spans)
