"""The operator under test. Its runs ignore `ctx.stopping`, so only the runtime keeps them apart."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any

from harness.chaos import gadget_handlers
from harness.chaos.records import Step, StepRecorder
from reconciler import ApiError, AsyncContext, Context, Event, Operator, Requeue

KIND = "widgets.example.com"
GADGETS = "gadgets.example.com"
SPROCKETS = "sprockets.example.com"
CRASH_AFTER = 0.2
PAUSES = {"slow": 1.0, "parent": 5.0, "list": 4.0, "noise": 1.0}  # Between a Gadget's runs.

app = Operator("chaos")
healed = Path(os.environ["CHAOS_HEALED"])  # Once it exists, runs are quick.
recorder = StepRecorder(Path(os.environ["CHAOS_RECORDS"]))
requeued: set[tuple[Step, str]] = set()


def take(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0 and not healed.exists():
        time.sleep(min(left, 0.25))


def work(
    step: Step, ctx: Context, obj: dict[str, Any], seconds: float, old: dict[str, Any] | None = None
) -> Requeue | None:
    state = (step, obj["metadata"]["resourceVersion"])
    again = obj["spec"]["requeue"] and state not in requeued
    with recorder.run(step, ctx.key, obj, old, done=not again):
        take(seconds)
    if again:
        requeued.add(state)
        return Requeue(after=0.2)
    return None


def finalize(widget: dict[str, Any], ctx: Context) -> Requeue | None:
    return work("finalize", ctx, widget, widget["spec"]["seconds"])


@app.reconcile(KIND, finalize=finalize)
def widgets(widget: dict[str, Any], ctx: Context) -> Requeue | None:
    result = work("reconcile", ctx, widget, widget["spec"]["seconds"])
    if result is None:
        ctx.set_status({"revision": widget["spec"]["revision"]})
    return result


@app.events(KIND)
def events(event: Event[dict[str, Any]], ctx: Context) -> Requeue | None:
    # Short, since events are not coalesced and their backlog has to drain.
    seconds = min(event.object["spec"]["seconds"], 0.1)
    return work(event.type, ctx, event.object, seconds, event.old)


@app.reconcile(GADGETS, labels="role!=list", owns=["configmaps"], timeout=30)
def gadgets(gadget: dict[str, Any], ctx: Context) -> Requeue | None:
    role, spec = gadget["metadata"]["labels"]["role"], gadget["spec"]
    try:
        with recorder.run(role, ctx.key, gadget, None, done=True) as run:
            if role == "slow":
                with gadget_handlers.child_process():
                    take(spec["seconds"])
            elif role == "parent":
                gadget_handlers.keep_children(gadget, ctx)
            elif role == "noise":
                gadget_handlers.flood_stderr()
            elif how := spec.get("crash"):
                time.sleep(CRASH_AFTER)
                if spec["writes"]:
                    gadget_handlers.write_to_itself(gadget, ctx)
                recorder.crashing(run, how)
                gadget_handlers.crash(how)
    except ApiError:  # Caught, so that every traceback in the log is the runtime's.
        return Requeue(after=1)
    return next_run(role)


@app.reconcile(GADGETS, labels="role=list", reads=["configmaps"], timeout=30)
async def listers(gadget: dict[str, Any], ctx: AsyncContext) -> Requeue | None:
    try:
        with recorder.run("list", ctx.key, gadget, None, done=True):
            await gadget_handlers.list_ballast(gadget, ctx)
    except ApiError:
        return Requeue(after=1)
    return next_run("list")


def next_run(role: str) -> Requeue | None:
    return Requeue(after=PAUSES[role]) if role in PAUSES and not healed.exists() else None


# These take a moment to end once they are asked to, in which a successor must not start.
LINGER = 0.3
NO_OBJECT = {"metadata": {"uid": "", "resourceVersion": "0"}, "spec": {"revision": 0}}


@app.task
def only_one(ctx: Context) -> None:
    with recorder.run("task", "task", NO_OBJECT, None, done=True):
        ctx.stopping.wait()
        time.sleep(LINGER)


@app.daemon(SPROCKETS)
async def sprockets(sprocket: dict[str, Any], ctx: AsyncContext) -> None:
    with recorder.run("daemon", ctx.key, sprocket, None, done=True):
        try:
            await ctx.stopping.wait()
        finally:
            await asyncio.sleep(LINGER)


def grouped(sprocket: dict[str, Any], ctx: Context) -> None:
    group = f"{sprocket['metadata']['namespace']}/{sprocket['spec']['group']}"
    with recorder.run("grouped", group, NO_OBJECT, None, done=True):
        take(0.1)


if os.environ.get("CHAOS_GROUPS"):  # Shards by key cannot have them.
    for name in ("first", "second"):
        app.reconcile(SPROCKETS, name=name, group="spec.group")(grouped)
