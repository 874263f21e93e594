"""An event loop whose clock moves only as a test says, so that hours pass at once.

Nothing on it may wait for a socket, a thread or a process.
"""

import asyncio
import selectors

_TICK = 1e-6  # Each turn of the loop takes this long, so that a busy loop reaches its deadline.


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits, and no timer is left to wake one."
        self.now += timeout + _TICK
        return []


class VirtualTime:
    """Tasks run only inside `run`, `call`, `advance` and `until`. In between, all stands still."""

    def __init__(self):
        self._selector = _SkippingSelector()
        self._loop = asyncio.SelectorEventLoop(self._selector)
        self._loop.time = self.now

    def now(self):
        return self._selector.now

    def run(self, coroutine, *, within=86_400):
        return self._loop.run_until_complete(asyncio.wait_for(coroutine, within))

    def call(self, function, *arguments):
        """For a function that needs a running loop."""

        async def on_the_loop():
            return function(*arguments)

        return self.run(on_the_loop())

    def advance(self, seconds):
        self._loop.run_until_complete(asyncio.sleep(seconds))

    def until(self, condition, *, within=60):
        """Advance until `condition()` is true, and return its value."""

        async def poll():
            deadline = self.now() + within
            while not (value := condition()):
                assert self.now() < deadline, f"The condition is still false after {within} s."
                await asyncio.sleep(0.05)
            return value

        return self.run(poll())

    def freeze(self, seconds):
        """Let time pass while nothing runs, as for a process that is stopped."""
        self._selector.now += seconds

    def close(self):
        async def cancel_the_rest():
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)

        self._loop.run_until_complete(cancel_the_rest())
        self._loop.close()
