"""`reconciler run`."""

import contextlib
import logging
import os
import signal
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import click

from reconciler.cli import options
from reconciler.cli.options import ADDRESS, DURATION, TEXT, WORKERS, Parsed
from reconciler.errors import SetupError
from reconciler.process.init_process import leave_an_init_behind

F = TypeVar("F", bound=Callable[..., Any])


class _Option(click.Option):
    def get_error_hint(self, ctx: click.Context | None) -> str:
        hint = super().get_error_hint(ctx)
        return f"{hint} or {self.envvar}" if os.environ.get(str(self.envvar)) else hint


def _option(*names: str, **settings: Any) -> Callable[[F], F]:
    variable = "RECONCILER_" + names[0].removeprefix("--").replace("-", "_").upper()
    shown = "default" in settings
    return click.option(*names, cls=_Option, envvar=variable, show_default=shown, **settings)


@click.command()
@click.argument("target", type=TEXT)
@_option("--workers", type=WORKERS, metavar="N|auto", default="1", help="Worker processes.")
@_option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    default=8,
    help="Runs at once in each worker. With one worker and one thread, breakpoint() works.",
)
@_option(
    "--concurrency",
    type=Parsed("NAME=N", options.limits),
    multiple=True,
    help="Runs at once, across all workers, of a controller or a kind. Repeatable.",
)
@_option(
    "--controllers",
    type=Parsed("names", options.words),
    help="Which controllers run: a,b or '*,-c'.  [default: all]",
)
@_option(
    "--namespace",
    "-n",
    "namespaces",
    type=Parsed("ns", options.namespaces),
    multiple=True,
    help="Watch only these namespaces. Repeatable, or with commas.",
)
@_option(
    "--namespace-selector",
    type=Parsed("selector", options.label_selector),
    help="Watch the namespaces that have these labels, as they come and go.",
)
@_option("--kubeconfig", type=TEXT, metavar="PATH", help="[default: as kubectl, then in-cluster]")
@_option("--context", type=TEXT, metavar="NAME", help="The kubeconfig's context to use.")
@_option("--local", is_flag=True, help="Run against a throwaway local control plane.")
@_option(
    "--apply",
    "manifests",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="With --local: a manifest, or a folder of them, to apply first. Repeatable.",
)
@_option("--resync-period", type=DURATION, default="0", help="Rerun each key this often. 0 is off.")
@_option("--timeout", type=DURATION, default="15m", help="The longest a run may take. 0 is off.")
@_option(
    "--cache-sync-timeout",
    type=DURATION,
    default="2m",
    help="How long a controller waits for a slow list before it starts without.",
)
@_option(
    "--shutdown-timeout", type=DURATION, default="25s", help="How long runs may finish at a stop."
)
@_option(
    "--kube-api-qps",
    type=Parsed("rate", options.rate),
    help="Requests a second, for all workers together.  [default: unlimited]",
)
@_option(
    "--kube-api-burst",
    type=click.IntRange(min=1),
    metavar="N",
    help="Requests that may exceed that rate at once.  [default: one second's]",
)
@_option(
    "--max-worker-memory",
    type=Parsed("size", options.size),
    help="Drain and replace a worker above this, such as 512Mi.",
)
@_option("--leader-elect", is_flag=True, help="Only the replica that holds a Lease runs handlers.")
@_option(
    "--replica-shards",
    type=options.SHARDS,
    metavar="N",
    help="All replicas work, each on its share of N Leases.",
)
@_option(
    "--leader-elect-lease-duration",
    "lease_duration",
    type=DURATION,
    default="15s",
    help="How long others wait for a Lease that is not renewed.",
)
@_option(
    "--leader-elect-renew-deadline",
    "renew_deadline",
    type=DURATION,
    default="10s",
    help="How long after its last renewal a replica's workers are killed.",
)
@_option(
    "--leader-elect-retry-period",
    "retry_period",
    type=DURATION,
    default="2s",
    help="How often Leases are renewed and read.",
)
@_option(
    "--leader-elect-resource-namespace",
    "lease_namespace",
    type=Parsed("ns", options.namespace),
    help="Where the Leases are.  [default: the pod's, else the context's]",
)
@_option("--metrics-bind-address", type=ADDRESS, help="Serve /metrics here, such as :8080.")
@_option(
    "--health-probe-bind-address",
    type=ADDRESS,
    help="Serve /healthz and /readyz here, such as :8081.",
)
@_option("--reload", is_flag=True, help="Reload the operator when its source is edited.")
@_option(
    "--control",
    type=click.Path(path_type=Path),
    help="Also listen for commands such as `reconciler scale` on this socket.",
)
@_option("--log-format", type=click.Choice(["text", "json"]), default="text")
@_option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
def run(local: bool, manifests: tuple[Path, ...], log_format: Any, **given: Any) -> None:
    """Run the operator in TARGET.

    TARGET is file.py or package.module, either with an optional :attribute.
    Every option also reads RECONCILER_<OPTION>, such as RECONCILER_WORKERS.
    """
    _refuse_contradictions(local, manifests, given)
    election = _election_options(given)
    given["concurrency"] = dict(chain(*given["concurrency"]))
    given["namespaces"] = sorted(set(chain(*given["namespaces"])))
    given["controllers"] = given["controllers"] or ()
    given["log_level"] = logging.getLevelNamesMapping()[given["log_level"].upper()]
    leave_an_init_behind()
    # Until the dispatcher takes the signals over, either of them is a clean stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        from reconciler.dispatcher import lifecycle
        from reconciler.dispatcher.logs import log, start_logging
        from reconciler.dispatcher.settings import ElectionSettings, Settings

        logs = start_logging(log_format, given["log_level"])
        given["election"] = ElectionSettings(**election) if election else None
        provision = None
        try:
            if local:
                given["kubeconfig"], provision = stack.enter_context(_local_cluster(manifests))
            clean = lifecycle.run(Settings(**given), logs, provision)
        except SetupError as error:
            if log_format == "text":
                raise
            log.error("%s", error)  # The last line is the one that a log's reader needs most.
            logs.flush()
            clean = False
        if not clean:
            raise SystemExit(1)


