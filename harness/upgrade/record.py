"""`scripts/record-release`."""

import subprocess
import tempfile

import click

from harness import releases


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("revision", metavar="COMMIT")
def main(revision: str) -> None:
    """Record the public surface of COMMIT in tests/released, as that of the newest release.

    For a commit that is recorded already, it writes that commit's records again.
    """
    commit = releases.find_commit(revision)
    python, folder = releases.install(commit), releases.RECORDS / commit[:7]
    # Away from the checkout and its pytest settings, so that only the release can be imported.
    with tempfile.TemporaryDirectory() as elsewhere:
        pytest = ["-P", "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider"]
        result = subprocess.run(
            [python, *pytest, "-c", "/dev/null", releases.RECORDS / "record.py"],
            cwd=elsewhere,
            env=releases.environment() | {"RECORD_INTO": str(folder)},
        )
    if result.returncode:
        raise click.ClickException(f"Cannot record {commit[:7]}. The cause is above.")
    if commit not in releases.released_commits():
        with releases.COMMITS.open("a") as commits:
            commits.write(f"{commit}\n")
    click.echo(
        f"Recorded {commit[:7]} in {folder}. Commit that folder and {releases.COMMITS.name}."
    )


if __name__ == "__main__":
    main(prog_name="scripts/record-release")
