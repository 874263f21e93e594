"""`reconciler release`."""

import contextlib
import sys
from itertools import chain
from typing import Any

import click

from reconciler.cli import options
from reconciler.cli.options import TEXT, Parsed, cluster_options, option
from reconciler.errors import ApiError, SetupError
from reconciler.objects.selectors import check_label_name


def _finalizer(text: str) -> str:
    try:
        check_label_name(text)
    except ValueError:
        raise ValueError(f"{text!r} is no finalizer. Write one like example.com/cleanup.") from None
    domain = "." + text.partition("/")[0]
    if not ("/" in text or "." in text) or domain.endswith((".kubernetes.io", ".k8s.io")):
        raise ValueError(f"{text} is Kubernetes's own finalizer. Name one of your operator's.")
    return text


@click.command()
@click.argument("target", type=TEXT)
@click.option(
    "--finalizer",
    type=Parsed("NAME", _finalizer),
    help="Remove only this finalizer, which the operator may have dropped or renamed.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be done.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@option(
    "--namespace -n namespaces",
    "Only in these namespaces. Repeatable, or with commas.",
    Parsed("ns", options.namespaces),
    multiple=True,
)
@option(
    "--namespace-selector",
    "Only in the namespaces that have these labels.",
    Parsed("selector", options.label_selector),
)
@cluster_options
@option(
    "--leader-elect-resource-namespace lease_namespace",
    "Where the operator and its Leases are.  [default: the pod's, else the context's]",
    options.NAMESPACE,
)
def release(target: str, kubeconfig: str | None, context: str | None, **given: Any) -> None:
    """Remove the hooks, finalizers and Leases of the operator in TARGET, to uninstall it.

    No cleanup runs. It says what it will do and asks, and it refuses while the operator runs.
    It is safe to interrupt and to repeat.
    """
    if given["namespaces"] and given["namespace_selector"]:
        raise click.UsageError("Give either --namespace or --namespace-selector, not both.")
    given["namespaces"] = sorted(set(chain(*given["namespaces"])))
    from reconciler.admin.cluster import connected
    from reconciler.admin.release import Release
    from reconciler.api.operator import registry_of
    from reconciler.api.target import load_operator

    with contextlib.redirect_stdout(sys.stderr):  # What it prints is no part of the plan.
        operator = load_operator(target)
    converted = {
        name: one for name, one in registry_of(operator).versions().items() if one.functions
    }
    try:
        with connected(kubeconfig, context) as server:
            Release(operator=registry_of(operator).spec(), converted=converted, **given).carry_out(
                server
            )
    except ApiError as error:
        raise SetupError(str(error)) from None
