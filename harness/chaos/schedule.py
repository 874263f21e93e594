"""Which fault strikes when, and for how long. All of it follows from the seed."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.chaos.records import Crash

INTERVAL = 3.0  # Mean seconds between faults.
API_RESTART = "restart API server"
ROUNDS_PER_API_RESTART = 3  # Little else happens while it is down.

# The range of each kind's seconds. It spans the Lease's timings, or the handlers' timeout.
OUTSIDE_KINDS: dict[str, tuple[float, float]] = {
    "kill worker": (0, 0),
    "freeze worker": (1, 16),
    "kill dispatcher": (0, 6),
    "stop dispatcher": (0, 3),
    "freeze dispatcher": (3, 12),
    "resize": (0, 0),
    "reload": (0, 0),
    "cut watches": (0, 3),
    "lag watches": (4, 12),
    "stall watches": (2, 12),
    "expire watches": (0, 0),
    "partition": (2, 10),
    API_RESTART: (0, 2),
}

CRASHES: dict[str, Crash] = {
    "handler exits": "exit",
    "handler segfaults": "segfault",
    "handler kills itself": "SIGKILL",
}
LOG_FLOOD, CACHE_FLOOD = "flood log", "flood cache"
KINDS = OUTSIDE_KINDS | dict.fromkeys(CRASHES, (3, 8)) | {LOG_FLOOD: (3, 8), CACHE_FLOOD: (6, 12)}
OVERLOAD_INTERVAL = 35.0  # Mean seconds between crashing handlers and floods of the log.

# These keep a replica from renewing its Leases.
CUTS_LEASES = frozenset({"freeze dispatcher", "partition", API_RESTART})
# These end or hold up runs that did no wrong. No other fault excuses a key that does not finish.
ENDS_RUNS = CUTS_LEASES | {"kill worker", "freeze worker", "kill dispatcher", "stop dispatcher"}

# Those faults come so often that they would excuse anything, and few dispatchers live long enough
# for their memory to return. So each cycle has a calm spell without them.
CYCLE = 300.0
CALM_FROM, CALM_UNTIL = 60.0, 200.0
CACHE_FLOODS_AT = (CALM_FROM + 5, CALM_UNTIL + 30)


@dataclass(frozen=True)
class Fault:
    at: float
    kind: str
    seconds: float
    at_work: bool  # Prefer a target with a run in progress, where there is more to break.
    target: int  # Indexes the candidates, modulo their number.
    amount: int  # The workers of a resize, or the seconds of a lag.


def plan(seed: int, duration: float) -> list[Fault]:
    faults = [
        fault
        for fault in (*_from_outside(seed, duration), *_overload(seed, duration))
        if fault.at < duration and not (fault.kind in ENDS_RUNS and is_calm(fault.at))
    ]
    return sorted(faults, key=lambda fault: fault.at)


def is_calm(at: float) -> bool:
    return CALM_FROM <= at % CYCLE < CALM_UNTIL


def _from_outside(seed: int, duration: float) -> list[Fault]:
    """Shuffled rounds of all kinds. The first always fits, however short the run."""
    chance = random.Random(f"faults {seed}")
    interval = min(INTERVAL, duration / (len(OUTSIDE_KINDS) + 1))
    faults: list[Fault] = []
    for number in itertools.count():
        restarts = number % ROUNDS_PER_API_RESTART == 0
        kinds = [kind for kind in OUTSIDE_KINDS if kind != API_RESTART or restarts]
        for kind in chance.sample(kinds, len(kinds)):
            at = (len(faults) + chance.uniform(0, 1.9)) * interval
            faults.append(_draw(chance, at, kind))
        if len(faults) * interval >= duration:
            break
    return faults


def _overload(seed: int, duration: float) -> Iterator[Fault]:
    """The first of each kind always fits."""
    chance = random.Random(f"overload {seed}")
    kinds = [*CRASHES, LOG_FLOOD]
    interval = min(OVERLOAD_INTERVAL, duration / len(kinds))
    for first in range(0, math.ceil(duration / interval), len(kinds)):
        for number, kind in enumerate(chance.sample(kinds, len(kinds)), first):
            yield _draw(chance, (number + chance.uniform(0.1, 0.9)) * interval, kind)
    # Early, so that a short run does not wait long at its end for the memory to return.
    yield _draw(chance, min(INTERVAL, duration / 10), CACHE_FLOOD)
    for cycle in range(math.ceil(duration / CYCLE)):
        for at in CACHE_FLOODS_AT:
            yield _draw(chance, cycle * CYCLE + at, CACHE_FLOOD)
        # One key crashes throughout, so healthy keys cannot finish by waiting for it to stop.
        lasting = _draw(chance, cycle * CYCLE + CALM_FROM, chance.choice(list(CRASHES)))
        yield replace(lasting, seconds=CALM_UNTIL - CALM_FROM)


def _draw(chance: random.Random, at: float, kind: str) -> Fault:
    seconds, at_work = chance.uniform(*KINDS[kind]), chance.random() < 0.7
    return Fault(at, kind, seconds, at_work, chance.randrange(2520), chance.randint(1, 3))
