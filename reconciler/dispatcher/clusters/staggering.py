"""Keeping thousands of informers from filling one turn of the event loop."""

import asyncio
import time
from collections.abc import Callable, Generator
from typing import TypeVar

from reconciler.dispatcher.turns import Turns

T = TypeVar("T")

PLACES = 4  # A TLS handshake takes milliseconds, and these may all fall in one turn.
PLACE_SECONDS = 0.05
SLICE_SECONDS = 0.001


class Admission:
    """A place in a turnstile. It is soon free anyway, so a request that hangs delays no other."""

    def __init__(self, release: Callable[[], None]) -> None:
        self._release: Callable[[], None] | None = release
        self._timer = asyncio.get_running_loop().call_later(PLACE_SECONDS, self.free)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self.free()

    def free(self) -> None:
        if release := self._release:
            self._release = None
            self._timer.cancel()
            release()


class Turnstile:
    """Lets only a few requests begin at a time. Their handshakes cannot be put off once begun."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(PLACES)

    async def enter(self) -> Admission:
        await self._places.acquire()
        return Admission(self._places.release)


class Staggering:
    """What all informers share."""

    def __init__(self, turns: Turns) -> None:
        # Apart, so that a store which has been listed is watched without waiting for other lists.
        self.lists, self.watches = Turnstile(), Turnstile()
        self._turns = turns

    async def finish(self, job: Generator[None, None, T]) -> T:
        """For a job with tiny steps. One of those in each round would leave it far behind."""
        return await self._turns.finish(_in_slices(job))


def _in_slices(job: Generator[None, None, T]) -> Generator[None, None, T]:
    try:
        while True:
            ends_at = time.perf_counter() + SLICE_SECONDS
            next(job)
            while time.perf_counter() < ends_at:
                next(job)
            yield
    except StopIteration as end:
        result: T = end.value
        return result
