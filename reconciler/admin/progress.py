"""Making one request for each of many objects, with a progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import click

from reconciler.errors import ApiError, SetupError
from reconciler.text import printable

T = TypeVar("T")

AT_ONCE = 8
MOST_FAILURES_SHOWN = 10


def say(text: str) -> None:
    click.echo(printable(text))


def for_each(label: str, items: Sequence[T], do: Callable[[T], None]) -> list[tuple[T, ApiError]]:
    """Returns those that failed."""
    failures = []
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        work = {pool.submit(do, one): one for one in items}
        with click.progressbar(
            length=len(items), label=label, show_pos=True, hidden=not items
        ) as progress:
            for finished in as_completed(work):
                try:
                    finished.result()
                except ApiError as error:
                    failures.append((work[finished], error))
                progress.update(1)
    except KeyboardInterrupt:
        raise SetupError("Interrupted. Run the same command again to finish.") from None
    finally:
        pool.shutdown(cancel_futures=True)
    return failures
