"""What all plays of one story share: the control plane, the operator's CRDs and its hooks."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from reconciler.errors import SetupError
from reconciler.kube.redact import SecretValues
from reconciler.process.watchdog import Watchdog
from reconciler.testing.cluster import ControlPlane
from reconciler.testing.process import FOR_TESTS, OperatorProcess, environment_with, remove_hooks
from reconciler.testing.shaking.survey import Survey

_SURVEY = "import sys; from reconciler.testing.shaking.survey import main; main(*sys.argv[1:])"


@dataclass
class Stage:
    plane: ControlPlane
    target: str
    env: Mapping[str, str]
    folder: Path
    ready_workloads: bool
    watches_all: bool = False  # The story reaches into other namespaces than its own.
    patience: float = 60  # For one step to settle.
    secrets: SecretValues = field(default_factory=SecretValues)
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def new_folder(self) -> Path:
        folder = self.folder / str(next(self._numbers))
        folder.mkdir()
        return folder

    def start(self, folder: Path, *flags: str, **env: str) -> OperatorProcess:
        arguments = ["run", self.target, f"--kubeconfig={self.plane.kubeconfig}", *flags]
        variables = {**FOR_TESTS, **self.env, **env}
        return OperatorProcess(arguments, log_file=folder / "operator.log", env=variables)


@contextlib.contextmanager
def staged(
    plane: ControlPlane, target: str, env: Mapping[str, str], ready_workloads: bool
) -> Iterator[Stage]:
    folder = Path(tempfile.mkdtemp(prefix="shake-")).absolute()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(Watchdog(remove=folder).close)
        stage, survey = (
            Stage(plane, target, env, folder, ready_workloads),
            _survey(target, env, folder),
        )
        if not survey.operator.controllers:
            raise SetupError(f"{target} has no controller, so it makes no write to shake.")
        if survey.operator.cluster_sets:
            raise SetupError(
                f"{target} has clusters=, and shake sees only one. Use member_cluster."
            )
        plane.apply_objects(survey.crds)
        if survey.operator.webhook_paths:
            none = ",".join(f"-{one.name}" for one in survey.operator.controllers)
            hooks = stage.start(folder, f"--controllers={none}")
            cleanup.callback(remove_hooks, plane.client)
            cleanup.callback(hooks.kill)
            try:
                hooks.settle(timeout=stage.patience)
            except AssertionError as error:
                raise SetupError(f"The hooks do not start. {error}\n{hooks.log}") from None
        yield stage


def _survey(target: str, env: Mapping[str, str], folder: Path) -> Survey:
    output = folder / "survey.json"
    ended = subprocess.run(
        [sys.executable, "-P", "-c", _SURVEY, target, output],
        env=environment_with(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if ended.returncode or not output.exists():
        raise SetupError(ended.stderr.strip() or f"{target} ended the process on being imported.")
    return msgspec.json.decode(output.read_bytes(), type=Survey)
