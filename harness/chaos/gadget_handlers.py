"""What the handlers of Gadgets do, in a worker."""

import ctypes
import os
import resource
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.chaos.records import CHILD_LABEL, EXIT_STATUS, Crash, child_names
from reconciler import AsyncContext, Context, Waiting

FLOOD_LINES = 1_000_000
FLOOD_TIMEOUT = 8.0  # The runtime may slow the writer down, and the run must not time out for it.
STAGE_SECONDS = 0.2

_seen: dict[str, str] = {}


@contextmanager
def child_process() -> Iterator[None]:
    """It outlasts any run, so it shows as an orphan unless it is killed with its worker."""
    with subprocess.Popen(["sleep", "60"]) as child:
        try:
            yield
        finally:
            child.kill()


def keep_children(gadget: dict[str, Any], ctx: Context) -> None:
    """In two stages. The child that all revisions have must outlive every wait and every fault."""
    parent, revision = gadget["metadata"]["name"], gadget["spec"]["revision"]
    content = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"revision": str(revision)}}
    first, *later = sorted(child_names(parent, revision))

    def child(name: str) -> dict[str, Any]:
        return content | {"metadata": {"name": name, "labels": {CHILD_LABEL: parent}}}

    applied = ctx.apply(child(first))
    # A worker that has not yet seen this state of the first stage waits, as if for a rollout.
    if _seen.get(parent) != (state := applied["metadata"]["resourceVersion"]):
        _seen[parent] = state
        raise Waiting("The first child is new.", after=STAGE_SECONDS)
    for name in later:
        ctx.apply(child(name))
    ctx.prune()


async def list_ballast(gadget: dict[str, Any], ctx: AsyncContext) -> None:
    """By a scan, and by an index of its own."""
    await ctx.list("configmaps", labels="tier in (b,c)")
    await ctx.list("configmaps", where={f"data.{gadget['metadata']['name']}": "yes"})


def flood_stderr() -> None:
    with subprocess.Popen(["seq", "-f", "%.0f", str(FLOOD_LINES)], stdout=2) as writer:
        try:
            writer.wait(FLOOD_TIMEOUT)
        except subprocess.TimeoutExpired:
            writer.kill()


def write_to_itself(gadget: dict[str, Any], ctx: Context) -> None:
    ctx.patch(gadget, {"metadata": {"annotations": {"tried-at": str(time.monotonic_ns())}}})


def crash(how: Crash) -> None:
    if how == "exit":
        os._exit(EXIT_STATUS)
    elif how == "segfault":
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    else:
        os.kill(os.getpid(), signal.SIGKILL)
