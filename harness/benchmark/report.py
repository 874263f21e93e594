"""Medians with their spread, as tables and as JSON."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.table import Table

from harness.benchmark.bench import Figure
from harness.benchmark.runtimes import OURS


@dataclass
class Result:
    figure: Figure
    values: dict[str, list[float]] = field(default_factory=dict)  # By runtime, one for each run.

    @property
    def medians(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.values.items()}

    @property
    def lead(self) -> float | None:
        """How many times better we are than the better peer. Below 1, we lose."""
        peers = self.medians
        ours = peers.pop(OURS, None)
        if not (ours and peers and all(peers.values())):
            return None
        return (
            ours / max(peers.values()) if self.figure.more_is_better else min(peers.values()) / ours
        )


def rounded(value: float) -> str:
    """To three digits, which is more than the noise allows."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def as_json(results: list[Result]) -> list[dict[str, Any]]:
    return [
        {**vars(one.figure), "runs": one.values, "medians": one.medians, "lead": one.lead}
        for one in results
    ]


def print_tables(results: list[Result], runtimes: list[str]) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200
    compared = [one for one in results if one.values.keys() - {OURS}]
    if compared:
        table = Table("Median (least to most)", *runtimes, "Our lead", box=None, pad_edge=False)
        for one in compared:
            lead = f"{one.lead:.2f}x" if one.lead else "-"
            table.add_row(_title(one), *(_spread(one.values[name]) for name in runtimes), lead)
        console.print(table, "")
    if alone := [one for one in results if one not in compared]:
        table = Table("Median (least to most)", OURS, box=None, pad_edge=False)
        for one in alone:
            table.add_row(_title(one), _spread(one.values[OURS]))
        console.print(table)


def _title(result: Result) -> str:
    return f"{result.figure.title}, {result.figure.unit}"


def _spread(values: list[float]) -> str:
    return (
        f"{rounded(statistics.median(values))} ({rounded(min(values))} to {rounded(max(values))})"
    )
