"""What handlers write down: once as a run begins, since it may be killed, and once as it ends."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from reconciler.testing.run_records import RecordFile

Role = Literal["slow", "parent", "list", "crash", "noise"]  # Of a Gadget.
Lasting = Literal["daemon", "task", "grouped"]  # Of a Sprocket, or of the whole operator.
Step = Literal["reconcile", "finalize", "ADDED", "MODIFIED", "DELETED", Role, Lasting]
Crash = Literal["exit", "segfault", "SIGKILL"]

_ROLES = frozenset(get_args(Role))
EXIT_STATUS = 86  # Of a handler that exits. The runtime has no such status.
CHILD_LABEL = "child-of"
LASTING = "-lasting"


def child_names(parent: str, revision: int) -> set[str]:
    """Three of five, so that most edits create, change and delete a child, and one that stays."""
    return {f"{parent}-{(revision + number) % 5}" for number in range(3)} | {parent + LASTING}


class StepRecord(msgspec.Struct, frozen=True):
    step: Step
    key: str
    uid: str
    version: int  # The resourceVersion, which in one etcd also rises across UIDs.
    revision: int  # The spec's, which rises with each edit.
    pid: int
    start: float  # By the monotonic clock, which the processes of a machine share.
    end: float
    outcome: Literal["running", "done", "requeued", "failed", "killed", "crashed"] = "running"
    old_version: int | None = None  # Of an event's state before.
    dispatcher: int = 0  # Its pid.
    crash: Crash | None = None  # How the handler ended its own process.

    @property
    def lasts(self) -> bool:
        return self.step in ("daemon", "task")

    @property
    def controller(self) -> str:
        if self.step in get_args(Lasting):
            return self.step
        if self.step in _ROLES:
            return "gadgets"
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
    ) -> Iterator[StepRecord]:
        now = time.monotonic()
        uid, revision = obj["metadata"]["uid"], obj["spec"]["revision"]
        before = _version(old) if old else None
        begun = StepRecord(
            step, key, uid, _version(obj), revision, os.getpid(), now, now, "running", before
        )
        begun = msgspec.structs.replace(begun, dispatcher=os.getppid())
        self._file.append(begun)
        try:
            yield begun
        except BaseException:  # Also the cancellation of an async run.
            self._end(begun, outcome="failed")
            raise
        self._end(begun, outcome="done" if done else "requeued")

    def crashing(self, begun: StepRecord, how: Crash) -> None:
        """The last thing that a run does before it ends its process."""
        self._end(begun, outcome="crashed", crash=how)

    def _end(self, begun: StepRecord, **fields: Any) -> None:
        self._file.append(msgspec.structs.replace(begun, end=time.monotonic(), **fields))


def _version(obj: dict[str, Any]) -> int:
    return int(obj["metadata"]["resourceVersion"])
