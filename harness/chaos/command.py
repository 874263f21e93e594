"""The chaos test's command line."""

import math
import secrets
import shutil
import signal
import tempfile
import time
from pathlib import Path
from typing import Any

import click

from harness.chaos.log_lines import clock
from harness.chaos.member_trial import MemberTrial
from harness.chaos.report import print_summary, write_evidence
from harness.chaos.trial import ChaosOptions, run_trial
from reconciler.cli.options import DURATION
from reconciler.control.client import runtime_parent
from reconciler.errors import ApiError, SetupError

DEFAULT_SHARDS = 6
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--duration", type=DURATION, default="1m", help="How long faults and edits go on.")
@click.option("--seed", type=int, metavar="N", help="Decides faults and edits.  [default: random]")
@click.option("--replicas", type=click.IntRange(1, 9), metavar="N", default=3)
@click.option(
    "--replica-shards",
    type=click.IntRange(1, 256),
    metavar="N",
    help=f"The Leases that the replicas share.  [default: {DEFAULT_SHARDS}]",
)
@click.option(
    "--shard-by",
    type=click.Choice(["key", "namespace"]),
    default="key",
    help="As for `reconciler run`. Groups need namespace, or --leader-elect.",
)
@click.option("--leader-elect", is_flag=True, help="One leader and standbys, in place of shards.")
@click.option("--objects", type=click.IntRange(min=1), metavar="N", default=24)
@click.option("--edits-per-second", type=float, metavar="RATE", default=8, help="At most.")
@click.option(
    "--patience", type=DURATION, default="2m", help="How long a start or a recovery may take."
)
@click.option(
    "--members", type=click.IntRange(1, 9), metavar="N", help="Test member clusters instead."
)
@click.option("--keep", is_flag=True, help="Keep the logs and records even without a violation.")
def main(leader_elect: bool, keep: bool, members: int | None, **given: Any) -> None:
    """Run replicas of an operator under faults, on a local control plane of their own.

    Exits with 1 if the handlers' records or the replicas' logs show a violation.
    """
    options = _options(leader_elect, given)
    for number in _SIGNALS:
        signal.signal(number, _interrupt)
    # It holds the control sockets, whose paths must be short.
    folder = Path(tempfile.mkdtemp(prefix="reconciler-chaos-", dir=runtime_parent())).absolute()

    def note(text: str) -> None:
        line = f"{clock(time.monotonic())} {text}"
        with (folder / "timeline.txt").open("a") as timeline:
            timeline.write(f"{line}\n")
        click.echo(line, err=True)

    failed = True
    try:
        note(f"Seed {options.seed}")
        if members:
            violations = MemberTrial(options, members, folder, note).run()
            click.echo("\n".join(violations) or "No violation.")
            failed = bool(violations)
        else:
            outcome = run_trial(options, folder, note)
            write_evidence(folder, outcome)
            print_summary(options, outcome)
            failed = bool(outcome.violations)
    except (SetupError, ApiError) as error:
        raise click.ClickException(f"The local control plane failed: {error}") from None
    except KeyboardInterrupt:
        failed = False
        raise
    finally:
        if failed or keep:
            click.echo(f"The logs and records are in {folder}")
        else:
            shutil.rmtree(folder)
    if failed:
        raise SystemExit(1)


def _options(leader_elect: bool, given: dict[str, Any]) -> ChaosOptions:
    if leader_elect and given["replica_shards"]:
        raise click.UsageError("Give either --leader-elect or --replica-shards, not both.")
    if given["shard_by"] == "namespace" and (leader_elect or given["replica_shards"] == 1):
        raise click.UsageError("--shard-by namespace needs two shards or more.")
    if not 0 < given["edits_per_second"] < math.inf:
        raise click.UsageError("--edits-per-second is not a rate. Give a number above 0.")
    for name in ("duration", "patience"):
        if not given[name]:
            raise click.UsageError(f"--{name} is 0. Give a time such as 1m.")
    if not leader_elect:
        given["replica_shards"] = given["replica_shards"] or DEFAULT_SHARDS
    if given["seed"] is None:
        given["seed"] = secrets.randbelow(10**6)
    return ChaosOptions(**given)


def _interrupt(number: int, frame: object) -> None:
    for each in _SIGNALS:  # A second one must not cut the cleanup short.
        signal.signal(each, lambda number, frame: None)
    raise KeyboardInterrupt
