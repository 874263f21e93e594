"""`reconciler migrate`."""

import contextlib
import sys

import click

from reconciler.cli.options import TEXT, cluster_options
from reconciler.errors import ApiError, SetupError


@click.command()
@click.argument("target", type=TEXT)
@click.option("--dry-run", is_flag=True, help="Only check the objects.")
@cluster_options
def migrate(target: str, dry_run: bool, kubeconfig: str | None, context: str | None) -> None:
    """Store every object of TARGET's CRDs in the stored version, so that old ones can be dropped.

    The operator must be running, since it converts them. It is safe to interrupt and to repeat.
    """
    from reconciler.admin import migration
    from reconciler.admin.cluster import connected
    from reconciler.api.operator import registry_of
    from reconciler.api.target import load_operator

    with contextlib.redirect_stdout(sys.stderr):  # What it prints is no part of the report.
        operator = load_operator(target)
    if not (crds := registry_of(operator).versions().values()):
        raise SetupError(f"Operator {operator.name} defines no CRD with @custom_resource.")
    try:
        with connected(kubeconfig, context) as server:
            done = [migration.migrate(server, one, operator.name, dry_run=dry_run) for one in crds]
    except ApiError as error:
        cure = " Check that the operator is running." * ("conversion" in error.message)
        raise SetupError(f"{error}{cure}") from None
    if not all(done):
        raise SetupError("Mend those objects or the conversions, and run the same command again.")
