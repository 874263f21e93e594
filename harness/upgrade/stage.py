"""One scenario's namespace, the replicas in it, and what their handlers have recorded."""

import json
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import click
import msgspec

from harness.releases import environment
from reconciler.local.control_plane import LocalControlPlane
from reconciler.process.watchdog import Watchdog
from reconciler.testing.run_records import RecordFile

Version = Literal["old", "new"]

PATIENCE = 60.0  # Seconds, for each thing that is waited for.
_OPERATORS = Path(__file__).with_name("operators")


class Broken(Exception):
    """The two versions do not work together."""


class HandlerNote(msgspec.Struct):
    """What `operators/notes.py` writes."""

    version: Version
    step: str
    name: str
    revision: str = ""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Broken(f"{what}: expected {wanted!r}, found {found!r}.")


def passed(claim: str) -> None:
    click.echo(f"  ok  {claim}")


class VersionedReplica:
    def __init__(self, version: Version, python: Path, log: Path, watchdog: Watchdog) -> None:
        self.version = version
        self.log = log
        self.should_run = True
        self._command = [str(python), "-P", "-m", "reconciler"]
        self._control = f"--control={log.with_suffix('.sock')}"
        self._watchdog = watchdog

    def start(self, arguments: list[str], variables: Mapping[str, str]) -> None:
        direct = {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [*self._command, "run", *arguments, self._control],
                env={**environment(), **direct, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._watchdog.guard(self._process.pid)

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def status(self) -> dict[str, Any]:
        """Empty until it answers."""
        command = [*self._command, "status", "--json", self._control]
        result = subprocess.run(command, env=environment(), capture_output=True)
        return {} if result.returncode else dict(json.loads(result.stdout))

    def stop(self) -> None:
        self.should_run = False
        self._process.terminate()
        try:
            status = self._process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise Broken(f"The {self.version} replica did not stop at SIGTERM.") from None
        self.kill()
        expect(f"The exit status of the {self.version} replica", status, 0)

    def kill(self) -> None:
        self.should_run = False
        self._process.kill()
        self._process.wait()
        self._watchdog.release(self._process.pid)


class Stage(ExitStack):
    """Leaving it kills the replicas."""

    def __init__(
        self, plane: LocalControlPlane, folder: Path, pythons: Mapping[Version, Path]
    ) -> None:
        super().__init__()
        folder.mkdir()
        (folder / "runs.jsonl").touch()
        self._notes = RecordFile(folder / "runs.jsonl", HandlerNote)
        self._runs: list[HandlerNote] = []
        plane.client.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": folder.name}}
        )
        self.plane = plane
        self.kube = plane.client.in_namespace(folder.name)
        self._folder = folder
        self._pythons = pythons
        self._replicas: list[VersionedReplica] = []
        self._watchdog = Watchdog()  # For when this process is killed.
        self.callback(self._watchdog.close)

    def launch(self, version: Version, operator: str, *flags: str) -> VersionedReplica:
        log = self._folder / f"{len(self._replicas) + 1}-{version}.log"
        replica = VersionedReplica(version, self._pythons[version], log, self._watchdog)
        place = [f"--kubeconfig={self.plane.kubeconfig}", f"--namespace={self.kube.namespace}"]
        replica.start(
            [str(_OPERATORS / f"{operator}.py"), *place, *flags],
            {"UPGRADE_VERSION": version, "UPGRADE_FOLDER": str(self._folder)},
        )
        self.callback(replica.kill)
        self._replicas.append(replica)
        return replica

    def start(self, version: Version, operator: str, *flags: str) -> VersionedReplica:
        """Returns once it is ready, which a standby is too."""
        replica = self.launch(version, operator, *flags)
        self.wait_for(
            f"The {version} replica is ready", lambda: replica.status().get("ready"), True
        )
        return replica

    def runs(self) -> list[HandlerNote]:
        self._runs += self._notes.read_new()
        return list(self._runs)

    def wait_for(self, what: str, look: Callable[[], object], wanted: object) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            found = look()
            self.check()
            if found == wanted:
                return
            if time.monotonic() > deadline:
                expect(f"{what}, after {PATIENCE:g} s", found, wanted)
            time.sleep(0.1)

    def check(self) -> None:
        """What must hold at every moment."""
        for replica in self._replicas:
            if replica.should_run and replica.exit_status is not None:
                raise Broken(f"The {replica.version} replica exited. See {replica.log}.")
        if shared := sorted({run.name for run in self.runs() if run.step == "overlap"}):
            raise Broken(f"Two replicas ran these keys at once: {', '.join(shared)}.")
