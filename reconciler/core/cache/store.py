"""The cached objects of one watch, and their indexes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from reconciler.core.cache.indexes import Index, IndexName
from reconciler.core.cache.selections import SelectorIndex
from reconciler.core.pacing.jobs import Job, Pace
from reconciler.declared import ALL_NAMESPACES
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType, cluster_prefix
from reconciler.objects.selectors import selected_name
from reconciler.text import watched
from reconciler.wire import EventType

Writer = tuple[str, str]  # A controller's name and a key.
# A watch's kind is not served, its first list is awaited, it has listed, or the server says no.
WatchState = Literal["absent", "syncing", "ready", "refused"]

# Every change updates every index. So those that no route needs are few, and go when unused.
MAX_UNPINNED_INDEXES = 16
UNUSED_INDEX_SECONDS = 60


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

    def is_all_named(self, name: str) -> bool:
        """Whether it has every object of this name, since that is all that it selects by."""
        return not self.labels and selected_name(self.fields) == name

    def keeps(self, entry: Entry) -> bool:
        return not self.finalizer or self.finalizer in entry.finalizers()

    def __str__(self) -> str:
        return watched(self.resource.id, self.namespace, self.labels, self.fields)


@dataclass(slots=True, eq=False)
class Change:
    type: EventType
    entry: Entry  # For a deletion, the last known state.
    old: Entry | None = None
    listed: bool = False  # Found by a list, so it may stand for many changes.
    initial: bool = False
    writer: Writer | None = None  # Whose write this is the echo of.
    forgotten: bool = False  # A deletion of what the store held before it was cleared.
    # These two are its store's.
    prefix: str = ""
    resource_id: str = ""

    @property
    def key(self) -> str:
        """The object's key, with its cluster."""
        return self.prefix + self.entry.key


class Subscriber(Protocol):
    def changed(self, store: "Store", change: Change) -> None: ...

    def listed(self, store: "Store") -> None: ...


class Store:
    """Once `synced`, and unless `settling`, it holds its scope as that was at `position`."""

    def __init__(self, number: int, scope: WatchScope) -> None:
        self.number = number  # Never used again, so a late word from a closed watch finds nothing.
        self.scope = scope
        self.resource_id = scope.resource.id  # One string for every waiting key's cause.
        self.prefix = cluster_prefix(scope.resource.cluster)  # The keys of `entries` lack it.
        self.place = self.prefix + scope.namespace
        self.entries: dict[str, Entry] = {}
        self.position: float = -math.inf  # Every change up to this version has been applied.
        self.changed_at: float = -math.inf  # The version of the latest change announced.
        self.synced = False
        self.settling = False  # A list is being merged in, so only single entries can be trusted.
        self.refused = False  # The server says no, so waiting for this store is pointless.
        self.is_absent = False  # Its reason is that it does not serve the kind.
        self.was_missing = False  # Runs have found its kind absent or forbidden, until this list.
        self.problem: str | None = None
        self.cut_off = False  # Its watch has failed, and nothing has made it current since.
        self.pause_ends: float | None = None  # Set while it is cut off after a 429.
        self.clears = 0
        self.subscribers: list[Subscriber] = []
        self._indexes: dict[IndexName, Index] = {}
        self._pins: dict[Subscriber, frozenset[IndexName]] = {}
        self._cleared: dict[str, Entry] = {}  # The next list must still announce their deletion.

    @property
    def state(self) -> WatchState:
        if self.refused:
            return "absent" if self.is_absent else "refused"
        return "ready" if self.synced else "syncing"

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
        cleared, self._cleared, pace = self._cleared, {}, Pace()
        for key, old in cleared.items():
            if key not in entries or entries[key].uid != old.uid:
                self.changed_at = version
                self._announce(Change("DELETED", old, old, listed=True, forgotten=True), None)
                is_due = pace.is_due_after(old, self._readers)
            else:
                is_due = pace.is_due(0.1)
            if is_due:
                yield
        for old in list(self.entries.values()):
            if old.key in entries:
                is_due = pace.is_due(0.1)
            else:
                self.changed_at = version
                self._remove(old, listed=True)
                is_due = pace.is_due_after(old, self._readers)
            if is_due:
                yield
        for entry in list(entries.values()):
            self.changed_at = max(self.changed_at, entry.version)
            is_same = self.entries.get(entry.key) is entry
            self._put(entry, listed=True)
            if pace.is_due(0.1) if is_same else pace.is_due_after(entry, self._readers):
                yield
        self.settling, self.synced = False, True

    def clear(self) -> None:
        """Forget everything without announcing it. The next list is then a first list."""
        self._cleared, self.entries, self.synced = self.entries, {}, False
        self._indexes = {name: _new_index(name, ()) for name in self._pinned()}
        self.position = self.changed_at = -math.inf
        self.clears += 1

    def forget_writes(self) -> None:
        """The kind's schema may have changed, so a write that changed nothing may do so now."""
        for entry in self.entries.values():
            entry.forget_writes()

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

    def index(self, name: IndexName) -> Index:
        """Made on first use, and kept current from then on. It may still have pending keys."""
        index = self._indexes.get(name)
        if index is None:
            index = self._indexes[name] = _new_index(name, self.entries)
        index.unused_since = None
        return index

    def whole_index(self, name: IndexName, pace: Pace) -> Job[Index]:
        """Use it before the next yield, after which it may have been dropped."""
        while (index := self.index(name)).pending:
            yield from index.enter_some(self.entries, pace)
        return index

    def has_room_for(self, name: IndexName) -> bool:
        if name in self._indexes:
            return True
        return len(self._indexes.keys() - self._pinned()) < MAX_UNPINNED_INDEXES

    def pin_indexes(self, subscriber: Subscriber, names: frozenset[IndexName]) -> None:
        """Keep exactly these for this subscriber, however seldom they are used."""
        if names:
            self._pins[subscriber] = names
        else:
            self._pins.pop(subscriber, None)

    def drop_unused_indexes(self, now: float) -> Job[None]:
        for name in self._indexes.keys() - self._pinned():
            index = self._indexes.get(name)
            if index is None or name in self._pinned():
                continue  # Since the last step.
            if index.unused_since is None:
                index.unused_since = now
            elif now - index.unused_since >= UNUSED_INDEX_SECONDS:
                del self._indexes[name]
                yield

    def _pinned(self) -> set[IndexName]:
        return set[IndexName]().union(*self._pins.values())

    @property
    def _readers(self) -> int:
        """How many look at each change."""
        return len(self.subscribers) + len(self._indexes)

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
        change.prefix, change.resource_id = self.prefix, self.resource_id
        for index in self._indexes.values():
            index.update(change.entry.key, change.old, current)
        for subscriber in self.subscribers:
            subscriber.changed(self, change)


def _new_index(name: IndexName, keys: Iterable[str]) -> Index:
    return (SelectorIndex if name.of_selectors else Index)(name, keys)
