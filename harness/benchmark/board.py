"""Shared memory in which handlers note their runs, at a cost too small to matter."""

import mmap
from pathlib import Path

_COLUMNS = 4


class Board:
    """For each object: its number of runs, its latest revision, and when that one ran."""

    def __init__(self, path: Path, objects: int | None = None) -> None:
        """With `objects`, a new one."""
        if objects is not None:
            path.write_bytes(bytes(8 * _COLUMNS * objects))
        with path.open("r+b") as file:
            cells = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        rows = len(cells) // _COLUMNS
        self.runs, self.revisions, self.starts, self.ends = (
            cells[rows * column : rows * (column + 1)] for column in range(_COLUMNS)
        )

    def note(self, index: int, revision: int, start: float, end: float) -> None:
        self.runs[index] += 1
        if revision > self.revisions[index]:  # Not for the echo of a status write.
            self.starts[index], self.ends[index] = start, end
            self.revisions[index] = revision  # Last, since it tells the reader to look.
