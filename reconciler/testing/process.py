"""A `reconciler` command running under a test."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from reconciler.process.watchdog import Watchdog

# Each would point the operator at a cluster, or give it options, that the test did not choose.
_AMBIENT = ("KUBECONFIG", "KUBERNETES_SERVICE_", "RECONCILER_")
# A variable and not a flag, so that a flag which asks for a Lease wins.
NO_LEASE = {"RECONCILER_LEADER_ELECT": "false"}


class OperatorProcess:
    """Made by the `run_operator` fixture, which also ends it."""

    def __init__(
        self, arguments: Sequence[str], *, log_file: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self._log_file = log_file
        with log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "reconciler", *arguments],
                env=environment_with(env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._watchdog = Watchdog()  # For when pytest itself is killed.
        self._watchdog.guard(self.pid)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def log(self) -> str:
        """All that it and its workers have written to stdout and stderr."""
        return self._log_file.read_text(errors="replace")

    def wait_for_log(self, pattern: str, *, count: int = 1, timeout: float = 30.0) -> re.Match[str]:
        """Return match number `count` of a regular expression. Fails at once if it exits first."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while True:
            exited = not self.running  # Before reading, so that its last lines are not missed.
            matches = list(re.finditer(pattern, self.log, re.MULTILINE))
            if len(matches) >= count:
                return matches[count - 1]
            if exited or time.monotonic() >= deadline:
                end = f"it exited with {self._process.returncode}" if exited else f"{timeout:g} s"
                raise AssertionError(
                    f"The operator logged {pattern!r} {len(matches)} of {count} times, after {end}."
                )
            time.sleep(0.02)

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self, *, timeout: float = 30.0) -> int:
        """Wait for it to exit, and return its exit code."""
        __tracebackhide__ = True
        try:
            return self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"The operator did not exit within {timeout:g} s.") from None

    def stop(self, *, timeout: float = 30.0) -> int:
        """Send SIGTERM, and return the exit code."""
        __tracebackhide__ = True
        self.send_signal(signal.SIGTERM)
        return self.wait(timeout=timeout)

    def kill(self) -> None:
        """Send SIGKILL, and wait until it is gone."""
        self._process.kill()
        self._process.wait()
        self._watchdog.release(self.pid)
        self._watchdog.close()


class RunOperator(Protocol):
    """The type of the `run_operator` fixture."""

    def __call__(
        self,
        target: str | Path,
        *flags: object,
        env: Mapping[str, str] | None = None,
        kubeconfig: Path | None = None,
        scoped: bool = True,
        rbac: bool = False,
    ) -> OperatorProcess: ...


def environment_with(env: Mapping[str, str] | None) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_AMBIENT)}
    bypass = ",".join(filter(None, ["127.0.0.1", os.getenv("no_proxy", os.getenv("NO_PROXY"))]))
    return {**inherited, "no_proxy": bypass, "NO_PROXY": bypass, **(env or {})}
