"""Keeping the private folder, which cleaners of temporary files would remove."""

import asyncio
import contextlib
import os
from pathlib import Path

from reconciler.control.client import SOCKET_NAME
from reconciler.dispatcher import clock
from reconciler.errors import SetupError

CHECK_SECONDS = 5
TOUCH_SECONDS = 600


async def keep_folder(folder: Path) -> None:
    """Raises SetupError once it is gone: no worker could start, and no command could get in."""
    touched_at = clock.now()
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        _check(folder)
        if clock.now() - touched_at > TOUCH_SECONDS:
            touched_at = clock.now()
            _touch(folder)


def _check(folder: Path) -> None:
    if not os.path.exists(folder / SOCKET_NAME):
        raise SetupError(
            f"{folder / SOCKET_NAME} was removed, and the operator cannot run without it. "
            "Point TMPDIR at a folder that nothing cleans, and start it again."
        )


def _touch(folder: Path) -> None:
    """Cleaners go by age."""
    paths = [folder, folder / SOCKET_NAME]
    with contextlib.suppress(OSError):  # Listing it takes a file descriptor.
        paths += folder.glob("*")
    for path in paths:
        with contextlib.suppress(OSError):
            os.utime(path)
