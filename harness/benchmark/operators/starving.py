"""Three operators that make much work for the dispatcher."""

import os
import subprocess
import time
from pathlib import Path
from typing import Any

from harness.benchmark.board import Board
from harness.benchmark.operators import REFERRING_CONTROLLERS
from reconciler import AsyncContext, Context, Operator, ReferencedBy, Watch

KIND = "samples.benchmark.example.com"

board = Board(Path(os.environ["BENCHMARK_BOARD"]))
referring, selecting, shouting = Operator("referring"), Operator("selecting"), Operator("shouting")


def add_referrer(number: int) -> None:
    secrets = Watch("secrets", to=ReferencedBy("spec.secretName"))

    @referring.reconcile(KIND, name=f"referrer-{number}", watches=[secrets])
    def refer(obj: dict[str, Any], ctx: Context) -> None:
        now = time.monotonic()
        board.note(obj["spec"]["index"] * REFERRING_CONTROLLERS + number, 1, now, now)


for number in range(REFERRING_CONTROLLERS):
    add_referrer(number)


@selecting.reconcile(KIND, reads=["configmaps"])
async def select(obj: dict[str, Any], ctx: AsyncContext) -> None:
    start = time.monotonic()
    found = await ctx.list("configmaps", labels="tier in (b,c)")
    assert len(found) == obj["spec"]["matches"]
    board.note(obj["spec"]["index"], 1, start, time.monotonic())


@shouting.reconcile(KIND)
def shout(obj: dict[str, Any], ctx: Context) -> None:
    start = time.monotonic()
    subprocess.run(f"yes | head -n {obj['spec']['lines']:d} >&2", shell=True, check=True)
    board.note(obj["spec"]["index"], 1, start, time.monotonic())
