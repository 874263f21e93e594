"""Three operators whose workers die."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any

from harness.benchmark.board import Board
from reconciler import AsyncContext, Context, Operator, Requeue

KIND = "samples.benchmark.example.com"

board = Board(Path(os.environ["BENCHMARK_BOARD"]))
mixed, sleeping, patching = Operator("mixed"), Operator("sleeping"), Operator("patching")


@mixed.reconcile(KIND)
def finish_or_crash(obj: dict[str, Any], ctx: Context) -> Requeue | None:
    spec, start = obj["spec"], time.monotonic()
    time.sleep(spec["seconds"])
    if spec.get("crashes"):
        os._exit(1)
    board.note(spec["index"], 1, start, time.monotonic())
    return Requeue(after=1) if spec.get("requeues") else None


@sleeping.reconcile(KIND)
async def sleep(obj: dict[str, Any], ctx: AsyncContext) -> None:
    spec, start = obj["spec"], time.monotonic()
    board.starts[spec["index"]] = start  # The worker is killed once all are in progress.
    await asyncio.sleep(spec["seconds"])
    board.note(spec["index"], 1, start, time.monotonic())


@patching.reconcile(KIND)
def patch_and_exit(obj: dict[str, Any], ctx: Context) -> None:
    """Counts its deaths as revisions."""
    start = time.monotonic()
    ctx.patch(obj, {"spec": {"tried": start}})
    board.note(0, int(board.revisions[0]) + 1, start, time.monotonic())
    os._exit(1)
