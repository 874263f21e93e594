"""Keeps every key running nearly all the time, so that two replicas that share one must meet."""

import fcntl
import time
from typing import Any

from harness.upgrade.operators.notes import FOLDER, note
from reconciler import Context, Operator, Requeue

app = Operator("upgrade")


@app.reconcile("configmaps", labels="upgrade")
def busy(obj: dict[str, Any], ctx: Context) -> Requeue:
    name = obj["metadata"]["name"]
    # The kernel drops the lock when the run ends, also if its process is killed.
    with (FOLDER / f"{name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            step = "reconcile"
        except BlockingIOError:
            step = "overlap"
        note(step, obj, obj["data"]["revision"])
        time.sleep(1)  # Longer than a retry period, so that a Lease released too early shows.
    return Requeue()
