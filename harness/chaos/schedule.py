"""Which fault strikes when, and for how long. All of it follows from the seed."""

import itertools
import random
from dataclasses import dataclass

INTERVAL = 3.0  # Mean seconds between faults.
API_RESTART = "restart API server"
ROUNDS_PER_API_RESTART = 3  # Little else happens while it is down.

# The range of each kind's seconds. It spans the Lease's timings, or the handlers' timeout.
KINDS: dict[str, tuple[float, float]] = {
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


@dataclass(frozen=True)
class Fault:
    at: float
    kind: str
    seconds: float
    at_work: bool  # Prefer a target with a run in progress, where there is more to break.
    target: int  # Indexes the candidates, modulo their number.
    amount: int  # The workers of a resize, or the seconds of a lag.


def plan(seed: int, duration: float) -> list[Fault]:
    """Shuffled rounds of all kinds. The first always fits, however short the run."""
    chance = random.Random(f"faults {seed}")
    interval = min(INTERVAL, duration / (len(KINDS) + 1))
    faults: list[Fault] = []
    for number in itertools.count():
        kinds = [k for k in KINDS if k != API_RESTART or number % ROUNDS_PER_API_RESTART == 0]
        for kind in chance.sample(kinds, len(kinds)):
            at = (len(faults) + chance.uniform(0, 1.9)) * interval
            seconds, at_work = chance.uniform(*KINDS[kind]), chance.random() < 0.7
            faults.append(
                Fault(at, kind, seconds, at_work, chance.randrange(2520), chance.randint(1, 3))
            )
        if len(faults) * interval >= duration:
            break
    return sorted((fault for fault in faults if fault.at < duration), key=lambda fault: fault.at)
