"""Finding a commit in git history, and installing it into an environment of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from harness import ROOT

_ENVIRONMENTS = ROOT / "build" / "commits"


def find_commit(revision: str, repository: Path = ROOT) -> str:
    """The full hash."""

    def ask(*arguments: str) -> str:
        command = ["git", "-C", str(repository), "rev-parse", *arguments]
        try:
            return subprocess.run(command, capture_output=True, text=True).stdout.strip()
        except FileNotFoundError:
            raise click.ClickException("Commits come from git history. Install git.") from None

    if commit := ask("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"):
        return commit
    match ask("--is-shallow-repository"):
        case "true":
            cure = "This clone is shallow. Run `git fetch --unshallow`, and try again."
        case "false":
            cure = "Check its spelling, or run `git fetch` for the branch that has it."
        case _:
            cure = f"git finds no repository that it can read in {repository}. Use a full clone."
    raise click.ClickException(f"The git history lacks commit {revision!r}. {cure}")


def install(commit: str) -> Path:
    """The interpreter of an environment that has this commit."""
    folder = _ENVIRONMENTS / commit[:7]
    python, complete = folder / "bin" / "python", folder / ".complete"
    if complete.exists() and python.exists():
        return python
    click.echo(f"Installing {commit[:7]} into {folder}, on first use only...", err=True)
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "release.tar.gz")
        steps: list[list[str | Path]] = [
            ["git", "-C", ROOT, "archive", "--prefix=release/", f"--output={archive}", commit],
            [sys.executable, "-m", "venv", "--clear", folder],
            [python, "-m", "pip", "install", "--quiet", archive],
        ]
        for step in steps:
            result = subprocess.run(
                step, cwd=scratch, env=environment(), capture_output=True, text=True
            )
            if result.returncode:
                raise click.ClickException(
                    f"Cannot install {commit[:7]}: {result.stderr.strip()[-1000:]}\n"
                    "Check that this commit holds the package, and that pip works here."
                )
    complete.touch()
    return python


def environment() -> dict[str, str]:
    """Ours, without what would lead a commit to this checkout's code or to another cluster."""
    ambient = ("PYTHONPATH", "KUBECONFIG", "KUBERNETES_SERVICE_", "RECONCILER_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ambient)}
