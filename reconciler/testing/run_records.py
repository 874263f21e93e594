"""What handlers write down about their own runs, so that order is judged outside the runtime."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

FOLDER_VARIABLE = "RUN_RECORDS"


class Run(msgspec.Struct, frozen=True, array_like=True):
    key: str
    revision: int  # Rises with each edit of the object.
    pid: int
    start: float  # By the monotonic clock, which the processes of a machine share.
    end: float
    succeeded: bool = True


@contextlib.contextmanager
def recorded(key: str, revision: int) -> Iterator[None]:
    """Record the block as one run, also if it raises."""
    start, succeeded = time.monotonic(), False
    try:
        yield
        succeeded = True
    finally:
        record(Run(key, revision, os.getpid(), start, time.monotonic(), succeeded))


def record(run: Run) -> None:
    if folder := os.environ.get(FOLDER_VARIABLE):
        # One unbuffered append, so that the lines of two threads cannot mix.
        with open(f"{folder}/{os.getpid()}.jsonl", "ab", buffering=0) as file:
            file.write(msgspec.json.encode(run) + b"\n")


class RecordReader:
    """Follows the files in a folder while workers append to them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def read_new(self) -> list[Run]:
        runs: list[Run] = []
        for path in self._folder.glob("*.jsonl"):
            with path.open("rb") as file:
                offset = file.seek(self._offsets.get(path, 0))
                whole_lines, newline, _ = file.read().rpartition(b"\n")
            self._offsets[path] = offset + len(whole_lines + newline)
            runs += (msgspec.json.decode(line, type=Run) for line in whole_lines.splitlines())
        return runs
