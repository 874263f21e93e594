"""Waiting between attempts, and saying so without filling the log."""

import random

from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.log_once import LogOnce

REMIND_AFTER = 60


class Backoff:
    def __init__(self, first: float = 0.25, longest: float = 15) -> None:
        self.failures = 0
        self._first = first
        self._longest = longest

    def next_delay(self) -> float:
        delay = min(self._first * 2.0 ** min(self.failures, 20), self._longest)
        self.failures += 1
        return delay * random.uniform(0.5, 1)

    def reset(self) -> None:
        self.failures = 0


class ThrottledWarnings:
    """Logs each cause once a minute, however many watches it hits."""

    def __init__(self) -> None:
        self._once = LogOnce(every=REMIND_AFTER)

    def warn(self, cause: str, message: str) -> bool:
        if is_due := self._once.is_due(cause, clock.now()):
            log.warning("%s", message)
        return is_due

    def forget(self, cause: str) -> None:
        self._once.forget(cause)
