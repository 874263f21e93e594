"""Which watched objects give which keys of an aggregate, so that a key can end with its last."""

from collections.abc import Container, Sequence

from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.pacing.shrinking import shrink
from reconciler.core.watching.sources import Source


class Members:
    """`counts` has exactly the keys that some object in `given` gives."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self._shared: dict[str, str] = {}  # Each result of a function has strings of its own.
        # By source and object: the version that was mapped, and its keys.
        self.given: dict[Source, dict[str, tuple[int, tuple[str, ...]]]] = {}

    def note(self, source: Source, member: str, version: int, keys: Sequence[str]) -> list[str]:
        """This state of an object gives these keys. Returns those that had no member before."""
        current = source.entry(member)
        if current is None:
            self._forget(source, member)
            return []
        given = self.given.setdefault(source, {})
        if member in given and version < given[member][0] <= current.version:
            return []  # A state that failed to map can be retried after a later one.
        new = [key for key in keys if key not in self.counts]
        self._forget(source, member)
        given[member] = version, tuple(map(self._shared.setdefault, keys, keys))
        for key in keys:
            self.counts[key] = self.counts.get(key, 0) + 1
        return new

    def tidy(self, sources: Container[Source]) -> Job[None]:
        """Drop objects that left unheard: with their watch, or while this replica had no Lease."""
        for source, given in list(self.given.items()):
            for step in steps(list(given)):
                for member in step:
                    if has_left(source, member):
                        self._forget(source, member)
                yield
            shrink(given)
            if source not in sources and not given:
                self.given.pop(source, None)
        shrink(self.counts, self._shared)

    def _forget(self, source: Source, member: str) -> None:
        _, keys = self.given.get(source, {}).pop(member, (0, ()))
        for key in keys:
            self.counts[key] -= 1
            if not self.counts[key]:
                del self.counts[key], self._shared[key]


def has_left(source: Source, key: str) -> bool:
    """Whether an object is deleted or no longer watched. Until a list has come, nobody knows."""
    store = source.store_for(key)
    return store is None or (store.synced and source.entry(key) is None)
