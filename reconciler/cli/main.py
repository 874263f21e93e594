"""The `reconciler` command."""

import os
from typing import Any

import click

from reconciler.cli.classes import classes
from reconciler.cli.cluster import cluster
from reconciler.cli.cluster_secret import cluster_secret
from reconciler.cli.demo import demo
from reconciler.cli.inspection import explain, status, top, trigger
from reconciler.cli.manifests import manifests
from reconciler.cli.migrate import migrate
from reconciler.cli.new import new
from reconciler.cli.plan import plan
from reconciler.cli.release import release
from reconciler.cli.reshape import reload, scale
from reconciler.cli.run import run
from reconciler.cli.shake import shake
from reconciler.errors import SetupError
from reconciler.text import printable
from reconciler.version import VERSION


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        _open_closed_streams()
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from None


def _open_closed_streams() -> None:
    """Otherwise a socket would get the number of stdin, stdout or stderr, and be taken for it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="reconciler")
def main() -> None:
    """Run Kubernetes operators written in Python, on every core."""


for command in (
    new,
    run,
    shake,
    plan,
    status,
    top,
    explain,
    trigger,
    scale,
    reload,
    manifests,
    classes,
    migrate,
    release,
    cluster,
    cluster_secret,
    demo,
):
    main.add_command(command)
