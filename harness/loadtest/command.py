"""The load test's command line."""

import math
import signal
from pathlib import Path
from typing import Any

import click

from harness.loadtest.cluster import open_cluster
from harness.loadtest.report import print_json, print_tables
from harness.loadtest.trial import Load, TrialResult, run_trial
from reconciler.cli.options import DURATION, Parsed, words, worker_count
from reconciler.errors import ApiError, SetupError

COUNT = click.IntRange(min=1)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--objects", type=COUNT, metavar="N", default=500, help="Objects in each trial.")
@click.option(
    "--edits-per-second",
    type=float,
    metavar="RATE",
    default=30,
    help="Across all objects. 0 times a drain of objects created beforehand.",
)
@click.option("--duration", type=DURATION, default="10s", help="How long the edits go on.")
@click.option("--cpu", type=DURATION, default="20ms", help="The CPU work in each run.")
@click.option("--write", is_flag=True, help="Each run also patches its object.")
@click.option(
    "--workers",
    type=Parsed("N,N,...", lambda text: [worker_count(word) for word in words(text)]),
    default="1,2",
    help="One trial for each of these. auto is one per core.",
)
@click.option("--threads", type=COUNT, metavar="N", default=16, help="Runs at once in each worker.")
@click.option(
    "--patience",
    type=DURATION,
    default="60s",
    help="Give up on convergence after this long without progress.",
)
@click.option(
    "--kubeconfig",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Load this cluster, in a namespace of its own. KUBECONFIG is never read.",
)
@click.option("--context", metavar="NAME", help="That kubeconfig's context to use.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the tables.")
def main(
    workers: list[int], kubeconfig: Path | None, context: str | None, as_json: bool, **given: Any
) -> None:
    """Measure `reconciler run` under load, on a local control plane unless you name a cluster.

    Exits with 1 if the handlers' records show a violation of order or convergence.
    """
    if context and not kubeconfig:
        raise click.UsageError("--context needs --kubeconfig. No default kubeconfig is read.")
    if not 0 <= given["edits_per_second"] < math.inf:
        raise click.UsageError("--edits-per-second is not a rate. Give a number, 0 or more.")
    for name in ("duration", "patience"):
        if not given[name]:
            raise click.UsageError(f"--{name} is 0. Give a time such as 10s.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # The namespace must go after these too.
        signal.signal(number, signal.default_int_handler)
    load = Load(**given)
    try:
        trials = _run_trials(load, workers, kubeconfig, context)
    except SetupError as error:
        raise click.ClickException(str(error)) from None
    except ApiError as error:
        raise click.ClickException(
            f"A request failed: {error}\nCheck the cluster, and your permissions and quota in it."
        ) from None
    (print_json if as_json else print_tables)(load, trials)
    if any(trial.violations for trial in trials):
        raise SystemExit(1)


def _run_trials(
    load: Load, counts: list[int], kubeconfig: Path | None, context: str | None
) -> list[TrialResult]:
    trials = []
    with open_cluster(kubeconfig, context) as cluster:
        for number, workers in enumerate(counts, 1):
            click.echo(f"Trial {number} of {len(counts)}: --workers {workers}...", err=True)
            trials.append(run_trial(cluster, load, workers, number))
    if baseline := trials[0].reconciles_per_second:
        for trial in trials:
            trial.speed_up = trial.reconciles_per_second / baseline
    return trials
