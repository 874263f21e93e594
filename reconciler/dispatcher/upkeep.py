"""Looking after the process's resources: naming a shortage, and giving back freed memory."""

import asyncio
import contextlib
import ctypes
import errno
import gc
import os
import resource
import shutil
from pathlib import Path

from reconciler.dispatcher.retrying import ThrottledWarnings

CHECK_SECONDS = 5
TRIM_SECONDS = 30
LEAST_FREE_BYTES = 2**16


async def report_shortages(folder: Path) -> None:
    """Their symptoms, such as a SIGBUS or a failed connection, do not point to the cause."""
    warnings = ThrottledWarnings()
    while True:
        for cause, message in _shortages(folder).items():
            warnings.warn(cause, message)
        await asyncio.sleep(CHECK_SECONDS)


def _shortages(folder: Path) -> dict[str, str]:
    found = {}
    with contextlib.suppress(OSError):
        usage = shutil.disk_usage(folder)
        if usage.total and usage.free < LEAST_FREE_BYTES:  # One without a limit reports no size.
            found["space"] = (
                f"The temporary folder {folder.parent} is full. A worker that records a new metric "
                "will die of SIGBUS. Free some space, or point TMPDIR at another folder."
            )
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        if error.errno == errno.EMFILE:
            limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            found["descriptors"] = (
                f"The dispatcher has used all its {limit} file descriptors, so it can open no "
                "connection and start no worker. Raise the limit with ulimit -n."
            )
    return found


async def return_freed_memory() -> None:
    # glibc keeps what a burst of objects used, unless asked. Other allocators lack the call.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda keep: None)
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        # An error's traceback can hold a whole list in a cycle. Python counts objects and not
        # bytes, so in a quiet process it would not look for that.
        gc.collect()
        trim(0)
