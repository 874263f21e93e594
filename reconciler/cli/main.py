"""The `reconciler` command."""

from typing import Any

import click

from reconciler import __version__
from reconciler.cli.cluster import cluster
from reconciler.cli.demo import demo
from reconciler.cli.manifests import manifests
from reconciler.cli.reshape import reload, scale
from reconciler.cli.run import run
from reconciler.errors import SetupError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="reconciler")
def main() -> None:
    """Run Kubernetes operators written in Python, on every core."""


main.add_command(run)
main.add_command(scale)
main.add_command(reload)
main.add_command(manifests)
main.add_command(cluster)
main.add_command(demo)
