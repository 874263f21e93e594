"""How late the event loop wakes up. While it is late, nothing is renewed, answered or watched."""

import asyncio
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
        self._warnings = ThrottledWarnings()

    async def measure(self, is_resting: Callable[[], bool]) -> None:
        """It waits for nothing else, so that no delay can fall between two of its sleeps."""
        while True:
            await self.sleep(RESTING_SECONDS if is_resting() else CHECK_SECONDS)

    async def sleep(self, seconds: float) -> None:
        """Sleep, and note by how much that overran."""
        due = self._due = clock.now() + seconds
        await asyncio.sleep(seconds)
        self._due, late = None, max(clock.now() - due, 0)
        self.histogram.observe(late)
        if late >= NOTABLE_SECONDS:
            self._recent.append((due, due + late))
        if late >= WARN_FROM_SECONDS:
            message = f"The dispatcher's loop ran {late:.1f} s late, and all its work waited."
            self._warnings.warn("late", f"{message} {ADVICE}")

    def since(self, start: float) -> float:
        """The seconds lost since then. It may be asked before a late `sleep` has had its turn."""
        spans = [*self._recent, (self._due, clock.now())] if self._due else self._recent
        return sum(max(woken - max(due, start), 0) for due, woken in spans)
