"""Who takes part, and how each is installed and started."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from harness import ROOT, commits
from reconciler.errors import SetupError
from reconciler.local.packages import installed_prefix

OURS = "sharded-reconciler"  # This checkout. Another commit goes by its short hash.
PEERS = ("kopf", "cloudcoil")
NAMES = (OURS, *PEERS)

_OPERATORS = "harness.benchmark.operators"
_ENVIRONMENTS = ROOT / "build" / "benchmark"


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    python: str

    @property
    def is_ours(self) -> bool:
        """Whether it is this runtime, at whichever commit."""
        return self.name not in PEERS

    def command(self, namespace: str, operator: str = "small") -> list[str]:
        """To be run in a folder that holds `harness`. The peers have some of the operators."""
        theirs = f"{_OPERATORS}.{operator}_on_{self.name}"
        if self.name == "kopf":
            run = [self.python, "-m", "kopf", "run", "--standalone", "--quiet"]
            return [*run, "-m", theirs, "-n", namespace]
        if self.name == "cloudcoil":
            return [self.python, "-m", theirs]
        where = [f"--namespace={namespace}"] if namespace else []
        return self.reconciler("run", f"{_OPERATORS}.{operator}", *where)

    def reconciler(self, *arguments: str) -> list[str]:
        return [self.python, "-P", "-m", "reconciler", *arguments]


def prepare(name: str) -> Contender:
    if name == OURS:
        python = sys.executable
    elif name == "kopf":
        python = _environment(name, "1.45", Path(sys.executable))
    else:
        base = installed_prefix("python-3.14", ["python=3.14"], "Python 3.14 for cloudcoil")
        python = _environment(name, "0.8", base / "bin" / "python")
    return Contender(name, _version(python, name), python)


def prepare_commit(commit: str) -> Contender:
    python = str(commits.install(commit))
    return Contender(commit[:7], _version(python, OURS), python)


def _environment(package: str, version: str, base: Path) -> str:
    folder = _ENVIRONMENTS / f"{package}-{version}"
    python, complete = str(folder / "bin" / "python"), folder / ".complete"
    if not (complete.exists() and Path(python).exists()):
        click.echo(f"Installing {package} {version} into {folder}...", err=True)
        # Both are faster on uvloop, which kopf uses whenever it is there.
        install = [python, "-m", "pip", "install", "--quiet", f"{package}=={version}.*", "uvloop"]
        for command in ([str(base), "-m", "venv", "--clear", str(folder)], install):
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode:
                raise SetupError(
                    f"Cannot install {package}: {result.stderr.strip()[-1000:]}\n"
                    f"Check that pip works here, or pass --runtimes {OURS}."
                )
        complete.touch()
    return python


def _version(python: str, package: str) -> str:
    program = (
        "import sys, importlib.metadata as m; "
        "print(m.version(sys.argv[1]), 'on Python', sys.version.split()[0])"
    )
    return subprocess.check_output([python, "-P", "-c", program, package], text=True).strip()
