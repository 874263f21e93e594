"""The answer of `reconciler explain`."""

from typing import Any

from rich.table import Table
from rich.text import Text

from reconciler.cli.views import tables
from reconciler.cli.views.tables import plain
from reconciler.control.reports import Explanation


def print_explanation(controller: str, key: str, report: Any) -> None:
    found, console = tables.read(report, Explanation), tables.console()
    console.print(Text.assemble(plain(f"{controller} {key}: "), plain(found.state, "bold")))
    console.print(plain(found.reason), end="\n\n")
    facts = Table.grid(padding=(0, 2))
    facts.add_column(no_wrap=True, style="bold")
    facts.add_column(overflow="fold")
    for name, fact in found.facts:
        facts.add_row(plain(name), plain(fact))
    console.print(facts)
