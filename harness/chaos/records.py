"""What handlers write down: once as a run begins, since it may be killed, and once as it ends."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from reconciler.testing.run_records import RecordFile

Step = Literal["reconcile", "finalize", "ADDED", "MODIFIED", "DELETED"]


class StepRecord(msgspec.Struct, frozen=True):
    step: Step
    key: str
    uid: str
    version: int  # The resourceVersion, which in one etcd also rises across UIDs.
    revision: int  # The spec's, which rises with each edit.
    pid: int
    start: float  # By the monotonic clock, which the processes of a machine share.
    end: float
    outcome: Literal["running", "done", "requeued", "killed"] = "running"
    old_version: int | None = None  # Of an event's state before.

    @property
    def controller(self) -> str:
        return "widgets" if self.step in ("reconcile", "finalize") else "events"


class StepRecorder:
    """One for each worker. Its file also tells the harness that the process exists."""

    def __init__(self, folder: Path) -> None:
        path = folder / f"{os.getpid()}-{time.monotonic_ns()}.jsonl"
        path.touch()
        self._file = RecordFile(path, StepRecord)

    @contextlib.contextmanager
    def run(
        self, step: Step, key: str, obj: dict[str, Any], old: dict[str, Any] | None, *, done: bool
    ) -> Iterator[None]:
        now = time.monotonic()
        uid, revision = obj["metadata"]["uid"], obj["spec"]["revision"]
        before = _version(old) if old else None
        begun = StepRecord(
            step, key, uid, _version(obj), revision, os.getpid(), now, now, "running", before
        )
        self._file.append(begun)
        yield
        outcome = "done" if done else "requeued"
        self._file.append(msgspec.structs.replace(begun, end=time.monotonic(), outcome=outcome))


def _version(obj: dict[str, Any]) -> int:
    return int(obj["metadata"]["resourceVersion"])
