"""`reconciler status`, `top`, `explain` and `trigger`."""

import contextlib
import json
from pathlib import Path

import click

from reconciler.cli.options import TEXT, control_option
from reconciler.control.client import call, find_dispatcher
from reconciler.text import printable


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every watch.")
@control_option
def status(as_json: bool, control: Path | None) -> None:
    """Show a running operator's controllers, workers, watches and Leases."""
    report = call(find_dispatcher(control), "status")
    if as_json:
        click.echo(json.dumps(report, indent=2))
        return
    from reconciler.cli.views.status import print_status

    print_status(report)


@click.command()
@control_option
def top(control: Path | None) -> None:
    """Watch a running operator's throughput, queues, workers and notable keys.

    Ctrl-C ends it. Without a terminal, it measures one second and prints that.
    """
    from reconciler.cli.views.top import show_top

    path = find_dispatcher(control)
    with contextlib.suppress(KeyboardInterrupt):
        show_top(lambda: call(path, "activity"))


@click.command()
@click.argument("controller", type=TEXT)
@click.argument("key", type=TEXT)
@control_option
def explain(controller: str, key: str, control: Path | None) -> None:
    """Say why an object is, or is not, being reconciled.

    KEY is namespace/name, or the name of a cluster-scoped object or of an aggregate's key.
    """
    from reconciler.cli.views.explanation import print_explanation

    report = call(find_dispatcher(control), "explain", controller=controller, key=key)
    print_explanation(controller, key, report)


@click.command()
@click.argument("controller", type=TEXT)
@click.argument("key", type=TEXT, required=False)
@control_option
def trigger(controller: str, key: str | None, control: Path | None) -> None:
    """Run one key of a controller now, or all of its keys."""
    for line in call(find_dispatcher(control), "trigger", controller=controller, key=key):
        click.echo(printable(line))
