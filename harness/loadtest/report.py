"""The load test's results, as tables or JSON."""

from collections.abc import Sequence

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from harness.loadtest.trial import Load, TrialResult
from reconciler.process.cpus import usable_cores
from reconciler.testing.run_checks import describe_shares

SHOWN_VIOLATIONS = 20


def print_json(load: Load, trials: Sequence[TrialResult]) -> None:
    encoded = msgspec.json.encode({"cores": usable_cores(), "load": load, "trials": trials})
    print(msgspec.json.format(encoded).decode())


def print_tables(load: Load, trials: Sequence[TrialResult]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        f"{load.objects} objects, {load.cpu * 1000:g} ms of CPU a run, "
        f"{load.threads} threads a worker, {usable_cores()} cores."
    )
    if load.edits_per_second:
        achieved = ", ".join(f"{trial.edits / load.duration:.1f}" for trial in trials)
        console.print(f"Edits a second: {load.edits_per_second:g} wanted; {achieved} sent.")
    else:
        console.print("A drain of objects created beforehand. Latency counts from the first run.")
    results = _table("Workers", "Runs", "Runs/s", "Speed-up", "p50 ms", "p99 ms", "Shares")
    usage = _table("Workers", "Process", "PID", "CPU s", "CPU %", "Peak MiB")
    for trial in trials:
        results.add_row(
            str(trial.workers),
            str(trial.reconciles),
            f"{trial.reconciles_per_second:.1f}",
            "-" if trial.speed_up is None else f"{trial.speed_up:.2f}x",
            *(
                "-" if s is None else f"{s * 1000:.1f}"
                for s in (trial.p50_seconds, trial.p99_seconds)
            ),
            describe_shares(trial.shares),
        )
        for process in trial.processes:
            usage.add_row(
                str(trial.workers),
                process.role,
                str(process.pid),
                f"{process.cpu_seconds:.2f}",
                f"{process.cpu_percent:.0f}",
                f"{process.peak_rss_bytes / 2**20:.0f}",
            )
        usage.add_section()
    console.print(results, usage)
    violations = [violation for trial in trials for violation in trial.violations]
    console.print(f"Violations of order or convergence: {len(violations)}")
    for violation in violations[:SHOWN_VIOLATIONS]:
        console.print(f"  {violation}", soft_wrap=True)


def _table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for title in titles:
        table.add_column(title, justify="right")
    return table
