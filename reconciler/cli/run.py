"""`reconciler run`."""

import contextlib
import logging
import signal
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import click

from reconciler.cli import options
from reconciler.cli.options import (
    ADDRESS,
    DURATION,
    NAMES,
    PATH,
    SHARDS,
    SIZE,
    TEXT,
    WORKERS,
    Parsed,
    cluster_options,
    option,
)
from reconciler.errors import SetupError
from reconciler.objects.names import check_operator_name
from reconciler.process.init_process import leave_an_init_behind

_COUNT = click.IntRange(min=1)
_LEVELS = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)


@click.command()
@click.argument("target", type=TEXT)
@option("--workers", "Worker processes.", WORKERS, metavar="N|auto", default="1")
@option(
    "--threads",
    "Runs at once in each worker. With one worker and one thread, breakpoint() works.",
    _COUNT,
    metavar="N",
    default=16,
)
@option(
    "--concurrency",
    "Runs at once, across all workers, of a controller or a kind. Repeatable.",
    Parsed("NAME=N", options.limits),
    multiple=True,
)
@option("--controllers", "Which controllers run: a,b or '*,-c'.  [default: all]", NAMES)
@option(
    "--namespace -n namespaces",
    "Watch only these namespaces. Repeatable, or with commas.",
    Parsed("ns", options.namespaces),
    multiple=True,
)
@option(
    "--namespace-selector",
    "Watch the namespaces that have these labels, as they come and go.",
    Parsed("selector", options.label_selector),
)
@cluster_options
@option("--local", "Run against a throwaway local control plane.")
@option(
    "--apply manifests",
    "With --local: a manifest, or a folder of them, to apply first. Repeatable.",
    click.Path(exists=True, path_type=Path),
    multiple=True,
)
@option(
    "--ready-workloads/--no-ready-workloads",
    "With --local: pretend that workloads become ready after a second.  [default: on]",
    default=None,
)
@option("--resync-period", "Rerun each key this often. 0 is off.", DURATION, default="0")
@option("--timeout", "The longest a run may take. 0 is off.", DURATION, default="15m")
@option(
    "--cache-sync-timeout",
    "How long a controller waits for a slow list before it starts without.",
    DURATION,
    default="2m",
)
@option("--shutdown-timeout", "How long runs may finish at a stop.", DURATION, default="25s")
@option(
    "--kube-api-qps",
    "Requests a second, for all workers together.  [default: unlimited]",
    Parsed("rate", options.rate),
)
@option(
    "--kube-api-burst",
    "Requests that may exceed that rate at once.  [default: one second's]",
    _COUNT,
    metavar="N",
)
@option("--max-worker-memory", "Drain and replace a worker above this, such as 512Mi.", SIZE)
@option(
    "--leader-elect/--no-leader-elect",
    "Only the replica that holds a Lease runs handlers.  [default: on, except with --local]",
    default=None,
)
@option(
    "--replica-shards", "All replicas work, each on its share of N Leases.", SHARDS, metavar="N"
)
@option(
    "--shard-by",
    "With namespace or cluster, each replica watches and caches only its share.",
    options.SHARD_BY,
    default="key",
)
@option(
    "--leader-elect-lease-duration lease_duration",
    "How long others wait for a Lease that is not renewed.",
    DURATION,
    default="15s",
)
@option(
    "--leader-elect-renew-deadline renew_deadline",
    "How long after its last renewal a replica's workers are killed.",
    DURATION,
    default="10s",
)
@option(
    "--leader-elect-retry-period retry_period",
    "How often Leases are renewed and read.",
    DURATION,
    default="2s",
)
@option(
    "--leader-elect-resource-namespace lease_namespace",
    "Where the Leases are.  [default: the pod's, else the context's]",
    options.NAMESPACE,
)
@option(
    "--leader-elect-resource-name lease_name",
    "What the Leases are named after.  [default: the operator's name]",
    Parsed("name", check_operator_name),
)
@option("--metrics-bind-address", "Serve /metrics here, such as :8080.", ADDRESS)
@option("--health-probe-bind-address", "Serve /healthz and /readyz here, such as :8081.", ADDRESS)
@option(
    "--webhook-bind-address",
    "Serve the hooks and conversions here, if there are any.  [default: :9443]",
    Parsed("[host]:port", options.webhook_address),
)
@option("--webhook-workers", "Processes that answer reviews.", _COUNT, metavar="N", default=1)
@option(
    "--webhook-cert-dir",
    "Serve tls.crt and tls.key from this folder.  [default: a Secret of the operator's own]",
    PATH,
    metavar="DIR",
)
@option(
    "--webhook-url",
    "Outside the cluster: register the hooks and conversions under this URL.",
    Parsed("url", options.webhook_url),
)
@option("--reload", "Reload the operator when its source is edited.")
@option("--control", "Also listen for commands such as `reconciler scale` on this socket.", PATH)
@option("--log-format", None, click.Choice(["text", "json"]), default="text")
@option("--log-level", None, _LEVELS, default="info")
def run(local: bool, manifests: tuple[Path, ...], log_format: Any, **given: Any) -> None:
    """Run the operator in TARGET.

    TARGET is file.py or package.module, either with an optional :attribute.
    Every option also reads RECONCILER_<OPTION>, such as RECONCILER_WORKERS.
    """
    _refuse_contradictions(local, manifests, given)
    election = _election_options(given, local)
    pretends = given.pop("ready_workloads") is not False
    given["concurrency"] = dict(chain(*given["concurrency"]))
    given["namespaces"] = sorted(set(chain(*given["namespaces"])))
    given["controllers"] = given["controllers"] or ()
    given["log_level"] = logging.getLevelNamesMapping()[given["log_level"].upper()]
    address = given["webhook_bind_address"] or (("127.0.0.1", 0) if local else ("", 9443))
    given["webhook_bind_address"] = address
    if local and not given["webhook_url"]:
        host = address[0] if address[0] not in ("", "::", "0.0.0.0") else "127.0.0.1"
        given["webhook_url"] = f"https://[{host}]:0" if ":" in host else f"https://{host}:0"
    leave_an_init_behind()
    # Until the dispatcher takes the signals over, either of them is a clean stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        from reconciler.dispatcher import startup
        from reconciler.dispatcher.logs import log, start_logging
        from reconciler.dispatcher.settings import ElectionSettings, Settings

        logs = start_logging(log_format, given["log_level"])
        given["election"] = ElectionSettings(**election) if election else None
        provision = None
        try:
            if local:
                given["kubeconfig"], provision = stack.enter_context(
                    _local_cluster(manifests, pretends)
                )
            clean = startup.run(Settings(**given), logs, provision)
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
    if given["ready_workloads"] and not local:
        raise click.UsageError("--ready-workloads needs --local. A real cluster runs its Pods.")
    if local and (given["kubeconfig"] or given["context"]):
        raise click.UsageError("--local brings its own cluster. Drop --kubeconfig and --context.")
    if given["namespaces"] and given["namespace_selector"]:
        raise click.UsageError("Give either --namespace or --namespace-selector, not both.")
    if given["kube_api_burst"] and not given["kube_api_qps"]:
        raise click.UsageError("--kube-api-burst needs a rate to exceed. Add --kube-api-qps.")


