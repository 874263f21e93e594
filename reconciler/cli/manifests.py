"""`reconciler manifests`."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from reconciler.cli import options
from reconciler.cli.options import TEXT, Parsed, utf8
from reconciler.errors import SetupError
from reconciler.objects.values import Object
from reconciler.text import printable


def _image(text: str) -> str:
    if text.split() != [text]:
        raise ValueError(f"{text!r} is not an image. Write one like example.com/websites:1.0.")
    return utf8(text)


def _user(text: str) -> int | None:
    if text == "image":
        return None
    if not (text.isascii() and text.isdecimal() and len(text) < 11 and 0 < int(text) < 2**31):
        raise ValueError(f"{text!r} is not a UID other than root's. Give a number, or `image`.")
    return int(text)


@click.command()
@click.argument("target", type=TEXT)
@click.option("--image", type=Parsed("image", _image), help="The image that holds TARGET.")
@click.option(
    "--namespace",
    "-n",
    type=options.NAMESPACE,
    default="default",
    show_default=True,
    help="The namespace that the operator runs in.",
)
@click.option(
    "--leader-elect/--no-leader-elect",
    default=None,
    envvar="RECONCILER_LEADER_ELECT",
    help="Two replicas, of which one works, or one without a Lease.  [default: one with a Lease]",
)
@click.option(
    "--replica-shards", type=options.SHARDS, metavar="N", help="Two replicas that share N Leases."
)
@click.option(
    "--shard-by",
    type=options.SHARD_BY,
    default="key",
    help="With namespace or cluster, each replica watches and caches only its share.",
)
@click.option("--crds", is_flag=True, help="Print only the CRDs. Needs no --image.")
@click.option(
    "--member", is_flag=True, help="Print only what a member cluster must grant. Needs no --image."
)
@click.option(
    "--helm", type=options.PATH, metavar="DIR", help="Write a Helm chart there, and print nothing."
)
@click.option("--no-crds", is_flag=True, help="Print everything but the CRDs.")
@click.option(
    "--run-as-user",
    "user",
    type=Parsed("UID|image", _user),
    default="65532",
    show_default=True,
    help="The Pod's user. `image` sets none, as OpenShift needs.",
)
def manifests(
    target: str,
    image: str | None,
    namespace: str,
    crds: bool,
    no_crds: bool,
    member: bool,
    helm: Path | None,
    user: int | None,
    **leases: Any,
) -> None:
    """Print the CRDs, ServiceAccount, RBAC and Deployment of the operator in TARGET.

    Pipe them to `kubectl apply -f -`. No cluster is contacted. The Deployment runs
    `reconciler run TARGET`, so spell TARGET as the image sees it.
    """
    if crds and no_crds:
        raise click.UsageError("Give either --crds or --no-crds, not both.")
    is_placed = (
        click.get_current_context().get_parameter_source("namespace") != ParameterSource.DEFAULT
    )
    if helm and (crds or no_crds or member or is_placed):
        raise click.UsageError(
            "A chart holds everything, for any namespace. With --helm, drop --namespace, --crds, "
            "--no-crds and --member."
        )
    if not (image or crds or member):
        raise click.UsageError("Name the operator's image with --image, or pass --crds.")
    is_by_default = leases["leader_elect"] is None and leases["replica_shards"] is None
    shards = options.shard_count(is_by_default or leases["leader_elect"], leases["replica_shards"])
    sharding = options.sharding(leases["shard_by"], shards)
    from reconciler.api.operator import registry_of
    from reconciler.api.target import load_operator
    from reconciler.manifests.installation import installation, member_grants
    from reconciler.manifests.printing import to_yaml

    with contextlib.redirect_stdout(sys.stderr):  # What it prints must not end up in the YAML.
        operator = load_operator(target)
    for warning in registry_of(operator).warnings():
        click.echo(f"Warning: {printable(warning)}", err=True)

    def install(own: str, watched: Sequence[str] | None) -> list[Object]:
        settings: dict[str, Any] = {"user": user, "is_by_default": is_by_default, **sharding}
        return installation(
            operator,
            target,
            image or "",
            own,
            shards,
            crds=not no_crds,
            watched=watched,
            **settings,
        )

    if helm:
        from reconciler.manifests.chart.folder import write_chart
        from reconciler.manifests.chart.templates import templates_of

        write_chart(helm, operator.name, templates_of(operator.name, install), bool(shards))
        click.echo(f"Wrote the chart of {operator.name} to {printable(str(helm))}.", err=True)
        return
    if member:
        objects = member_grants(operator, namespace)
    elif not crds:
        objects = install(namespace, None)
    else:
        objects = registry_of(operator).crds(namespace)
    if not objects:
        raise SetupError(
            f"Operator {operator.name} defines no CRD. Name a @custom_resource class in a "
            "controller or in app.permit."
        )
    click.echo(to_yaml(objects), nl=False)
