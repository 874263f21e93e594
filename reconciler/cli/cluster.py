"""`reconciler cluster`."""

import contextlib
import signal
import time
from pathlib import Path

import click


@click.command()
@click.option(
    "--apply",
    "paths",
    multiple=True,
    metavar="PATH",
    type=click.Path(exists=True, path_type=Path),
    help="A manifest, or a folder of them, to apply at the start. Repeatable.",
)
def cluster(paths: tuple[Path, ...]) -> None:
    """Run a throwaway local control plane until Ctrl-C.

    It is a real API server with no nodes, so objects are stored but no Pod runs.
    """
    from reconciler.local.control_plane import ControlPlane
    from reconciler.local.manifests import read_manifests

    objects = read_manifests(paths)  # First, so that a typo does not cost a start-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), ControlPlane() as plane:
        plane.apply_objects(objects)
        click.echo(f"{plane.hint()}\nPress Ctrl-C to stop it and discard its data.")
        while True:
            time.sleep(1)
            plane.check()
