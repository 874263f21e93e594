"""Reloads: on request, on SIGHUP, and when `--reload` sees the source change."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from reconciler.dispatcher.logs import log
from reconciler.dispatcher.pool.keeper import until_gone
from reconciler.dispatcher.pool.pool import Pool
from reconciler.errors import SetupError

POLL_SECONDS = 0.3

_Stamps = dict[str, tuple[int, int]]
_FILE_IN_ERROR = re.compile(r'(/[^"\n]+?\.py)"?, line \d')


async def reload_or_report(pool: Pool, *, until_drained: bool = True) -> None:
    """Raises SetupError too, for a caller that waits."""
    try:
        earlier = await pool.reload()
    except SetupError as error:
        summary, _, trace = str(error).partition("\n")
        log.error("The reload failed, so the old code runs on: %s", summary, extra={"trace": trace})
        raise
    if until_drained:
        await until_gone(earlier)


async def reload_quietly(pool: Pool) -> None:
    with contextlib.suppress(SetupError):
        await reload_or_report(pool)


async def follow_source(pool: Pool) -> None:
    imported_at = time.time_ns()
    seen: _Stamps = {}
    failure = ""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        if pool.declared is None:
            continue
        stamps = await asyncio.to_thread(_stamps, pool.declared.sources, failure)
        edited = [
            file
            for file, stamp in stamps.items()
            if (stamp != seen[file] if file in seen else imported_at < stamp[0] <= time.time_ns())
        ]
        seen |= stamps  # A file that is missing now may come back with an older date.
        if edited:
            log.info("%s changed.", edited[0])
            imported_at = time.time_ns()
            try:
                await reload_or_report(pool, until_drained=False)
                failure = ""
            except SetupError as error:
                failure = str(error)


def _stamps(sources: Iterable[str], failure: str) -> _Stamps:
    files = set(sources)
    if failure:  # The file to be mended may be one that has never been imported.
        files.update(_FILE_IN_ERROR.findall(failure))
        folders = {Path(file).parent for file in files}
        with contextlib.suppress(OSError):  # Listing a folder takes a file descriptor.
            files |= {str(sibling) for folder in folders for sibling in folder.glob("*.py")}
    stamps = {}
    for file in sorted(files):
        with contextlib.suppress(OSError):  # An editor may be replacing it.
            status = os.stat(file)
            stamps[file] = (status.st_mtime_ns, status.st_size)
    return stamps
