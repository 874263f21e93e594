"""`reconciler new`."""

import shlex
from pathlib import Path

import click

from reconciler.cli import options
from reconciler.text import printable


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--group", type=options.TEXT, help="The API group.  [default: NAME.example.com]")
@click.option("--kind", type=options.TEXT, help="The kind of its objects.  [default: Name]")
def new(folder: Path, group: str | None, kind: str | None) -> None:
    """Write a small operator with its tests into DIR, whose name it takes.

    No file is overwritten.
    """
    from reconciler.scaffold.names import names_for
    from reconciler.scaffold.project import write_project

    names = names_for(folder, group, kind)
    write_project(folder, names)
    steps = [
        f"cd {printable(shlex.quote(str(folder)))}",
        "pip install --editable '.[dev]'",
        "pytest",
        f"reconciler run {names.package}.main --local --apply sample.yaml",
    ]
    click.echo(f"Wrote the operator {names.operator}, for the kind {names.kind}. Next:\n")
    click.echo("\n".join(f"  {step}" for step in steps))
