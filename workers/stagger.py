"""Keeping the threads of one controller from computing at the same time.

They could only take turns at the GIL, and at each turn the work moves to another core, whose caches
are cold. So a run waits to start while the one before it holds the GIL. Once that one waits for
I/O, or computes in C without the GIL, the next starts within a millisecond.
"""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

LONGEST_WAIT = 1.0
SHARE_OF_TIMEOUT = 0.1  # The wait counts against the run's timeout, so it takes no more of that.
PROBE_SECONDS = 0.001
SWITCH_INTERVAL = 0.005  # Python's default. Under a shorter one, no run waits.


class Stagger:
    def __init__(self) -> None:
        self._computes = False  # The latest run used enough CPU to have the GIL taken from it.
        self._is_slow = False  # Reading a thread's CPU time is dear, so short runs are spared it.
        self._door = threading.Lock()
        self._latest: tuple[float, threading.Event] | None = None  # Its start, and its end.

    def call(self, function: Callable[[], T], timeout: float | None) -> T:
        ended = None
        if self._computes:
            patience = min(LONGEST_WAIT, timeout * SHARE_OF_TIMEOUT) if timeout else LONGEST_WAIT
            ended = self._wait_for_turn(patience)
        started, cpu_before = time.monotonic(), time.thread_time() if self._is_slow else None
        try:
            return function()
        finally:
            self._is_slow = time.monotonic() - started > SWITCH_INTERVAL
            self._computes = (
                cpu_before is not None and time.thread_time() - cpu_before > SWITCH_INTERVAL
            )
            if ended:
                ended.set()

    def _wait_for_turn(self, patience: float) -> threading.Event | None:
        deadline = time.monotonic() + patience
        if not self._door.acquire(timeout=patience):
            return None
        try:
            if self._latest:
                started, ended = self._latest
                # From its start, so that a run which never ends holds up only the first after it.
                _wait_while_gil_is_held(ended, min(deadline, started + patience))
            self._latest = time.monotonic(), threading.Event()
            return self._latest[1]
        finally:
            self._door.release()


def _wait_while_gil_is_held(ended: threading.Event, deadline: float) -> None:
    """A thread that wakes must wait a whole switch interval for the GIL, if another computes."""
    while (asleep := time.monotonic()) < deadline and not ended.wait(PROBE_SECONDS):
        if time.monotonic() - asleep < SWITCH_INTERVAL:
            return
