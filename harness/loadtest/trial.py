"""One trial: fresh objects, one operator, one number of workers."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.loadtest.cluster import LoadedCluster
from harness.loadtest.edits import Edit, create_objects, edit_steadily
from harness.usage import Meter, Usage
from reconciler.testing import run_checks
from reconciler.testing.recorded_operator import run_recorded
from reconciler.testing.run_records import RecordedRun

OPERATOR = Path(__file__).with_name("workload.py")


@dataclass(frozen=True)
class Load:
    objects: int
    edits_per_second: float
    duration: float
    cpu: float
    write: bool
    threads: int
    patience: float


@dataclass
class TrialResult:
    workers: int
    edits: int
    reconciles: int
    seconds: float
    reconciles_per_second: float
    p50_seconds: float | None
    p99_seconds: float | None
    shares: list[float]
    processes: list[Usage]
    violations: list[run_checks.Violation]
    speed_up: float | None = None


def run_trial(cluster: LoadedCluster, load: Load, workers: int, number: int) -> TrialResult:
    kube = cluster.kube
    # Earlier trials' objects stay, unwatched: deleting them would load the server during this one.
    names = [f"trial-{number}-{index}" for index in range(load.objects)]
    create_objects(kube, names, {"trial": str(number)})
    revisions = {f"{kube.namespace}/{name}": 0 for name in names}
    flags = [*cluster.flags, f"--workers={workers}", f"--threads={load.threads}"]
    env = {
        "LOADTEST_LABELS": f"trial={number}",
        "LOADTEST_CPU": str(load.cpu),
        "LOADTEST_WRITE": "1" if load.write else "",
    }
    meter = Meter()
    edits: list[Edit] = []
    with run_recorded(OPERATOR, flags, env) as operator:

        def poll() -> None:
            operator.poll()
            meter.sample()

        operator.wait_until_started()
        editing = load.edits_per_second > 0 and operator.wait_for(revisions, patience=load.patience)
        meter.add_operator(operator.process.pid)
        meter.add_control_plane()
        if editing:
            edits = edit_steadily(kube, names, load.edits_per_second, load.duration, poll)
            revisions |= {edit.key: edit.revision for edit in edits}
        operator.wait_for(revisions, patience=load.patience, progress=lambda _: meter.sample())
    runs = [run for run in operator.runs if run.succeeded and (run.revision > 0 or not editing)]
    began = min((run.start for run in runs), default=0.0)
    waits = latencies(edits or [Edit(key, 0, began) for key in revisions], runs)
    seconds = run_checks.busy_seconds(runs)
    return TrialResult(
        workers=workers,
        edits=len(edits),
        reconciles=len(runs),
        seconds=seconds,
        reconciles_per_second=len(runs) / seconds if seconds else 0.0,
        p50_seconds=percentile(waits, 50),
        p99_seconds=percentile(waits, 99),
        shares=run_checks.worker_shares(runs, workers),
        processes=meter.usage,
        violations=run_checks.find_violations(operator.runs, revisions),
    )


def latencies(edits: Sequence[Edit], runs: Sequence[RecordedRun]) -> list[float]:
    """From sending each edit to the end of the first run that saw it, or something newer."""
    by_key = run_checks.runs_by_key(runs)
    found = []
    for edit in edits:
        history = by_key.get(edit.key, [])
        index = bisect_left(history, edit.revision, key=lambda run: run.revision)
        if index < len(history):
            found.append(history[index].end - edit.sent)
    return found


def percentile(values: Sequence[float], percent: int) -> float | None:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1] if values else None
