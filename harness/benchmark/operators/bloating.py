"""Each sample lists the cached ConfigMaps with the selector in its spec."""

import os
import time
from pathlib import Path
from typing import Any

from harness.benchmark.board import Board
from reconciler import Context, Operator

app = Operator("benchmark")
board = Board(Path(os.environ["BENCHMARK_BOARD"]))


@app.reconcile("samples.benchmark.example.com", reads=["configmaps"])
def sample(obj: dict[str, Any], ctx: Context) -> None:
    spec, start = obj["spec"], time.monotonic()
    assert len(ctx.list("configmaps", labels=spec["labels"])) == spec["matches"]
    board.note(spec["index"], 1, start, time.monotonic())
