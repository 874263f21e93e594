"""The cached objects of one watch, and their indexes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from reconciler.core.jobs import STEP, Job, steps
from reconciler.objects.entry import Entry
from reconciler.objects.paths import path
from reconciler.objects.resource import ResourceType, split_key
from reconciler.text import watched
from reconciler.wire import ALL_NAMESPACES, EventType

Writer = tuple[str, str]  # A controller's name and a key.


class WatchScope(NamedTuple):
    """What one list and watch asks the server for."""

    resource: ResourceType
    namespace: str
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    finalizer: str = ""  # Keep only the objects that carry it.

    @property
    def filtered(self) -> bool:
        return bool(self.labels or self.fields)

    def keeps(self, entry: Entry) -> bool:
        return not self.finalizer or self.finalizer in entry.finalizers()

    def __str__(self) -> str:
        return watched(self.resource.name, self.namespace, self.labels, self.fields)


@dataclass(slots=True, eq=False)
class Change:
    type: EventType
    entry: Entry  # For a deletion, the last known state.
    old: Entry | None = None
    listed: bool = False  # Found by a list, so it may stand for many changes.
    initial: bool = False
    writer: Writer | None = None  # Whose write this is the echo of.


class Subscriber(Protocol):
    def changed(self, store: "Store", change: Change) -> None: ...

    def listed(self, store: "Store") -> None: ...


class Index:
    """Keys by the values at one path, either within each namespace or across them."""

    def __init__(self, text: str, by_namespace: bool, keys: Iterable[str]) -> None:
        self._path = path(text)
        self._by_namespace = by_namespace
        self._keys: dict[tuple[str, bytes], set[str]] = {}
        self.pending = list(keys)  # Cached before the index existed, and not entered yet.

    def find(self, namespace: str, term: bytes) -> Iterable[str]:
        return self._keys.get((namespace, term), ())

    def update(self, key: str, old: Entry | None, new: Entry | None) -> None:
        namespace = split_key(key)[0] if self._by_namespace else ""
        after = new.terms(self._path) if new else []
        for term in old.terms(self._path) if old else ():
            if term not in after and (keys := self._keys.get((namespace, term))):
                keys.discard(key)
                if not keys:
                    del self._keys[namespace, term]
        for term in after:
            self._keys.setdefault((namespace, term), set()).add(key)


class Store:
    """Once `synced`, and unless `settling`, it holds its scope as that was at `position`."""

    def __init__(self, number: int, scope: WatchScope) -> None:
        self.number = number  # Never used again, so a late word from a closed watch finds nothing.
        self.scope = scope
        self.entries: dict[str, Entry] = {}
        self.position: float = -math.inf  # Every change up to this version has been applied.
        self.changed_at: float = -math.inf  # The version of the latest change announced.
        self.synced = False
        self.settling = False  # A list is being merged in, so only single entries can be trusted.
        self.refused = False  # The server says no, so waiting for this store is pointless.
        self.problem: str | None = None
        self.cut_off = False  # Its watch has failed, and nothing has made it current since.
        self.clears = 0
        self.subscribers: list[Subscriber] = []
        self._indexes: dict[tuple[str, bool], Index] = {}
        self._cleared: dict[str, Entry] = {}  # The next list must still announce their deletion.

    @property
    def follows(self) -> bool:
        """Whether changes reach it as they happen. If not, its entries may be of any age."""
        return self.scope.resource.can_watch and bool(self.subscribers) and not self.cut_off

    @property
    def trouble(self) -> str | None:
        if self.problem:
            return f"Cannot watch {self.scope}: {self.problem}."
        return None if self.synced else f"The first list of {self.scope} has not finished."

    def apply(self, event: EventType, entry: Entry, writer: Writer | None) -> None:
        self.changed_at = entry.version
        if event != "DELETED" and self.scope.keeps(entry):
            self._put(entry, writer=writer)
        elif entry.key in self.entries:
            self._remove(entry)

    def replace(self, entries: dict[str, Entry], version: int) -> Job[None]:
        """Merge in a complete list, and announce only what differs."""
        self.settling, self.changed_at = True, min(self.changed_at, version)
        for key, old in self._cleared.items():
            if key not in entries or entries[key].uid != old.uid:
                self.entries[key] = old  # For the merge to remove.
        self._cleared = {}
        for keys in steps(list(self.entries)):
            for key in keys:
                if key not in entries:
                    self.changed_at = version
                    self._remove(self.entries[key], listed=True)
            yield
        for step in steps(list(entries.values())):
            for entry in step:
                self.changed_at = max(self.changed_at, entry.version)
                self._put(entry, listed=True)
            yield
        self.settling, self.synced = False, True

    def clear(self) -> None:
        """Forget everything without announcing it. The next list is then a first list."""
        self._cleared, self.entries, self._indexes, self.synced = self.entries, {}, {}, False
        self.position = self.changed_at = -math.inf
        self.clears += 1

    def forget_writes(self) -> None:
        """The kind's schema may have changed, so a write that changed nothing may do so now."""
        for entry in self.entries.values():
            entry.applied = ()

    def trails(self, other: "Store") -> bool:
        """Whether the other store has announced a change that is still on its way to this one."""
        ours, theirs = self.scope, other.scope
        return (
            other is not self
            and other.changed_at > max(self.position, 0)
            and ours.namespace in (ALL_NAMESPACES, theirs.namespace)
            and ours.labels in ("", theirs.labels)
            and ours.fields in ("", theirs.fields)
        )

    def reuse(self, entry: Entry) -> Entry:
        """The cached copy of a listed entry if it is the same, so a relist needs little memory."""
        cached = self.entries.get(entry.key)
        same = cached and cached.version == entry.version and cached.uid == entry.uid
        return cached if cached and same and cached.has_content_of(entry) else entry

    def index(self, text: str, *, by_namespace: bool) -> Job[Index]:
        """The index on a path, built on first use and kept current from then on."""
        index = self._indexes.get((text, by_namespace))
        if index is None:
            index = self._indexes[text, by_namespace] = Index(text, by_namespace, self.entries)
        while index.pending:
            for key in index.pending[-STEP:]:
                index.update(key, None, self.entries.get(key))
            del index.pending[-STEP:]
            if index.pending:
                yield
        return index

    def _put(self, entry: Entry, *, listed: bool = False, writer: Writer | None = None) -> None:
        old = self.entries.get(entry.key)
        if old is entry:
            return
        if old is not None:
            if old.uid != entry.uid:
                self._remove(old, listed=listed)
                old = None
            else:
                entry.key, entry.uid = old.key, old.uid  # One copy of each string is enough.
        self.entries[entry.key] = entry
        change = Change("MODIFIED" if old else "ADDED", entry, old, listed, not self.synced, writer)
        self._announce(change, entry)

    def _remove(self, last: Entry, *, listed: bool = False) -> None:
        self._announce(Change("DELETED", last, self.entries.pop(last.key), listed), None)

    def _announce(self, change: Change, current: Entry | None) -> None:
        for index in self._indexes.values():
            index.update(change.entry.key, change.old, current)
        for subscriber in self.subscribers:
            subscriber.changed(self, change)
