"""Every event of each object, in order, for handlers that must not miss one.

`size` is always the weight of `changes`. Past the limit, an object's events are folded into their
net change, except one that a handler has been given.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from reconciler.core.cache.store import Change
from reconciler.core.pacing.jobs import STEP, Job
from reconciler.core.pacing.shrinking import shrink

MAX_BACKLOG_BYTES = 64 * 2**20
MAX_FAILED_STATES = 8  # Of one object, kept for a mapping function to try again.


class Backlog:
    """The changes of each key that have yet to be handled, oldest first."""

    def __init__(self, limit: int = MAX_BACKLOG_BYTES) -> None:
        self.limit = limit
        self.size = 0
        self.collapsed = 0  # Events that were folded into a net change.
        self.overflow_reported = False  # Since it was last well below its limit.
        # The first change of a key is the one that runs, or is retried, until it is done.
        self.changes: dict[str, deque[Change]] = {}
        self._begun: set[str] = set()  # Keys whose first change a handler has been given.
        self._unchecked: list[str] = []  # Keys that `keep_only` has yet to ask about.
        self._is_served: Callable[[str], bool] = lambda key: True

    def append(self, change: Change) -> bool:
        """True if it is now the key's only change."""
        key = change.key
        self.size += _weight(change)
        waiting = self.changes.get(key)
        if waiting is None:
            self.changes[key] = deque([change])
            return True
        waiting.append(change)
        if self.size > self.limit:
            self._collapse(key, waiting, keep=int(key in self._begun))
        return False

    def first(self, key: str) -> Change | None:
        waiting = self.changes.get(key)
        return waiting[0] if waiting else None

    def begin(self, key: str) -> Change | None:
        """The key's first change, which from now on is not folded into later ones."""
        change = self.first(key)
        if change:
            self._begun.add(key)
        return change

    def pop(self, key: str) -> bool:
        """Finish the key's first change. True if another follows."""
        waiting = self.changes.get(key)
        if waiting is None:
            return False
        self._begun.discard(key)
        self.size -= _weight(waiting.popleft())
        if not waiting:
            del self.changes[key]
        return bool(waiting)

    def keep_only(self, is_served: Callable[[str], bool]) -> None:
        """Were a lost shard to come back, its events would be older than its state.

        This only begins the work. `sweep` does it, and must end before that shard is replayed.
        """
        self._unchecked, self._is_served = list(self.changes), is_served

    def sweep(self, came_back: Callable[[str], bool] = lambda key: False) -> Job[None]:
        while self._unchecked:
            for key in self._unchecked[-STEP:]:
                if came_back(key) or not self._is_served(key):
                    self._begun.discard(key)
                    self.size -= sum(map(_weight, self.changes.pop(key, ())))
            del self._unchecked[-STEP:]
            yield
        shrink(self.changes, self._begun)

    def _collapse(self, key: str, waiting: deque[Change], keep: int) -> None:
        changes = list(waiting)
        net = changes[:keep] + list(_net_changes(changes[keep:]))
        self.collapsed += len(changes) - len(net)
        self.size -= sum(map(_weight, self.changes.pop(key)))
        if net:
            self.changes[key] = deque(net)
            self.size += sum(map(_weight, net))


class MappingBacklog(Backlog):
    """Mapping needs no order, so a state that fails waits aside and holds back no later one."""

    def __init__(self) -> None:
        super().__init__()
        self.failed: dict[str, deque[Change]] = {}
        self.retrying: dict[str, Change] = {}

    def first(self, key: str) -> Change | None:
        failed = self.failed.get(key)
        return self.retrying.get(key) or super().first(key) or (failed[0] if failed else None)

    def begin(self, key: str) -> Change | None:
        if key not in self.retrying and key not in self.changes and key in self.failed:
            self.retrying[key] = self.failed[key].popleft()
            if not self.failed[key]:
                del self.failed[key]
        return self.retrying.get(key) or super().begin(key)

    def pop(self, key: str) -> bool:
        if self.retrying.pop(key, None) is None:
            super().pop(key)
        return self.first(key) is not None

    def set_aside(self, key: str) -> bool:
        """After a failure of the key's first change. True if something untried follows."""
        change = self.first(key)
        assert change is not None
        self.pop(key)
        if change.old:  # Only one of its two states may be at fault.
            for state in (change.old, change.entry):
                self.append(Change("ADDED", state, listed=True, prefix=change.prefix))
        else:
            failed = self.failed.setdefault(key, deque(maxlen=MAX_FAILED_STATES))
            if all(other.entry.version != change.entry.version for other in failed):
                failed.append(change)
        return key in self.changes

    def drop_failed(self, key: str) -> None:
        self.failed.pop(key, None)


def _weight(change: Change) -> int:
    # A first list shares its bytes with the cache, however big it is.
    return 0 if change.initial else change.entry.size


def _net_changes(changes: list[Change]) -> Iterable[Change]:
    by_uid: dict[str, list[Change]] = {}
    for change in changes:
        by_uid.setdefault(change.entry.uid, []).append(change)
    for first, *rest in by_uid.values():
        last = rest[-1] if rest else first
        net = partial(Change, listed=True, prefix=first.prefix)
        if first is last:
            yield first
        elif first.type == "ADDED":
            if last.type != "DELETED":
                yield net("ADDED", last.entry, initial=first.initial)
        elif last.type == "DELETED":
            yield net("DELETED", last.entry, first.old)
        elif first.type == "DELETED":  # It left the selectors and came back.
            yield first
            yield net("ADDED", last.entry)
        else:
            yield net("MODIFIED", last.entry, first.old)
