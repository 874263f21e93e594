"""Finding a store's keys by a value in their objects, without a scan."""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from reconciler.core.pacing.jobs import Job, Pace
from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.resource import split_key

EVERY_LABEL = ""  # In place of a path. The terms of that index come from `label_term`.

_NO_KEYS = frozenset[str]()


class IndexName(NamedTuple):
    path: str
    by_namespace: bool
    of_selectors: bool = False  # Then no path means that every object selects everything.


def label_term(label: str, value: str) -> bytes:
    return f"{label}={value}".encode()


class Index:
    """Keys by the values at one path, either within each namespace or across them."""

    def __init__(self, name: IndexName, keys: Iterable[str]) -> None:
        self._path = None if name.path == EVERY_LABEL else path(name.path)
        self._by_namespace = name.by_namespace
        self._keys: dict[tuple[str, bytes], set[str]] = {}
        self.pending = list(keys)  # Cached before the index existed, and not entered yet.
        self.unused_since: float | None = None  # Set by a sweep, and cleared by each use.

    def find(self, namespace: str, term: bytes) -> Set[str]:
        """The index's own set, so copy it before a yield."""
        return self._keys.get((namespace, term), _NO_KEYS)

    def update(self, key: str, old: Entry | None, new: Entry | None) -> None:
        namespace = split_key(key)[0] if self._by_namespace else ""
        after = self._terms(new) if new else []
        for term in set(self._terms(old)).difference(after) if old else ():
            if keys := self._keys.get((namespace, term)):
                keys.discard(key)
                if not keys:
                    del self._keys[namespace, term]
        for term in after:
            self._keys.setdefault((namespace, term), set()).add(key)

    def enter_some(self, entries: Mapping[str, Entry], pace: Pace) -> Job[None]:
        """Enter pending keys for one step."""
        while self.pending:
            if entry := entries.get(self.pending.pop()):
                self.update(entry.key, None, entry)
            if pace.is_due_after(entry) if entry else pace.is_due():
                yield
                return

    def _terms(self, entry: Entry) -> list[bytes]:
        if self._path:
            return entry.terms(self._path)
        return [label_term(*label) for label in entry.labels().items()]
