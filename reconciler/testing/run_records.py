"""What handlers write down about their own runs, so that order is judged outside the runtime.

The demo and the harness share this. It is not public.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

FOLDER_VARIABLE = "RUN_RECORDS"

T = TypeVar("T")


class RecordedRun(msgspec.Struct, frozen=True, array_like=True):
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
        record(RecordedRun(key, revision, os.getpid(), start, time.monotonic(), succeeded))


def record(run: RecordedRun) -> None:
    if folder := os.environ.get(FOLDER_VARIABLE):
        RecordFile(Path(folder, f"{os.getpid()}.jsonl"), RecordedRun).append(run)


class RecordFile(Generic[T]):
    """Lines of JSON, which one process can follow while others append to them."""

    def __init__(self, path: Path, record_type: type[T]) -> None:
        self._path = path
        self._type = record_type
        self._offset = 0  # Always at the start of a line.

    def append(self, record: T) -> None:
        with self._path.open("ab", buffering=0) as file:  # One write, so that lines cannot mix.
            file.write(msgspec.json.encode(record) + b"\n")

    def read_new(self) -> list[T]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            *lines, unfinished = file.read().split(b"\n")
            self._offset = file.tell() - len(unfinished)
        return [msgspec.json.decode(line, type=self._type) for line in lines]
