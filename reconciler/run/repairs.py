"""What a worker remembers of its keys' recent updates, to tell a fight from ordinary work."""

import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from reconciler.objects.fights import FORGOTTEN_AFTER, REPAIRS_IN_A_FIGHT

MOST_REMEMBERED = 20_000
MOST_PATIENCE = 64


@dataclass(slots=True)
class Streak:
    """The writes of one verb that each changed an object which someone else had written since."""

    digest: int = 0
    repairs: int = 0  # How many in a row are known to have made the same wish.
    unexamined: int = 0
    patience: int = 3  # Writes that differ, as by a timestamp, are examined after this many.
    changed: dict[str, int] | None = None  # By the last one that was examined: each value's hash.

    def is_suspect(self, digest: int) -> bool:
        """A fight is declared only once two writes have been compared, so this is one early."""
        is_repeated = digest == self.digest and self.repairs + 2 >= REPAIRS_IN_A_FIGHT
        return is_repeated or self.changed is not None or self.unexamined >= self.patience

    def acquit(self) -> None:
        self.repairs, self.unexamined, self.changed = 0, 0, None
        self.patience = min(2 * self.patience, MOST_PATIENCE)


@dataclass(slots=True)
class Updates:
    """Those of one object by one key."""

    at: float
    version: object = None  # The result of the last one.
    streaks: dict[str, Streak] = field(default_factory=dict)


class Repairs:
    def __init__(self) -> None:
        self._updates: OrderedDict[int, Updates] = OrderedDict()  # The oldest come first.
        self._lock = threading.Lock()

    def note_deletion(self, writer: Hashable) -> None:
        """The key has deleted something, so it may have its own reasons to make that again."""
        updates = self.of(writer)
        updates.at = time.monotonic()

    def has_deleted(self, writer: Hashable, since: float) -> bool:
        updates = self._updates.get(hash(writer))
        return updates is not None and updates.at >= since

    def of(self, topic: Hashable) -> Updates:
        table, now, key = self._updates, time.monotonic(), hash(topic)
        with self._lock:
            found = table.pop(key, None)
            if found is None or now - found.at > FORGOTTEN_AFTER:
                found = Updates(now)
            table[key] = found
            oldest = next(iter(table.values()))
            if len(table) > MOST_REMEMBERED or now - oldest.at > FORGOTTEN_AFTER:
                table.popitem(last=False)
        return found
