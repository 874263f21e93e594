"""The handlers' own prometheus-client metrics, which each worker keeps in files of its own."""

import contextlib
import re
import threading
from pathlib import Path

import psutil
from prometheus_client.core import Metric
from prometheus_client.mmap_dict import MmapedDict
from prometheus_client.multiprocess import MultiProcessCollector

from reconciler.errors import SetupError

_FILE = re.compile(r"(counter|histogram|summary|gauge)_(?:[a-z]+_)?(\d+)\.db")
_MAX_BYTES_BESIDE_A_KEY = 32  # Its length, padding, a value and a time.


class HandlerMetrics:
    """Its methods read files, so call them off the loop."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir()
        except OSError as error:
            raise SetupError(
                f"The folder for metrics cannot be made: {error}. Point TMPDIR at one with room."
            ) from None
        self.environment = {"PROMETHEUS_MULTIPROC_DIR": str(folder)}
        self._folder = folder
        self._lock = threading.RLock()

    def collect(self) -> list[Metric]:
        with self._lock:
            self.fold_ended_processes()
            # A worker makes a file first, and gives it a size afterwards.
            files = [str(path) for path in self._folder.glob("*.db") if path.stat().st_size]
            return list(MultiProcessCollector.merge(files))

    def fold_ended_processes(self) -> None:
        """Keep their counts in one file, or every restart would make each scrape dearer."""
        with self._lock:
            for path in list(self._folder.glob("*.db")):
                match = _FILE.fullmatch(path.name)
                if match and not psutil.pid_exists(int(match[2])):
                    with contextlib.suppress(OSError):  # With no room, it stays as it is for now.
                        # A gauge ends with its process.
                        if match[1] != "gauge" and path.stat().st_size:
                            _add(path, to=self._folder / f"{match[1]}_ended.db")
                        path.unlink()


def _add(path: Path, *, to: Path) -> None:
    files = [str(file) for file in (to, path) if file.exists()]
    values = [value for file in files for value in MmapedDict.read_all_values_from_file(file)]
    draft = to.with_suffix(".new")
    try:
        # Its room is taken first: in a full folder, a write through a memory map is a SIGBUS.
        size = sum(len(key.encode()) + _MAX_BYTES_BESIDE_A_KEY for key, *_ in values)
        draft.write_bytes(bytes(size + _MAX_BYTES_BESIDE_A_KEY))
        with contextlib.closing(MmapedDict(str(draft))) as totals:
            for key, value, timestamp, _ in values:
                totals.write_value(key, totals.read_value(key)[0] + value, timestamp)
        draft.replace(to)
    finally:
        draft.unlink(missing_ok=True)