def _election_options(given: dict[str, Any], local: bool) -> dict[str, Any] | None:
    """Takes them out of `given`."""
    leader_elect, replica_shards = given.pop("leader_elect"), given.pop("replica_shards")
    is_by_default = leader_elect is None and replica_shards is None
    shards = options.shard_count(not local if is_by_default else leader_elect, replica_shards)
    sharding = options.sharding(given.pop("shard_by"), shards)
    names = ("lease_duration", "renew_deadline", "retry_period")
    duration, deadline, period = timings = [given.pop(name) for name in names]
    namespace, name = given.pop("lease_namespace"), given.pop("lease_name")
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
    chosen = {"shards": shards, "namespace": namespace, **sharding}
    chosen |= {"name": name, "is_by_default": is_by_default}
    return {**chosen, **dict(zip(names, timings, strict=True))}


@contextlib.contextmanager
def _local_cluster(
    paths: tuple[Path, ...], pretends: bool
) -> Iterator[tuple[str, Callable[[list[dict[str, Any]], bool], None]]]:
    from reconciler.dispatcher.logs import log
    from reconciler.local.control_plane import APPLIED_FIRST, LocalControlPlane
    from reconciler.local.manifests import read_manifests
    from reconciler.local.ready_workloads import NOTICE, ReadyWorkloads

    unapplied = read_manifests(paths)  # First, so that a typo does not cost a start-up.
    with LocalControlPlane() as plane, contextlib.ExitStack() as stack:

        def provision(crds: list[dict[str, Any]], with_objects: bool) -> None:
            due = [one for one in unapplied if with_objects or one["kind"] in APPLIED_FIRST]
            plane.apply_objects([*crds, *due])
            # A reload must not undo what the user has edited since.
            unapplied[:] = [one for one in unapplied if one not in due]

        click.echo(plane.hint())
        if pretends:
            stack.enter_context(ReadyWorkloads(plane.client))
            log.info(NOTICE)
        yield str(plane.kubeconfig), provision
