"""What a controller has done: counts for metrics, and a bounded history of its keys."""

import math
from bisect import bisect_left
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from reconciler.core.scheduling.queue import Cause
from reconciler.wire import Outcome

HISTORY_KEYS = 2000
HEAT_SECONDS = 60

FAILURES: tuple[Outcome, ...] = ("error", "conflict", "permanent", "timeout", "crash")
NO_FAILURES: tuple[Outcome, ...] = ("success", "requeue", "waiting", "paused")
REPEATS = ("retried", "repeated")  # Causes that only carry on what woke the key before.

# The bounds of controller_runtime_reconcile_time_seconds, and a few more at each end.
BUCKETS = (
    *(0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35),
    *(0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5),
    *(5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 100.0, 1000.0),
)


@dataclass(slots=True)
class Histogram:
    # One count for each bucket, not cumulative, and a last one for everything above.
    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS) + 1))
    total: float = 0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.total += seconds


@dataclass(slots=True)
class KeyHistory:
    cause: Cause
    outcome: Outcome
    finished: float
    seconds: float  # Of the last run.
    error: str = ""  # The last one, even if a run has succeeded since.
    heat: float = 1  # Its runs, each of which fades, so at a steady rate those of one minute.

    def heat_at(self, now: float) -> float:
        return self.heat * math.exp((self.finished - now) / HEAT_SECONDS)


@dataclass(slots=True)
class Stats:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    delayed_requeues: int = 0  # The share of "requeue" outcomes that named a delay.
    adds: int = 0
    merged: int = 0  # Triggers for a key that was due anyway.
    filtered: int = 0  # Updates that `on` did not count.
    echoes: int = 0  # A key's own writes.
    retries: int = 0
    waited: Histogram = field(default_factory=Histogram)
    worked: Histogram = field(default_factory=Histogram)


class History(OrderedDict[str, KeyHistory]):
    """The last run of the keys that ran most recently."""

    def record(
        self, key: str, cause: Cause, outcome: Outcome, error: str, seconds: float, now: float
    ) -> None:
        earlier, error = self.pop(key, None), "" if outcome == "waiting" else error
        latest = self[key] = KeyHistory(cause, outcome, now, seconds, error)
        if earlier is not None:
            latest.heat += earlier.heat_at(now)
            latest.cause = earlier.cause if cause[0] in REPEATS else cause
            latest.error = error or earlier.error
        elif len(self) > HISTORY_KEYS:
            self.popitem(last=False)
