"""Following the workers' records, and their lives, which bound the runs that never end."""

import contextlib
import itertools
import os
import threading
import time
from collections import defaultdict
from pathlib import Path

import msgspec
import psutil

from harness.chaos.records import StepRecord
from harness.usage import is_alive
from reconciler.testing.run_records import RecordFile

POLL_INTERVAL = 0.02
IDLE_POLL_INTERVAL = 0.25


class _FollowedWorker:
    def __init__(self, path: Path) -> None:
        self.process: psutil.Process | None = None
        self.running: dict[tuple[str, str, float], StepRecord] = {}
        self._file = RecordFile(path, StepRecord)
        self._path = path
        self._size = 0
        self._alive_at = 0.0
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process = psutil.Process(int(path.name.partition("-")[0]))

    def poll(self) -> list[StepRecord]:
        """The runs that have ended since the last call."""
        now = time.monotonic()  # Before the look, so that it was surely alive at this time.
        size = self._path.stat().st_size
        grew, self._size = size > self._size, size
        # To look costs CPU, and the time of an idle worker's death bounds no run.
        if not (grew or self.running) and now - self._alive_at < IDLE_POLL_INTERVAL:
            return []
        if self.process and is_alive(self.process):
            self._alive_at = now
        else:
            self.process = None
        ended = []
        for record in self._file.read_new() if grew or not self.process else ():
            self._alive_at = max(self._alive_at, record.end)
            identity = (record.step, record.key, record.start)
            if record.outcome == "running":
                self.running[identity] = record
            else:
                del self.running[identity]
                ended.append(record)
        if self.process is None:
            ended += (msgspec.structs.replace(run, outcome="killed") for run in self.unfinished())
            self.running.clear()
        return ended

    def unfinished(self) -> list[StepRecord]:
        return [msgspec.structs.replace(run, end=self._alive_at) for run in self.running.values()]


class Journal:
    """Thread-safe."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self._lock = threading.Lock()
        self._known: set[str] = set()
        self._workers: list[_FollowedWorker] = []
        self._ended: defaultdict[str, list[StepRecord]] = defaultdict(list)  # By key.

    def follow(self, until: threading.Event) -> None:
        while not until.wait(POLL_INTERVAL):
            self.poll()

    def poll(self) -> None:
        with self._lock:
            new = set(os.listdir(self.folder)) - self._known
            self._known |= new
            self._workers += (_FollowedWorker(self.folder / name) for name in sorted(new))
            for worker in self._workers:
                for run in worker.poll():
                    self._ended[run.key].append(run)
            self._workers = [worker for worker in self._workers if worker.process]

    def runs(self) -> list[StepRecord]:
        """By their start. One that was killed or still runs ends when last known to be alive."""
        self.poll()
        with self._lock:
            unfinished = [run for worker in self._workers for run in worker.unfinished()]
            runs = itertools.chain(*self._ended.values(), unfinished)
            return sorted(runs, key=lambda run: run.start)

    def runs_of(self, key: str) -> list[StepRecord]:
        """Those that have ended or are in progress, in no order."""
        running = [run for run in self.running() if run.key == key]
        with self._lock:
            return self._ended.get(key, []) + running

    def workers(self, *, busy: bool = False) -> list[psutil.Process]:
        """Those that are alive, oldest first."""
        with self._lock:
            return [
                one.process
                for one in self._workers
                if one.process and not (busy and all(run.lasts for run in one.running.values()))
            ]

    def running(self) -> list[StepRecord]:
        with self._lock:
            return [run for worker in self._workers for run in worker.unfinished()]
