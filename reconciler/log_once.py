"""Keeping a message that repeats from filling the log."""

import math
from collections.abc import Hashable


class LogOnce:
    """Remembers which topics have been logged. The caller does the logging, and brings the time.

    A topic is due again after `every` seconds, which by default is never. At most `limit` topics
    are remembered. Past that, the oldest is forgotten if topics expire. If they do not, new ones
    stay silent, so that the log is bounded too.
    """

    def __init__(self, *, every: float = math.inf, limit: int = 1000) -> None:
        self._every = every
        self._limit = limit
        self._logged_at: dict[Hashable, float] = {}  # Oldest first.

    def is_due(self, topic: Hashable, now: float = 0) -> bool:
        """Whether to log this now. If so, it counts as logged."""
        if topic in self._logged_at:
            if now - self._logged_at[topic] < self._every:
                return False
            self.forget(topic)
        elif len(self._logged_at) >= self._limit:
            if self._every == math.inf:
                return False
            self.forget(next(iter(self._logged_at)))
        self._logged_at[topic] = now
        return True

    def forget(self, topic: Hashable) -> None:
        """The trouble is over, so log it at once if it comes back."""
        self._logged_at.pop(topic, None)
