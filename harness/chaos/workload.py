"""The operator under test. It ignores `ctx.stopping`, so only the runtime can keep runs apart."""

import os
import time
from pathlib import Path
from typing import Any

from harness.chaos.records import Step, StepRecorder
from reconciler import Context, Event, Operator, Requeue

KIND = "widgets.example.com"

app = Operator("chaos")
healed = Path(os.environ["CHAOS_HEALED"])  # Once it exists, runs are quick.
recorder = StepRecorder(Path(os.environ["CHAOS_RECORDS"]))
requeued: set[tuple[Step, str]] = set()


def work(
    step: Step, ctx: Context, obj: dict[str, Any], seconds: float, old: dict[str, Any] | None = None
) -> Requeue | None:
    state = (step, obj["metadata"]["resourceVersion"])
    again = obj["spec"]["requeue"] and state not in requeued
    with recorder.run(step, ctx.key, obj, old, done=not again):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 and not healed.exists():
            time.sleep(min(left, 0.25))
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
