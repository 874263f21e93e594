"""One runtime's processes while they are measured."""

import contextlib
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

from harness.benchmark.board import Board
from harness.usage import workers_of
from reconciler.errors import SetupError
from reconciler.process.watchdog import Watchdog

PATIENCE = 600
_AMBIENT = ("PYTHONPATH", "PYTHONSAFEPATH", "KUBE", "RECONCILER_", "KOPF_", "CLOUDCOIL_")


@dataclass(frozen=True, kw_only=True)
class Assignment:
    kubeconfig: Path
    namespace: str
    objects: int
    cpu: float = 0
    writes_status: bool = False
    resync: float = 0
    hook_port: int = 0


class Subject:
    def __init__(self, process: psutil.Popen, board: Board, log: Path) -> None:
        self.process = process
        self.board = board
        self.log = log
        self.launched = time.monotonic()

    def wait(self, condition: Callable[[], object], interval: float = 0.05) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                what = "exited" if self.process.poll() is not None else f"took over {PATIENCE} s"
                raise SetupError(self.describe(what))
            time.sleep(interval)

    def describe(self, what: str) -> str:
        with self.log.open("rb") as log:
            log.seek(max(self.log.stat().st_size - 3000, 0))
            return f"The runtime {what}. Its log ends:\n{log.read(3000).decode(errors='replace')}"

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        self.wait(lambda: re.search(pattern, self.log.read_text()), interval=0.01)
        return next(re.finditer(pattern, self.log.read_text()))

    def wait_at_most(
        self, seconds: float, condition: Callable[[], object], interval: float = 0.05
    ) -> bool:
        """For work that a runtime may fail at, which is then a result. True if it came about."""
        deadline = time.monotonic() + seconds
        while not condition():
            if self.process.poll() is not None:
                click.echo(self.describe("exited"), err=True)
                return False
            if time.monotonic() > deadline:
                return False
            time.sleep(interval)
        return True

    def finished_at(self, limit: float, objects: int | None = None) -> float:
        """When the first `objects`, or all, had each finished a run. Infinite after `limit` s."""
        done = self.wait_at_most(limit, lambda: all(self.board.revisions[:objects]))
        return max(self.board.ends[:objects]) if done else math.inf

    def wait_for_revision(self, revision: int, objects: int | None = None) -> None:
        """Of the first `objects`, or of all."""
        revisions, done = self.board.revisions[:objects], 0

        def all_done() -> bool:
            nonlocal done
            while done < len(revisions) and revisions[done] >= revision:
                done += 1
            return done == len(revisions)

        self.wait(all_done)

    def wait_until_quiet(self) -> None:
        readings = [-1.0]

        def is_quiet() -> bool:
            readings.append(self.cpu_seconds())
            return readings[-1] - readings[-2] < 0.015

        self.wait(is_quiet, interval=0.3)

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def workers(self) -> list[psutil.Process]:
        return workers_of(self.process)

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds_of, self.family()))

    def mebibytes(self) -> float:
        """Summed PSS, in which a page that processes share counts once. USS where there is none."""
        memories = [process.memory_full_info() for process in self.family()]
        return sum(getattr(memory, "pss", memory.uss) for memory in memories) / 2**20


def cpu_seconds_of(process: psutil.Process) -> float:
    """With the children that have ended."""
    times = process.cpu_times()
    own = times.user + times.system
    if sys.platform == "linux":  # This is the id of its CPU clock, which is finer than 10 ms.
        with contextlib.suppress(OSError):
            own = time.clock_gettime(~process.pid << 3 | 2)
    return own + times.children_user + times.children_system


@contextlib.contextmanager
def running(command: Sequence[str], task: Assignment, folder: Path) -> Iterator[Subject]:
    """The command runs in `folder`."""
    board, log = folder / "board", folder / "runtime.log"
    env = {name: value for name, value in os.environ.items() if not name.startswith(_AMBIENT)} | {
        "RECONCILER_LEADER_ELECT": "false",  # The peers have no Lease either.
        "KUBECONFIG": str(task.kubeconfig),
        "TMPDIR": str(folder),  # So that what a killed runtime leaves goes with it.
        "no_proxy": "127.0.0.1",
        "BENCHMARK_BOARD": str(board),
        "BENCHMARK_NAMESPACE": task.namespace,
        "BENCHMARK_CPU": str(task.cpu),
        "BENCHMARK_STATUS": "1" * task.writes_status,
        "BENCHMARK_HOOK_PORT": str(task.hook_port),
        "BENCHMARK_RESYNC": str(task.resync),
    }
    board.unlink(missing_ok=True)  # An earlier one may still be mapped.
    shared = Board(board, task.objects)
    with log.open("w") as output, contextlib.closing(Watchdog()) as watchdog:
        process = psutil.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        watchdog.guard(process.pid)
        subject = Subject(process, shared, log)
        try:
            yield subject
        finally:
            with contextlib.suppress(psutil.Error):
                for member in subject.family():
                    with contextlib.suppress(psutil.Error):
                        member.kill()
            process.wait()
            watchdog.release(process.pid)
