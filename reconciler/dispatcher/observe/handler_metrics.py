"""The handlers' own prometheus-client metrics, read so that their number cannot slow the loop."""

import subprocess
import sys
import threading
from collections.abc import Collection
from pathlib import Path

import msgspec

from reconciler.dispatcher.observe import metric_files
from reconciler.dispatcher.observe.metric_files import HandlerPage

# About 2,000 series. More are read by a child process: a thread would compete with the loop for
# the GIL, and leave the dispatcher many times larger than the files.
MAX_BYTES_READ_HERE = 256 * 1024


class HandlerMetrics:
    """Its methods read files, so call them off the loop."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()

    def read_page(self, taken: Collection[str]) -> HandlerPage:
        with self._lock:
            if self._is_small():
                return metric_files.read_page(self._folder, taken)
            return msgspec.msgpack.decode(self._in_child("page", *taken), type=HandlerPage)

    def fold_ended_processes(self) -> None:
        with self._lock:
            if self._is_small():
                metric_files.fold(self._folder)
            elif metric_files.of_ended_processes(self._folder):
                self._in_child("fold")

    def _is_small(self) -> bool:
        # Blocks, since each file starts as 64 KiB of hole.
        used = sum(path.stat().st_blocks * 512 for path in self._folder.glob("*.db"))
        return used <= MAX_BYTES_READ_HERE

    def _in_child(self, action: str, *taken: str) -> bytes:
        child = subprocess.run(
            [sys.executable, "-P", "-m", metric_files.__name__, action, self._folder, *taken],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # A Ctrl-C is for the dispatcher.
        )
        if child.returncode:
            last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ChildProcessError(last_line or f"Their reader ended with {child.returncode}.")
        return child.stdout
