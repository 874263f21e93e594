"""Medians with their spread, as tables and as JSON."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.table import Table

from harness.benchmark.bench import YES_OR_NO, Figure
from harness.benchmark.contenders import NAMES, OURS, PEERS

FEWEST_RUNS_TO_JUDGE = 3  # With two, the spreads of equals lie apart one time in three.


@dataclass
class Measurement:
    figure: Figure
    values: dict[str, list[float]] = field(default_factory=dict)  # By contender, one a run.

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.values.items()}

    @property
    def lead(self) -> float | None:
        """How many times better we are than the better of kopf and cloudcoil. Below 1, we lose."""
        ours = self.medians.get(OURS)
        peers = [median for name, median in self.medians.items() if name in PEERS]
        if not (ours and peers and all(peers)):
            return None
        return ours / max(peers) if self.figure.more_is_better else min(peers) / ours

    @property
    def ratios(self) -> dict[str, float]:
        """This checkout's median over that of each commit, unless that is zero or unknown."""
        if self.figure.unit == YES_OR_NO:
            return {}
        medians = {name: median for name, median in self.medians.items() if median < math.inf}
        commits = [name for name in medians if name not in NAMES and medians[name]]
        return {name: medians[OURS] / medians[name] for name in commits if OURS in medians}

    def against(self, commit: str) -> str:
        """The ratio, and what it means. Only spreads that lie apart show a difference."""
        if (ratio := self.ratios.get(commit)) is None:
            return "-"
        ours, theirs = self.values[OURS], self.values[commit]
        if min(len(ours), len(theirs)) < FEWEST_RUNS_TO_JUDGE:
            return f"{ratio:.2f}x"
        if min(ours) <= max(theirs) and min(theirs) <= max(ours):
            return f"{ratio:.2f}x, spreads overlap"
        return f"{ratio:.2f}x, {'better' if (ratio > 1) == self.figure.more_is_better else 'worse'}"


def rounded(value: float) -> str:
    """To three digits, which is more than the noise allows."""
    if value == math.inf:
        return "unfinished"
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def with_unit(figure: Figure, value: float) -> str:
    if figure.unit == YES_OR_NO:
        return "yes" if value else "no"
    return rounded(value) if value == math.inf else f"{rounded(value)} {figure.unit}"


def as_json(results: list[Measurement]) -> list[dict[str, Any]]:
    return [
        {
            **vars(one.figure),
            "runs": {name: list(map(_finite, runs)) for name, runs in one.values.items()},
            "medians": {name: _finite(median) for name, median in one.medians.items()},
            "lead": one.lead,
            "ratios": one.ratios,
        }
        for one in results
    ]


def _finite(value: float) -> float | None:
    """JSON has no infinity."""
    return value if value < math.inf else None


def print_tables(results: list[Measurement], names: list[str]) -> None:
    """One of the figures that kopf or cloudcoil has too, and one of those that only we have."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 1000  # So that no row is wrapped.
    if compared := [one for one in results if one.values.keys() & PEERS]:
        console.print(_table(compared, names), "")
    if alone := [one for one in results if one not in compared]:
        console.print(_table(alone, [name for name in names if name not in PEERS]))


def _table(results: list[Measurement], names: list[str]) -> Table:
    has_peers = any(name in PEERS for name in names)
    commits = [name for name in names if name not in NAMES]
    titles = [*names, *["Our lead"] * has_peers, *(f"Checkout / {name}" for name in commits)]
    table = Table("Median (least to most)", *titles, box=None, pad_edge=False)
    for one in results:
        table.add_row(
            f"{one.figure.title}, {one.figure.unit}",
            *(_spread(one.figure, one.values.get(name, [])) for name in names),
            *[f"{one.lead:.2f}x" if one.lead else "-"] * has_peers,
            *map(one.against, commits),
        )
    return table


def _spread(figure: Figure, values: list[float]) -> str:
    if not values:
        return "-"
    if figure.unit == YES_OR_NO:
        return f"yes in {sum(values):g} of {len(values)}"
    if min(values) == math.inf:
        return rounded(math.inf)
    return (
        f"{rounded(statistics.median(values))} ({rounded(min(values))} to {rounded(max(values))})"
    )
