"""What a run gathers as it goes, each part for the operations that need it."""

from collections.abc import Callable
from urllib.parse import unquote

from reconciler.objects.entry import Entry
from reconciler.objects.filters import On
from reconciler.objects.resource import ResourceType, split_key
from reconciler.objects.values import Object
from reconciler.run.ready_condition import ReadyCondition
from reconciler.wire import Get, Read


class GatheredStatus:
    """The status that the handler has set. All of it is written in one request."""

    ready: ReadyCondition | None = None  # It is set if the controller has `ready=`.
    on_set: Callable[[], None] | None = None

    def __init__(self) -> None:
        # A write empties these three.
        self.fields: Object = {}
        self.conditions: dict[str, Object] = {}  # By type.
        self.seen: dict[str, Entry] = {}  # By field, the state that the handler had read by then.
        # These last for the whole run.
        self.all_fields: Object = {}
        self.all_conditions: dict[str, Object] = {}
        self.patched: Object = {}  # What the handler's own `patch` made of fields.

    @property
    def is_pending(self) -> bool:
        return bool(self.fields or self.conditions)


class WantedChildren:
    """What `prune` goes by. It deletes nothing unless this is known to be complete."""

    has_pruned = False
    has_waited = False  # The handler may have left out the stages after that wait.
    shared_kinds: tuple[str, ...] = ()  # Another controller of the object owns these kinds too.
    incomplete_since: str | None = None  # Why the run may have skipped children, if it may.

    def __init__(self) -> None:
        self.keys: set[tuple[str, str]] = set()  # Each is a resource's id and a key.
        self.urls: set[str] = set()  # The handler has used these through `ctx.api_client`.
        # It has an item for each create by generateName under way. Threads could miscount a number.
        self.unnamed: list[None] = []

    def has(self, resource: ResourceType, key: str) -> bool:
        if (resource.id, key) in self.keys:
            return True
        named = f"/{resource.plural}/{split_key(key)[1]}/"
        return any(named in unquote(url) + "/" for url in list(self.urls))


class Tracked:
    """What the run has asked to be woken by. The dispatcher is told when the run ends."""

    def __init__(self) -> None:
        self.objects: list[tuple[str, Entry, On]] = []  # Each begins with a cluster and a kind.
        self.lists: list[tuple[Read, list[Entry], int]] = []  # As in `wire.TrackList`.
        self.missing: dict[Get, None] = {}  # `get` found none of these. `wait_for` may need them.


class OwnWrites:
    """What this run's writes have made of objects. It tells them from other people's changes."""

    def __init__(self) -> None:
        self.versions: dict[str, int] = {}  # By UID, the result of the last write.
        self.applied: dict[tuple[str, int], tuple[int, ...]] = {}  # Digests, by UID and version.
        self.results: dict[tuple[str, int], Entry] = {}  # By UID and the version before.
        self.of_own_object: list[tuple[Entry, Entry]] = []  # Its state before and after each.
        self.urls: set[str] = set()  # The handler has written these through `ctx.api_client`.

    def note(self, entry: Entry, base: int | None) -> None:
        self.versions[entry.uid] = entry.version
        if entry.applied:
            entry.note_applied(self.applied.get((entry.uid, entry.version), ()))
            self.applied[entry.uid, entry.version] = entry.applied
        if base and base != entry.version:
            self.results[entry.uid, base] = entry

    def last_state_after(self, entry: Entry) -> Entry:
        """The state to which this run's writes alone have brought the object from that one."""
        while later := self.results.get((entry.uid, entry.version)):
            entry = later
        entry.applied = self.applied.get((entry.uid, entry.version), ())
        return entry

    def forget_past(self, most: int) -> None:
        for table in (self.versions, self.applied, self.results, self.of_own_object, self.urls):
            if len(table) > most:
                table.clear()
