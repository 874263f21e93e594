"""A handler's cost, as a fixed amount of pure-Python work.

Spinning until a wall-clock time would let threads that share a core all finish together.
"""

import time

CALIBRATION_SECONDS = 0.1


def burn(rounds: int) -> int:
    value = 1
    for _ in range(rounds):
        value = (value * 31 + 7) % 1_000_003
    return value


def rounds_for(seconds: float) -> int:
    """How many rounds take this much CPU time here."""
    if not seconds:
        return 0
    return round(seconds * max(_rounds_per_second() for _ in range(3)))


def _rounds_per_second() -> float:
    start, rounds = time.thread_time(), 0
    while (spent := time.thread_time() - start) < CALIBRATION_SECONDS:
        burn(20_000)
        rounds += 20_000
    return rounds / spent
