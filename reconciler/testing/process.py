"""A `reconciler` command running under a test."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from reconciler.control.client import call, socket_of
from reconciler.errors import ApiError, SetupError
from reconciler.kube.leases import OPERATOR_LABEL
from reconciler.process.watchdog import Watchdog
from reconciler.registration.names import BY_URL, CONFIGURATIONS
from reconciler.text import some

if TYPE_CHECKING:
    from reconciler.local.client import Client

# Each would point the operator at a cluster, or give it options, that the test did not choose.
_AMBIENT = ("KUBECONFIG", "KUBERNETES_SERVICE_", "RECONCILER_")
# A variable and not a flag, so that a flag which asks for a Lease wins.
NO_LEASE = {"RECONCILER_LEADER_ELECT": "false"}
# Variables and not flags, so that a test's own flags win.
FOR_TESTS = {
    "RECONCILER_LEADER_ELECT": "false",  # A killed operator's Lease would hold up its successor.
    "RECONCILER_WEBHOOK_BIND_ADDRESS": "127.0.0.1:0",
    "RECONCILER_WEBHOOK_URL": "https://127.0.0.1:0",
}


class OperatorProcess:
    """Made by the `run_operator` fixture, which also ends it."""

    def __init__(
        self, arguments: Sequence[str], *, log_file: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self._log_file = log_file
        self._control: Path | None = None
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

    def settle(self, *, timeout: float = 30.0) -> None:
        """Return once it has seen every change so far, and has nothing to do at once."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while left := unsettled(self):
            if not self.running:
                raise AssertionError(f"The operator exited with {self._process.returncode}.")
            if time.monotonic() >= deadline:
                raise AssertionError(
                    f"The operator has not settled in {timeout:g} s: {some(left)}."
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


def ask(process: OperatorProcess, command: str) -> Any:
    """Raises SetupError while it does not listen."""
    process._control = process._control or socket_of(process.pid)
    return call(process._control, command)


def unsettled(process: OperatorProcess) -> list[str]:
    try:
        return list(ask(process, "unsettled"))
    except SetupError as error:
        return [str(error).rstrip(".")]


def remove_hooks(admin: "Client") -> None:
    """Those that killed operators have left, which would refuse the next test's requests."""
    with contextlib.suppress(ApiError):
        for resource in CONFIGURATIONS.values():
            for found in admin.list(resource.name, labels=OPERATOR_LABEL):
                if found["metadata"]["name"].startswith(BY_URL):
                    admin.delete(resource.name, found["metadata"]["name"])


def environment_with(env: Mapping[str, str] | None) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_AMBIENT)}
    bypass = ",".join(filter(None, ["127.0.0.1", os.getenv("no_proxy", os.getenv("NO_PROXY"))]))
    return {**inherited, "no_proxy": bypass, "NO_PROXY": bypass, **(env or {})}
