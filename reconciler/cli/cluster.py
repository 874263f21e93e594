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
@click.option(
    "--write-kubeconfig",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Once it is ready, also put its kubeconfig here, until it stops.",
)
@click.option(
    "--ready-workloads/--no-ready-workloads",
    default=True,
    help="Pretend that workloads become ready after a second.  [default: on]",
)
def cluster(paths: tuple[Path, ...], write_kubeconfig: Path | None, ready_workloads: bool) -> None:
    """Run a throwaway local control plane until Ctrl-C.

    It is a real API server with no nodes, so objects are stored but no Pod runs.
    """
    from reconciler.local.control_plane import LocalControlPlane
    from reconciler.local.credentials import claim_kubeconfig_path, exported_kubeconfig
    from reconciler.local.manifests import read_manifests
    from reconciler.local.ready_workloads import NOTICE, ReadyWorkloads

    objects = read_manifests(paths)  # First, so that a typo does not cost a start-up.
    if write_kubeconfig:
        claim_kubeconfig_path(write_kubeconfig)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        plane = stack.enter_context(LocalControlPlane())
        plane.apply_objects(objects)
        if ready_workloads:
            stack.enter_context(ReadyWorkloads(plane.client))
            click.echo(NOTICE)
        if write_kubeconfig:
            stack.enter_context(exported_kubeconfig(plane.kubeconfig, write_kubeconfig))
        click.echo(f"{plane.hint()}\nPress Ctrl-C to stop it and discard its data.")
        while True:
            time.sleep(1)
            plane.check()
