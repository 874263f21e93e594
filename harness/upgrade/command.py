"""The upgrade check's command line."""

import shutil
import signal
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from harness import releases
from harness.upgrade.side_by_side import leader_election, replica_shards
from harness.upgrade.stage import Broken, Stage, Version
from harness.upgrade.takeover import takeover
from reconciler.control.client import runtime_parent
from reconciler.errors import ApiError, SetupError
from reconciler.local.control_plane import LocalControlPlane

SCENARIOS = {
    "leader-elect": leader_election,
    "replica-shards": replica_shards,
    "takeover": takeover,
}


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("revision", metavar="[COMMIT]", required=False)
@click.option("--only", type=click.Choice(list(SCENARIOS)), help="Run this scenario alone.")
def main(revision: str | None, only: str | None) -> None:
    """Run this checkout beside and after COMMIT, on a local control plane of their own.

    COMMIT is the newest release by default. Exits with 1 if the two do not work together.
    """
    commit = releases.find_commit(revision or releases.released_commits()[-1])
    pythons: dict[Version, Path] = {"old": releases.install(commit), "new": Path(sys.executable)}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # It holds the control sockets, whose paths must be short.
    folder = Path(tempfile.mkdtemp(prefix="upgrade-", dir=runtime_parent())).absolute()
    click.echo(f"The old version is {commit[:7]}, and the new one is this checkout.")
    names, failed = [only] if only else list(SCENARIOS), 0
    try:
        with LocalControlPlane() as plane:
            for name in names:
                failed += not _passes(name, plane, folder, pythons)
    except SetupError as error:
        raise click.ClickException(str(error)) from None
    finally:
        if failed:
            click.echo(f"The replicas' logs are in {folder}")
        else:
            shutil.rmtree(folder)
    click.echo(f"{len(names) - failed} passed, {failed} failed")
    if failed:
        raise SystemExit(1)


def _passes(
    name: str, plane: LocalControlPlane, folder: Path, pythons: Mapping[Version, Path]
) -> bool:
    click.echo(name)
    try:
        with Stage(plane, folder / name, pythons) as stage:
            SCENARIOS[name](stage)
    except (Broken, ApiError) as error:
        click.echo(f"  FAILED  {error}")
        return False
    return True
