"""Where the load goes: a local control plane, or a cluster that the caller named."""

import asyncio
import contextlib
import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from reconciler.errors import ApiError, Conflict, NotFound, SetupError
from reconciler.kube.auth.credentials import Credentials
from reconciler.local.client import Client
from reconciler.local.control_plane import LocalControlPlane


@dataclass(frozen=True)
class LoadedCluster:
    kube: Client  # Defaults to the load test's namespace.
    flags: list[str]  # Point `reconciler run` at that namespace.


@contextlib.contextmanager
def open_cluster(kubeconfig: Path | None, context: str | None) -> Iterator[LoadedCluster]:
    with contextlib.ExitStack() as stack:
        if kubeconfig is None:
            click.echo("Starting the local control plane...", err=True)
            plane = stack.enter_context(LocalControlPlane())
            kubeconfig, admin = plane.kubeconfig, plane.client
        else:
            admin = stack.enter_context(_logged_in(kubeconfig, context))
        admin.request("GET", "/api")  # If it is unreachable, there is nothing to remove.
        name = f"reconciler-loadtest-{secrets.token_hex(6)}"
        flags = [f"--kubeconfig={kubeconfig}", f"--namespace={name}"]
        removal = stack.enter_context(contextlib.ExitStack())
        # Before the request, which may take effect even if Ctrl-C cuts it short.
        removal.callback(_remove_namespace, admin, name, kubeconfig, context)
        try:
            admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        except ApiError as error:
            if isinstance(error, Conflict) or error.status in (401, 403):
                removal.pop_all()
            raise SetupError(
                f"Cannot create namespace {name}: {error}\n"
                "Use an account that may create and delete namespaces."
            ) from None
        click.echo(f"Using namespace {name}", err=True)
        yield LoadedCluster(
            admin.in_namespace(name), flags + [f"--context={context}"] * bool(context)
        )


@contextlib.contextmanager
def _logged_in(kubeconfig: Path, context: str | None) -> Iterator[Client]:
    with tempfile.TemporaryDirectory(prefix="reconciler-loadtest-") as keys:
        access = asyncio.run(Credentials(str(kubeconfig), context, Path(keys)).load())
        with contextlib.closing(Client(access)) as client:
            yield client


def _remove_namespace(admin: Client, name: str, kubeconfig: Path, context: str | None) -> None:
    try:
        with contextlib.suppress(NotFound):
            try:
                admin.delete("namespaces", name)
            except ApiError as error:
                if error.status != 401:
                    raise
                with _logged_in(kubeconfig, context) as fresh:  # The token has expired.
                    fresh.delete("namespaces", name)
    except (ApiError, SetupError) as error:
        raise SetupError(
            f"Cannot remove namespace {name}: {error}\nIf it exists, delete it with kubectl."
        ) from None
