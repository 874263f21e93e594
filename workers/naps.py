"""Which daemons were asleep when their worker was killed, and so are unlikely to be the cause.

A daemon that has been through a death tells the dispatcher whenever it falls asleep or wakes. That
costs a write each time, so it stops after a minute, when the dispatcher no longer suspects it, or
sooner if it is restless. From then on it counts as awake.
"""

import threading
import time
import types
from collections.abc import Awaitable, Generator
from typing import Any, TypeVar

from reconciler import wire
from reconciler.wire.work import Endless

from .last_words import tell

T = TypeVar("T")

SECONDS = 60
MOST_NAPS = 1000


def are_wanted(run: wire.Run) -> bool:
    return run.suspected and isinstance(run.work, Endless)


class Naps:
    def __init__(self, run: int) -> None:
        self._run = run
        self._until = time.monotonic() + SECONDS
        self._is_asleep = False
        self._count = 0

    def follow_waits_on(self, stopping: threading.Event) -> None:
        """Call this on the daemon's thread. If that sleeps in any other way, it counts as awake."""
        wait, thread = stopping.wait, threading.get_ident()

        def wait_and_tell(timeout: float | None = None) -> bool:
            if threading.get_ident() != thread:
                return wait(timeout)
            self._fall_asleep()
            try:
                return wait(timeout)
            finally:
                self._wake()

        vars(stopping)["wait"] = wait_and_tell

    def _fall_asleep(self) -> None:
        if self._count < MOST_NAPS and time.monotonic() < self._until:
            self._count += 1
            self._is_asleep = True
            tell(wire.ASLEEP, self._run)

    def _wake(self) -> None:
        if self._is_asleep:
            self._is_asleep = False
            tell(wire.AWAKE, self._run)

    @types.coroutine
    def follow(self, awaitable: Awaitable[T]) -> Generator[Any, None, T]:
        """Awaits it. It is asleep whenever it has handed control back to the loop."""
        steps = awaitable.__await__()
        error: BaseException | None = None
        while True:
            try:
                awaited = steps.send(None) if error is None else steps.throw(error)
            except StopIteration as ended:
                result: T = ended.value
                return result
            finally:
                error = None
            self._fall_asleep()
            try:
                yield awaited
            except BaseException as thrown:
                # As the innermost frame, this one would make a user's error look like ours.
                here = thrown.__traceback__
                error = thrown.with_traceback(here.tb_next if here else None)
            self._wake()
