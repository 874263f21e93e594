"""The summary, and the files that explain a violation."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from harness.chaos.log_lines import clock
from harness.chaos.records import StepRecord
from harness.chaos.schedule import KINDS
from harness.chaos.trial import ChaosOptions, ChaosOutcome

MAX_SHOWN = 20


def print_summary(options: ChaosOptions, outcome: ChaosOutcome) -> None:
    click.echo(
        f"Seed {options.seed}: {options.duration:g} s, "
        f"{options.replicas} replicas with {options.election_flag}"
        + " --shard-by=namespace"
        * (options.shard_by == "namespace")
    )
    runs = Counter(
        run.outcome
        if run.outcome != "done"
        else run.step
        if run.controller != "events"
        else "event"
        for run in outcome.runs
    )
    _print_counts("Faults", {kind: outcome.faults[kind] for kind in KINDS})
    _print_counts("Changes", dict(sorted(outcome.edits.items())))
    _print_counts("Runs", dict(sorted(runs.items())))
    click.echo("Evidence:")
    _print_rows(outcome.judged)
    _print_counts("Violations", Counter(violation.kind for violation in outcome.violations))
    for violation in outcome.violations[:MAX_SHOWN]:
        click.echo(violation)
    if len(outcome.violations) > MAX_SHOWN:
        click.echo("The rest are in violations.txt.")


def write_evidence(folder: Path, outcome: ChaosOutcome) -> None:
    (folder / "violations.txt").write_text("".join(f"{one}\n" for one in outcome.violations))
    (folder / "runs.txt").write_text(_table(outcome.runs))
    (folder / "excuses.txt").write_text("".join(f"{one}\n" for one in outcome.disturbances))


def _print_counts(title: str, counts: dict[str, int]) -> None:
    click.echo(f"{title}: {sum(counts.values())}")
    _print_rows(counts)


def _print_rows(counts: dict[str, int]) -> None:
    for name, count in counts.items():
        click.echo(f"  {name:20}{count:7}")


def _table(runs: Sequence[StepRecord]) -> str:
    return "".join(
        f"{run.controller} {run.key} {clock(run.start)} {clock(run.end)} {run.step:9} "
        f"{run.outcome:8} pid={run.pid} version={run.version} old={run.old_version} "
        f"revision={run.revision} uid={run.uid}\n"
        for run in sorted(runs, key=lambda run: (run.controller, run.key, run.start))
    )
