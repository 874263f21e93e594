"""The handlers' own prometheus-client metrics, which each worker keeps in files of its own."""

import contextlib
import re
import threading
from pathlib import Path

import psutil
from prometheus_client.core import Metric
from prometheus_client.mmap_dict import MmapedDict
from prometheus_client.multiprocess import MultiProcessCollector

_FILE = re.compile(r"(counter|histogram|summary|gauge)_(?:[a-z]+_)?(\d+)\.db")


class HandlerMetrics:
    """Its methods read files, so call them off the loop."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.environment = {"PROMETHEUS_MULTIPROC_DIR": str(folder)}
        self._folder = folder
        self._lock = threading.RLock()

    def collect(self) -> list[Metric]:
        with self._lock:
            self.fold_ended_processes()
            files = [str(path) for path in self._folder.glob("*.db")]
            return list(MultiProcessCollector.merge(files))

    def fold_ended_processes(self) -> None:
        """Keep their counts in one file, or every restart would make each scrape dearer."""
        with self._lock:
            for path in list(self._folder.glob("*.db")):
                match = _FILE.fullmatch(path.name)
                if match and not psutil.pid_exists(int(match[2])):
                    if match[1] != "gauge":  # A gauge ends with its process.
                        _add(path, to=self._folder / f"{match[1]}_ended.db")
                    path.unlink()


def _add(path: Path, *, to: Path) -> None:
    with contextlib.closing(MmapedDict(str(to))) as totals:
        for key, value, timestamp, _ in MmapedDict.read_all_values_from_file(str(path)):
            totals.write_value(key, totals.read_value(key)[0] + value, timestamp)
