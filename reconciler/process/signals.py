"""Signals as callbacks of an event loop."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def on_signal(number: int, callback: Callable[[], object]) -> Iterator[None]:
    """Have the running loop call back, never more than once for each signal.

    uvloop's `add_signal_handler` can call twice for one signal if another, such as SIGCHLD, came
    just before it. A request to stop would then be taken for the second one, which kills runs.
    """
    loop = asyncio.get_running_loop()
    earlier = signal.signal(number, lambda *_: loop.call_soon_threadsafe(callback))
    try:
        yield
    finally:
        signal.signal(number, earlier)
