"""How a worker's process ends. One that lingers is never replaced, so nothing may hold it up."""

import atexit
import contextlib
import logging
import os
import signal
import sys
import threading
from typing import NoReturn

EXIT_TIMEOUT = 3  # Seconds that a failed worker gets for logging and its exit handlers.

log = logging.getLogger("reconciler")


def leave_signals_to_the_dispatcher() -> None:
    """A service manager signals the whole tree, but only the dispatcher may stop a worker."""
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    # Not SIG_IGN, which the programs that a handler starts would inherit.
    earlier = {number: signal.signal(number, lambda number, frame: None) for number in numbers}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    os.register_at_fork(after_in_child=restore)


def end_cleanly() -> None:
    """Python's own exit also flushes open files, but it waits for every non-daemon thread."""
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        _exit_now(0)


def end_after_failure(error: BaseException) -> NoReturn:
    """For the main thread, which can serve no longer."""
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        # The dispatcher has not heard of the failure, so cannot kill us.
        signal.alarm(EXIT_TIMEOUT)
        log.error("The worker's main thread failed.", exc_info=error)
    finally:
        _exit_now(1)


def abandon(message: str, error: BaseException | None) -> NoReturn:
    """For any other thread. The dispatcher repeats the runs elsewhere."""
    try:
        log.error("%s, so this worker is replaced.", message, exc_info=error)
    finally:
        os._exit(1)


def _exit_now(status: int) -> NoReturn:
    try:
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
    finally:
        os._exit(status)
