"""`reconciler demo`."""

import signal

import click

from reconciler.cli.options import WORKERS
from reconciler.errors import ApiError
from reconciler.process.cpus import usable_cores


@click.command()
@click.option(
    "--objects",
    type=click.IntRange(min=1),
    metavar="N",
    default=200,
    show_default=True,
    help="Objects to reconcile in each pass.",
)
@click.option(
    "--workers",
    type=WORKERS,
    metavar="N|auto",
    help="Workers in the second pass.  [default: one per core, at least 2]",
)
def demo(objects: int, workers: int | None) -> None:
    """Compare one worker with one per core, in about a minute.

    It runs an example operator on a throwaway local control plane, never on your cluster.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from reconciler.demo.show import show

        if not show(objects, workers or max(2, usable_cores())):
            raise SystemExit(1)
    except KeyboardInterrupt:
        click.echo("\nStopped. The control plane and its data are discarded.")
    except ApiError as error:
        raise click.ClickException(f"The local control plane failed: {error}") from None
