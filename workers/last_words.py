"""What a worker tells as it dies, so that the dispatcher can blame the right run.

A crash leaves time only for `faulthandler`, which writes the names of a stack's frames. So each run
begins with a frame that is named after it. The stacks go to a pipe of their own, where no handler's
output can bury or imitate them.
"""

import contextlib
import faulthandler
import os
import signal
import threading
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, NoReturn, TypeVar, cast

from reconciler import wire

from .forks import is_forked

F = TypeVar("F", bound=Callable[..., Any])

_descriptor: int | None = None


def send_last_words_to(descriptor: int) -> None:
    global _descriptor
    _descriptor = descriptor
    os.set_inheritable(descriptor, False)
    faulthandler.enable(descriptor, all_threads=False)
    faulthandler.register(signal.SIGUSR1, descriptor)
    exit_now = os._exit

    @wraps(exit_now)
    def tell_and_exit(status: int) -> NoReturn:
        # No handler runs on the main thread.
        if not is_forked() and threading.current_thread() is not threading.main_thread():
            faulthandler.dump_traceback(descriptor, all_threads=False)
        exit_now(status)

    def speak_for_itself() -> None:
        """The crash of a forked child is not the worker's."""
        global _descriptor
        _descriptor = None
        faulthandler.unregister(signal.SIGUSR1)
        faulthandler.enable(2)

    os._exit = tell_and_exit
    os.register_at_fork(after_in_child=speak_for_itself)


def tell(state: bytes, run: int) -> None:
    """Unlike a message, this has left the process by the time that the call returns."""
    if _descriptor is not None:
        with contextlib.suppress(OSError):  # It only shortens a search.
            os.write(_descriptor, b"%b%d\n" % (state, run))


def named_after(run: int, function: F) -> F:
    """A copy of a function without closure or defaults, whose frame has the name of this run."""
    code = function.__code__.replace(co_name=f"{wire.RUN_FRAME}{run}")
    return cast(F, FunctionType(code, function.__globals__))
