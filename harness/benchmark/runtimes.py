"""How each runtime is installed and started."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import click

from reconciler import __version__
from reconciler.errors import SetupError
from reconciler.local.packages import installed_prefix

OURS = "sharded-reconciler"
NAMES = (OURS, "kopf", "cloudcoil")

OPERATORS = "harness.benchmark.operators"
_ENVIRONMENTS = Path(__file__).parents[2] / "build" / "benchmark"


@dataclass(frozen=True)
class Runtime:
    name: str
    version: str
    command: Callable[[str], list[str]]  # For a namespace.


def prepare(name: str) -> Runtime:
    if name == OURS:
        run = [sys.executable, "-P", "-m", "reconciler", "run", f"{OPERATORS}.ours"]
        version = f"{__version__} on Python {sys.version.split()[0]}"
        return Runtime(name, version, lambda namespace: [*run, f"--namespace={namespace}"])
    if name == "kopf":
        python = _environment(name, "1.45", Path(sys.executable))
        run = [python, "-P", "-m", "kopf", "run", "--standalone", "--quiet"]
        run += ["-m", f"{OPERATORS}.on_kopf"]
        return Runtime(name, _version(python, name), lambda namespace: [*run, "-n", namespace])
    base = installed_prefix("python-3.14", ["python=3.14"], "Python 3.14 for cloudcoil")
    python = _environment(name, "0.8", base / "bin" / "python")
    run = [python, "-P", "-m", f"{OPERATORS}.on_cloudcoil"]
    return Runtime(name, _version(python, name), lambda namespace: run)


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
    return subprocess.check_output([python, "-c", program, package], text=True).strip()
