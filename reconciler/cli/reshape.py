"""`reconciler scale` and `reconciler reload`."""

from pathlib import Path

import click

from reconciler.cli.options import WORKERS, control_option
from reconciler.control.client import call, find_dispatcher


@click.command()
@click.argument("workers", type=WORKERS, metavar="N")
@control_option
def scale(workers: int, control: Path | None) -> None:
    """Change the number of workers of a running operator.

    N may be auto. It returns when the new workers serve and the surplus ones have ended.
    """
    call(find_dispatcher(control), "scale", patient=True, workers=workers)
    click.echo(f"Scaled to {workers} worker{'s' * (workers != 1)}.")


@click.command()
@control_option
def reload(control: Path | None) -> None:
    """Load a running operator's code again, keeping its caches and queues.

    If the new code fails to start, the old code runs on.
    """
    call(find_dispatcher(control), "reload", patient=True)
    click.echo("Reloaded.")