def _refuse_contradictions(local: bool, manifests: tuple[Path, ...], given: dict[str, Any]) -> None:
    if manifests and not local:
        raise click.UsageError("--apply needs --local. For a real cluster, use kubectl apply.")
    if local and (given["kubeconfig"] or given["context"]):
        raise click.UsageError("--local brings its own cluster. Drop --kubeconfig and --context.")
    if given["namespaces"] and given["namespace_selector"]:
        raise click.UsageError("Give either --namespace or --namespace-selector, not both.")
    if given["kube_api_burst"] and not given["kube_api_qps"]:
        raise click.UsageError("--kube-api-burst needs a rate to exceed. Add --kube-api-qps.")


def _election_options(given: dict[str, Any]) -> dict[str, Any] | None:
    """Takes them out of `given`."""
    shards = options.shard_count(given.pop("leader_elect"), given.pop("replica_shards"))
    names = ("lease_duration", "renew_deadline", "retry_period")
    duration, deadline, period = timings = [given.pop(name) for name in names]
    namespace = given.pop("lease_namespace")
    if deadline >= duration:
        raise click.UsageError(
            f"A renew deadline of {deadline:g} s cannot fence a Lease of {duration:g} s: another "
            "replica could take over while handlers still run. "
            "Set --leader-elect-renew-deadline below --leader-elect-lease-duration."
        )
    if not 0 < period <= deadline / 1.2:
        raise click.UsageError(
            f"A retry period of {period:g} s cannot renew a Lease within {deadline:g} s. Set "
            f"--leader-elect-retry-period above 0 and at most {deadline / 1.2:.3g}."
        )
    if not shards:
        return None
    return {"shards": shards, "namespace": namespace, **dict(zip(names, timings, strict=True))}


@contextlib.contextmanager
def _local_cluster(
    paths: tuple[Path, ...],
) -> Iterator[tuple[str, Callable[[list[dict[str, Any]]], None]]]:
    from reconciler.local.control_plane import LocalControlPlane
    from reconciler.local.manifests import read_manifests

    unapplied = read_manifests(paths)  # First, so that a typo does not cost a start-up.
    with LocalControlPlane() as plane:

        def provision(crds: list[dict[str, Any]]) -> None:
            plane.apply_objects([*crds, *unapplied])
            unapplied.clear()  # A reload must not undo what the user has edited since.

        click.echo(plane.hint())
        yield str(plane.kubeconfig), provision
