"""The demo's progress: animated on a terminal, and plain lines anywhere else."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

REDRAWS_PER_SECOND = 4  # Few, because drawing takes CPU from the workers.


class Display:
    def __init__(self) -> None:
        self.console = Console(markup=False, highlight=False, emoji=False)

    def say(self, text: str = "", style: str | None = None) -> None:
        self.console.print(text, style=style, soft_wrap=True)

    @contextlib.contextmanager
    def step(self, doing: str) -> Iterator[None]:
        if not self.console.is_interactive:
            self.say(f"{doing}...")
            yield
            return
        with self.console.status(doing, spinner="line", refresh_per_second=REDRAWS_PER_SECOND):
            yield

    @contextlib.contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes the number done."""
        shown = 0

        def line_each_quarter(done: int) -> None:
            nonlocal shown
            if (quarter := 4 * done // total) > shown:
                shown = quarter
                self.say(f"  {label}: {done}/{total} reconciled")

        if not self.console.is_interactive:
            yield line_each_quarter
            return
        with Progress(
            TextColumn("{task.description:<10}"),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=self.console,
            refresh_per_second=REDRAWS_PER_SECOND,
        ) as progress:
            task = progress.add_task(label, total=total)
            yield lambda done: progress.update(task, completed=done)
