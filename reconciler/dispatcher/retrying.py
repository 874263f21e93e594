"""Waiting between attempts, and saying so without filling the log."""

import random
import time

from reconciler.dispatcher.logs import log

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


class Complaints:
    """Logs each cause once a minute, however many watches it hits."""

    def __init__(self) -> None:
        self._logged: dict[str, float] = {}

    def complain(self, cause: str, message: str) -> bool:
        now = time.monotonic()
        if cause in self._logged and now - self._logged[cause] < REMIND_AFTER:
            return False
        self._logged = {one: at for one, at in self._logged.items() if now - at < REMIND_AFTER}
        self._logged[cause] = now
        log.warning("%s", message)
        return True

    def forget(self, cause: str) -> None:
        self._logged.pop(cause, None)
