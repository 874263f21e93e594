"""Tables in which every cell is plain text, whatever an object or an error holds."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reconciler.control.reports import Status
from reconciler.errors import SetupError
from reconciler.text import printable, span

T = TypeVar("T")
Cell = str | int | Text

_COLOURS = {"failed": "red", "failing": "red", "degraded": "yellow", "listing": "yellow"}


def console() -> Console:
    # In a pipe, nothing is folded to fit a width that nobody has.
    return Console(highlight=False, width=None if sys.stdout.isatty() else 1000)


def read(report: Any, shape: type[T]) -> T:
    try:
        return msgspec.convert(report, shape)
    except msgspec.ValidationError:
        raise SetupError("The dispatcher is of another release. Use its own command.") from None


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def coloured(state: str) -> Text:
    return plain(state, _COLOURS.get(state, ""))


def alarming(number: int) -> Text:
    return plain(f"{number:,}", "red" if number else "")


def mebibytes(size: int) -> str:
    return f"{size >> 20}Mi"


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Table:
    """A heading that starts with > is a column of figures. Other columns fold to fit."""
    result = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        if heading.startswith(">"):
            result.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            result.add_column(heading, overflow="fold")
    for row in rows:
        result.add_row(*map(_text, row))
    return result


def headline(status: Status) -> Text:
    state = plain("ready", "green") if status.ready else plain("not ready", "red")
    if status.leases:
        held = sum(lease.state is not None for lease in status.leases)
        shards = len(status.leases)
        role = "leader" if held else "standby"
        state.append(f", holds {held} of {shards} shards" if shards > 1 else f", {role}")
    name = plain(status.operator or "The operator", "bold")
    return Text.assemble(name, ": ", state, f", up {span(status.uptime_seconds)}")


def troubles(status: Status) -> list[Text]:
    return [
        Text.assemble(f"{check.name} ", coloured(check.state), plain(f": {check.detail}"))
        for check in status.checks
        if check.state != "ok"
    ]


def _text(cell: Cell) -> Text:
    if isinstance(cell, Text):
        return cell
    return plain(f"{cell:,}" if isinstance(cell, int) else cell)
