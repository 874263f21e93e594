"""Lists every object on each run, and notes how long that took in the first one's place."""

import os
import time
from pathlib import Path

from harness.benchmark.board import Board
from reconciler import Context, Operator

KIND = "samples.benchmark.example.com"

app = Operator("benchmark")
board = Board(Path(os.environ["BENCHMARK_BOARD"]))


@app.aggregate(watches=[KIND])
def everything(key: str, ctx: Context) -> None:
    start = time.monotonic()
    objects = ctx.list(KIND)
    end = time.monotonic()
    assert len(objects) == len(board.revisions)
    board.note(0, int(board.revisions[0]) + 1, start, end)
