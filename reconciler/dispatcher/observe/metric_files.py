"""The files in which workers keep the handlers' metrics: folding them, and making them a page.

As a program, it does one of the two for a dispatcher that finds the files too large to read itself.
"""

import contextlib
import re
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
import psutil
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.mmap_dict import MmapedDict
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

_FILE = re.compile(r"(counter|histogram|summary|gauge)_(?:[a-z]+_)?(\d+)\.db")
_MAX_BYTES_BESIDE_A_KEY = 32  # Its length, padding, a value and a time.


class HandlerPage(msgspec.Struct):
    text: bytes = b""
    left_out: list[str] = []  # The metrics whose names were taken.


def read_page(folder: Path, taken: Collection[str]) -> HandlerPage:
    fold(folder)
    # A worker makes a file first, and gives it a size afterwards.
    files = [str(path) for path in folder.glob("*.db") if path.stat().st_size]
    families = list(MultiProcessCollector.merge(files))
    return HandlerPage(
        render(family for family in families if family.name not in taken),
        [family.name for family in families if family.name in taken],
    )


def render(families: Iterable[Metric]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Collected(list(families)))
    return generate_latest(registry)


class _Collected(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def of_ended_processes(folder: Path) -> dict[Path, str]:
    """Their files, each with the type of the metrics in it."""
    matches = {path: _FILE.fullmatch(path.name) for path in folder.glob("*.db")}
    return {
        path: match[1]
        for path, match in matches.items()
        if match and not psutil.pid_exists(int(match[2]))
    }


def fold(folder: Path) -> None:
    """Keep the counts of ended processes in one file, or every restart would slow each scrape."""
    for path, kind in of_ended_processes(folder).items():
        with contextlib.suppress(OSError):  # With no room, it stays as it is for now.
            if kind != "gauge" and path.stat().st_size:  # A gauge ends with its process.
                _add(path, to=folder / f"{kind}_ended.db")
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


def main(action: str, folder: str, *taken: str) -> None:
    if action == "fold":
        fold(Path(folder))
    else:
        sys.stdout.buffer.write(msgspec.msgpack.encode(read_page(Path(folder), taken)))


if __name__ == "__main__":
    main(*sys.argv[1:])
