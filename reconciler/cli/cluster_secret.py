"""`reconciler cluster-secret`."""

import click

from reconciler.cli.options import NAMESPACE, TEXT, Parsed
from reconciler.objects.names import check_operator_name


@click.command("cluster-secret")
@click.argument("name", type=Parsed("name", check_operator_name))
@click.option("--labels", metavar="LABELS", help="The Secret's labels, such as fleet=true.")
@click.option("--namespace", "-n", type=NAMESPACE, help="The Secret's namespace.")
@click.option("--kubeconfig", type=TEXT, metavar="PATH", help="[default: as kubectl]")
@click.option("--context", type=TEXT, metavar="NAME", help="The member's context.")
def cluster_secret(
    name: str,
    labels: str | None,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Print the Secret that makes a cluster the member NAME. It holds its credentials."""
    from reconciler.manifests.member_secret import labels_in, member_secret
    from reconciler.manifests.printing import to_yaml

    try:
        wanted = labels_in(labels) if labels else {}
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--labels") from None
    secret = member_secret(name, wanted, kubeconfig, context)
    secret["metadata"] |= {"namespace": namespace} if namespace else {}
    click.echo(to_yaml([secret]), nl=False)
    if not wanted:
        click.echo("Warning: without --labels, no Clusters selects this Secret.", err=True)
