"""The keys of one queue whose last run failed, found without going through all its keys."""

from collections.abc import Callable, Iterator

from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.pacing.shrinking import shrink
from reconciler.core.scheduling.queue import Item, Queue

MAX_CHECKED_RETRIES = 500


class FailingKeys:
    """A key fails from a failure until a run of it succeeds, or it is gone."""

    def __init__(self, queue: Queue) -> None:
        self.for_good: dict[str, str] = {}  # The error of each that is not retried.
        self.retried: dict[str, None] = {}  # The rest, and a few that have left without a run.
        self._queue = queue

    def __iter__(self) -> Iterator[tuple[str, int, str]]:
        """Each key, with its failures in a row and its error."""
        for key in self.retried:
            if item := self.retry_of(key):
                yield key, item.failures, item.error
        for key, error in self.for_good.items():
            yield key, 1, error

    def count(self) -> int:
        """Of very many, some may have left since `tidy`."""
        retried = len(self.retried)
        if retried <= MAX_CHECKED_RETRIES:
            retried = sum(1 for key in self.retried if self.retry_of(key))
        return retried + len(self.for_good)

    def retry_of(self, key: str) -> Item | None:
        item = self._queue.items.get(key)
        return item if item and item.failures else None

    def tidy(self, is_ours: Callable[[str], bool]) -> Job[None]:
        for table, stays in ((self.for_good, is_ours), (self.retried, self.retry_of)):
            for keys in steps(list(table)):
                for key in keys:
                    if not stays(key):
                        table.pop(key, None)
                yield
            shrink(table)
