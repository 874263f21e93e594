"""Which processes there are, and the CPU and memory that they use."""

import contextlib
import time
from dataclasses import dataclass

import psutil


@dataclass
class Usage:
    role: str
    pid: int
    cpu_seconds: float = 0.0
    cpu_percent: float = 0.0  # Of one core.
    peak_rss_bytes: int = 0  # The highest sample.


class Meter:
    """Measures each process from when it is added to the last sample that found it alive."""

    def __init__(self) -> None:
        self.usage: list[Usage] = []
        self._baselines: dict[psutil.Process, tuple[Usage, float, float]] = {}

    def add(self, role: str, process: psutil.Process) -> None:
        if process not in self._baselines:
            with contextlib.suppress(psutil.Error):
                usage = Usage(role, process.pid)
                self._baselines[process] = usage, _cpu_seconds(process), time.monotonic()
                self.usage.append(usage)

    def add_operator(self, pid: int) -> None:
        """A dispatcher and its children. Call again to take in workers that started since."""
        with contextlib.suppress(psutil.Error):
            dispatcher = psutil.Process(pid)
            self.add("dispatcher", dispatcher)
            for child in sorted(dispatcher.children(), key=lambda child: child.pid):
                with contextlib.suppress(psutil.Error):
                    self.add(_role(" ".join(child.cmdline())), child)

    def add_control_plane(self) -> None:
        """The programs of a local control plane that this process started, if there is one."""
        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                if child.name().startswith(("etcd", "kube-")):
                    self.add(child.name(), child)

    def sample(self) -> None:
        for process, (usage, cpu_before, since) in self._baselines.items():
            with contextlib.suppress(psutil.Error):
                usage.cpu_seconds = _cpu_seconds(process) - cpu_before
                usage.cpu_percent = 100 * usage.cpu_seconds / (time.monotonic() - since)
                usage.peak_rss_bytes = max(usage.peak_rss_bytes, process.memory_info().rss)


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _role(command: str) -> str:
    if "reconciler.workers" in command:
        return "worker"
    return "watchdog" if "_watchdog_program" in command else "other"


def is_alive(process: psutil.Process) -> bool:
    """A stopped process is alive: it could go on at any moment."""
    try:
        return process.status() not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)
    except psutil.NoSuchProcess:
        return False


def workers_of(dispatcher: psutil.Process) -> list[psutil.Process]:
    found = []
    for child in dispatcher.children():
        with contextlib.suppress(psutil.Error):
            if "reconciler.workers" in child.cmdline():
                found.append(child)
    return found
