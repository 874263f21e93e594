"""One replica of the operator, behind a fault proxy of its own, through all its restarts."""

import contextlib
import re
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from harness.proxy.server import FaultProxy
from harness.usage import is_alive
from reconciler.local.control_plane import LocalControlPlane
from reconciler.testing.process import OperatorProcess
from reconciler.testing.run_checks import Violation

WORKLOAD = Path(__file__).with_name("workload.py")
STOP_TIMEOUT = 60.0
ORPHAN_TIMEOUT = 10.0


class ChaosReplica:
    def __init__(
        self,
        name: str,
        plane: LocalControlPlane,
        folder: Path,
        flags: Sequence[str],
        env: Mapping[str, str],
    ) -> None:
        self.name = name
        self.control = folder / f"{name}.sock"
        self.proxy = FaultProxy(plane, plane.directory)
        self.violations: list[Violation] = []
        self.logs: dict[str, int] = {}  # The name of each life's log, with its dispatcher's pid.
        self.claim = threading.Lock()  # Held by whoever may stop, freeze or start the dispatcher.
        self._folder = folder
        self._flags = [*flags, f"--kubeconfig={self.proxy.kubeconfig}", f"--control={self.control}"]
        self._env = env
        self._lives = 0
        self._started: OperatorProcess | None = None
        self._process: OperatorProcess | None = None
        self._changing = threading.Lock()
        self._closed = False

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.pid if process else None

    @property
    def ready(self) -> bool:
        """Before this, a worker's death counts as the operator's failure to start."""
        process = self._process
        if process and self._started is not process:
            if not re.search(r"Controller \S+ started", process.log):
                return False
            self._started = process
        return process is not None and process.running

    def start(self) -> None:
        with self._changing:
            if not self._closed:
                self._lives += 1
                self._process = OperatorProcess(
                    ["run", str(WORKLOAD), *self._flags],
                    log_file=self._folder / self.log_name,
                    env=self._env,
                )
                self.logs[self.log_name] = self._process.pid

    def send_signal(self, number: int) -> None:
        if process := self._process:
            process.send_signal(number)

    def revive(self) -> None:
        """Restart it if it has exited by itself, which is a violation."""
        if self.claim.acquire(blocking=False):
            try:
                if self._process and not self._process.running:
                    self.kill()
                    self.start()
            finally:
                self.claim.release()

    def kill(self) -> None:
        if process := self._take():
            self._end(process, _descendants(process))

    def stop(self, *, expect_clean: bool = False) -> None:
        """Under other faults a stop may have to kill a worker, and then its status is 1."""
        if process := self._take(keep=True):
            descendants = _descendants(process)
            try:
                status = process.stop(timeout=STOP_TIMEOUT)
                orderly = status == 1 and '"Stopped."' in process.log and not expect_clean
                if status and not orderly:
                    self._violated("unclean stop", f"it exited with status {status}")
            except AssertionError:
                self._violated("unclean stop", f"it ran on {STOP_TIMEOUT:g} s after SIGTERM")
            finally:
                with self._changing:
                    mine, self._process = self._process is process, None
                if mine:
                    self._end(process, descendants)

    def close(self) -> None:
        with self._changing:
            self._closed = True
        self.kill()
        self.proxy.close()

    @property
    def log_name(self) -> str:
        return f"{self.name}.{self._lives}.log"

    def _take(self, *, keep: bool = False) -> OperatorProcess | None:
        """The process, if it runs. With `keep`, `close` can still find it."""
        with self._changing:
            process = self._process
            exited = process is not None and not process.running
            if exited or not keep:
                self._process = None
        if process and exited:
            if not self._closed:
                self._violated("exited", f"by itself, with status {process.wait()}")
            process.kill()
            return None
        return process

    def _end(self, process: OperatorProcess, descendants: list[psutil.Process]) -> None:
        process.kill()
        deadline = time.monotonic() + ORPHAN_TIMEOUT
        while (descendants := list(filter(is_alive, descendants))) and time.monotonic() < deadline:
            time.sleep(0.02)
        for orphan in descendants:
            self._violated("orphan", f"process {orphan.pid} outlived its dispatcher")
            with contextlib.suppress(psutil.NoSuchProcess):
                orphan.kill()

    def _violated(self, kind: str, detail: str) -> None:
        self.violations.append(Violation(kind, self.log_name, detail))


def _descendants(process: OperatorProcess) -> list[psutil.Process]:
    try:
        return psutil.Process(process.pid).children(recursive=True)
    except psutil.NoSuchProcess:
        return []
