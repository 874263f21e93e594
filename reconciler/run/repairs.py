"""Counting how often a key has had to make the very same write again."""

import time
from collections import OrderedDict
from collections.abc import Hashable

from reconciler.objects.fights import FORGOTTEN_AFTER

MOST_REMEMBERED = 20_000


class Repairs:
    """One for each worker. A key stays on its worker, and only its own run touches its counts."""

    def __init__(self) -> None:
        # Each has the write's digest, its count and its time. The oldest come first.
        self._writes: OrderedDict[int, tuple[int, int, float]] = OrderedDict()

    def count(self, topic: Hashable, digest: int) -> int:
        """How many times in a row this write has lately changed the object."""
        last = self._writes.get(hash(topic))
        is_recent = last and last[0] == digest and time.monotonic() - last[2] < FORGOTTEN_AFTER
        return last[1] if last and is_recent else 0

    def note(self, topic: Hashable, digest: int, count: int) -> None:
        writes, now = self._writes, time.monotonic()
        writes.pop(hash(topic), None)
        writes[hash(topic)] = digest, count, now
        try:
            oldest, (_, _, at) = next(iter(writes.items()))
        except (RuntimeError, KeyError, StopIteration):  # Another thread is at it.
            return
        if len(writes) > MOST_REMEMBERED or now - at > FORGOTTEN_AFTER:
            writes.pop(oldest, None)
