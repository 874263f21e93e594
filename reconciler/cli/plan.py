"""`reconciler plan`."""

import contextlib
import logging
import os
import sys
from itertools import chain
from typing import TYPE_CHECKING

import click

from reconciler.cli import options
from reconciler.cli.options import DURATION, TEXT, Parsed, cluster_options, option
from reconciler.cli.progress import progress_bar
from reconciler.errors import ApiError, SetupError

if TYPE_CHECKING:
    from reconciler.admin.cluster import Server


@click.command()
@click.argument("target", type=TEXT)
@click.option(
    "--controller",
    "controllers",
    multiple=True,
    metavar="NAME",
    help="Plan only this one. Repeatable.",
)
@click.option("--key", metavar="KEY", help="Plan only this key, such as shop/blog.")
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
@option(
    "--namespace -n namespaces",
    "Plan only these namespaces. Repeatable, or with commas.",
    Parsed("ns", options.namespaces),
    multiple=True,
)
@option(
    "--namespace-selector",
    "Plan the namespaces that have these labels.",
    Parsed("selector", options.label_selector),
)
@cluster_options
@option("--timeout", "The longest a run may take. 0 is off.", DURATION, default="1m")
def plan(
    target: str,
    controllers: tuple[str, ...],
    key: str | None,
    as_json: bool,
    namespaces: tuple[list[str], ...],
    namespace_selector: str | None,
    kubeconfig: str | None,
    context: str | None,
    timeout: float,
) -> None:
    """Show what TARGET would create, change and delete in the cluster. Nothing is changed.

    It runs the controllers that have plan=True. The exit status is 1 if a key fails.
    """
    import asyncio

    import msgspec

    from reconciler.admin.cluster import connected
    from reconciler.admin.planning.display import lines_of
    from reconciler.admin.planning.host import PlanSetting
    from reconciler.admin.planning.lists import SharedLists
    from reconciler.admin.planning.planner import Planner
    from reconciler.api.operator import registry_of
    from reconciler.api.target import load_operator

    if namespaces and namespace_selector:
        raise click.UsageError("Give either --namespace or --namespace-selector, not both.")
    with contextlib.redirect_stdout(sys.stderr):  # What it prints is no part of the plan.
        logging.disable()  # Only a worker's log hides the values of Secrets.
        registry = registry_of(load_operator(target))
        try:
            with connected(kubeconfig, context) as server, progress_bar("Planning") as progress:
                named = sorted(set(chain(*namespaces))) or registry.namespaces
                chosen = _selected(server, namespace_selector) if namespace_selector else named
                watched = [""] if chosen is None else list(chosen)
                setting = PlanSetting(registry, server, SharedLists(server.client.send), watched)
                planning = Planner(setting, timeout, progress).plan(controllers, key)
                # What a handler prints may hold a Secret's value.
                with (
                    open(os.devnull, "w") as nowhere,
                    contextlib.redirect_stdout(nowhere),
                    contextlib.redirect_stderr(nowhere),
                ):
                    found = asyncio.run(planning)
        except ApiError as error:
            raise SetupError(str(error)) from None
    click.echo(msgspec.json.encode(found) if as_json else "\n".join(lines_of(found)))
    sys.exit(any(one.outcome == "failed" for one in found.keys))


def _selected(server: "Server", selector: str) -> list[str]:
    from reconciler.objects.resource import NAMESPACES

    return [one["metadata"]["name"] for one in server.list(NAMESPACES, "", selector)]
