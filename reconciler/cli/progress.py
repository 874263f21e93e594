"""A progress bar on stderr, for work whose size becomes known as it goes."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator

import click

SECONDS_BETWEEN_LINES = 5


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of how much is done, and of how much. A log gets a line now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    console, shown_at = Console(file=sys.stderr), -math.inf
    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    task = bar.add_task(label, total=None)

    def show(done: int, total: int) -> None:
        nonlocal shown_at
        bar.update(task, completed=done, total=total)
        if not console.is_terminal and time.monotonic() - shown_at > SECONDS_BETWEEN_LINES:
            shown_at = time.monotonic()
            click.echo(f"{label}: {done:,} of {total:,}", file=console.file)

    with bar if console.is_terminal else contextlib.nullcontext():
        yield show
