"""What every runtime's handler does. It imports only the standard library."""

import os
import time
from pathlib import Path

from harness.benchmark.board import Board
from harness.cpu import burn

NAMESPACE = os.environ["BENCHMARK_NAMESPACE"]
WRITES_STATUS = bool(os.environ["BENCHMARK_STATUS"])
RESYNC = float(os.environ["BENCHMARK_RESYNC"])  # Seconds, for the peers. We take a flag.

_CPU = float(os.environ["BENCHMARK_CPU"])
_BOARD = Board(Path(os.environ["BENCHMARK_BOARD"]))


def work(index: int, revision: int) -> None:
    start = time.monotonic()
    if _CPU:
        burn(_CPU)
    _BOARD.note(index, revision, start, time.monotonic())
