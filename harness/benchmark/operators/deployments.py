"""Lists every Deployment once, and notes how long that took in the first one's place."""

import os
import time
from pathlib import Path
from typing import Any

from harness.benchmark.board import Board
from reconciler import Context, Operator


def listing_as(kind: Any) -> Operator:
    app = Operator("benchmark")
    board = Board(Path(os.environ["BENCHMARK_BOARD"]))

    @app.aggregate(reads=[kind])
    def everything(key: str, ctx: Context) -> None:
        start = time.monotonic()
        assert len(ctx.list(kind)) == len(board.revisions)
        board.note(0, 1, start, time.monotonic())

    return app
