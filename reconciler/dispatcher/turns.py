"""One budget for each turn of the event loop, which all long work shares.

Work whose size depends on objects, handlers or namespaces comes here as short steps. When a turn's
time is spent, the remaining steps wait for the next turn. So what does not come here, such as a
Lease renewal or a probe, waits for about one budget, however much work there is.
"""

import asyncio
import time
from collections.abc import Callable, Generator
from typing import TypeVar

T = TypeVar("T")
Step = Callable[[], bool]  # True while it has more to do.

TURN_SECONDS = 0.005


class Turns:
    """Each step waits at most once, and they are served in a circle, so none can starve."""

    def __init__(self, stopwatch: Callable[[], float] = time.perf_counter) -> None:
        self._stopwatch = stopwatch
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Step, None] = {}
        self._time_left = TURN_SECONDS
        self._is_working = False
        self._is_closed = False

    def take(self, step: Step) -> None:
        """Call it until it returns False: at once, as far as this turn's budget allows."""
        if not self._is_closed:
            self._waiting[step] = None
            self._work()

    async def finish(self, job: Generator[None, None, T]) -> T:
        """Run a generator of short steps to its end. Cancelling this stops it."""
        result: asyncio.Future[T] = self._loop.create_future()

        def step() -> bool:
            try:
                if not result.cancelled():
                    next(job)
                    return True
            except StopIteration as end:
                result.set_result(end.value)
            except Exception as error:
                result.set_exception(error)
            return False

        self.take(step)
        return await result

    def close(self) -> None:
        self._is_closed = True
        self._waiting.clear()

    def _work(self) -> None:
        if self._is_working or self._time_left <= 0:
            return  # The step has its place in the circle.
        self._is_working, ends_at = True, self._stopwatch() + self._time_left
        try:
            while self._waiting and self._time_left > 0:
                step = next(iter(self._waiting))
                del self._waiting[step]
                if step():
                    self._waiting[step] = None
                self._time_left = ends_at - self._stopwatch()
        except Exception as error:  # Not for our caller, whose step it may not be.
            context = {"message": "A step failed.", "handle": None, "exception": error}
            self._loop.call_exception_handler(context)
            self._time_left = 0
        finally:
            self._is_working = False
        # It is renewed only once it is spent, so a lone event costs no further turn.
        if self._time_left <= 0:
            self._loop.call_soon(self._next_turn)

    def _next_turn(self) -> None:
        self._time_left = TURN_SECONDS
        if self._waiting:
            self._work()
