"""Shared memory in which handlers note their runs, at a cost too small to matter."""

import mmap
from pathlib import Path

_COLUMNS = 3


class Board:
    """For each object: the revision of its latest run, and when that started and ended."""

    def __init__(self, path: Path, objects: int | None = None) -> None:
        """With `objects`, a new one."""
        if objects is not None:
            path.write_bytes(bytes(8 * _COLUMNS * objects))
        with path.open("r+b") as file:
            cells = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        rows = len(cells) // _COLUMNS
        self.revisions, self.starts, self.ends = (
            cells[rows * column : rows * (column + 1)] for column in range(_COLUMNS)
        )

    def note(self, index: int, revision: int, start: float, end: float) -> None:
        if revision > self.revisions[index]:  # Not for the echo of a status write.
            self.starts[index], self.ends[index] = start, end
            self.revisions[index] = revision  # Last, since it tells the reader to look.
