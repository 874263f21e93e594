"""A handler's cost: pure Python, until its thread has used that much CPU time.

Wall-clock time would let threads that share a core all finish together. A fixed amount of work
would measure the core, whose speed on a shared host drifts by tens of percent between trials.
"""

import time


def burn(seconds: float) -> int:
    value, end = 1, time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(500):
            value = (value * 31 + 7) % 1_000_003
    return value
