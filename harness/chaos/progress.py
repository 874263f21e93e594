"""Judging that healthy keys keep finishing, whatever the other handlers do."""

import itertools
from collections.abc import Iterator, Sequence

from harness.chaos.disturbances import Disturbance
from harness.chaos.leases import LeaseLoss
from harness.chaos.log_lines import clock
from harness.chaos.records import StepRecord
from harness.chaos.schedule import ENDS_RUNS
from reconciler.testing.run_checks import Violation

# Time for a takeover, and for the longest run, of 16 s, to be lost four times before it ends.
STARVED_SECONDS = 90.0

Span = tuple[float, float]


def calm_spells(
    disturbances: Sequence[Disturbance], losses: Sequence[LeaseLoss], start: float, end: float
) -> list[Span]:
    """The times, long enough to judge by, in which nothing from outside ended a run."""
    breaks = [(one.start, one.end) for one in disturbances if one.kind in ENDS_RUNS]
    breaks += [(loss.at, loss.at) for loss in losses if loss.is_explained(disturbances)]
    spells = []
    for begins, ends in sorted([*breaks, (end, end)]):
        if min(begins, end) - start > STARVED_SECONDS:
            spells.append((start, min(begins, end)))
        start = max(start, ends)
    return spells


def check_progress(
    runs: Sequence[StepRecord], keys: Sequence[str], spells: Sequence[Span]
) -> Iterator[Violation]:
    """`keys` are owed a run at all times."""
    for key in keys:
        own = [run for run in runs if run.key == key]
        for start, end in spells:
            ends = sorted(run.end for run in own if run.outcome == "done" and start < run.end < end)
            for since, until in itertools.pairwise([start, *ends, end]):
                if until - since > STARVED_SECONDS:
                    lost = sum(run.outcome != "done" and since < run.end < until for run in own)
                    detail = (
                        f"no run finished in the {until - since:.0f} s from {clock(since)}, "
                        f"and {lost} were lost"
                    )
                    yield Violation("starved", key, detail)
