"""What a run tells the dispatcher as it goes. None of it gets an answer."""

import msgspec

from reconciler.objects.entry import Entry
from reconciler.objects.filters import On, fingerprint
from reconciler.objects.resource import ResourceType
from reconciler.wire.reads import Read


class _Report(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Wrote(_Report):
    run: int
    resource: ResourceType
    entry: Entry
    # Set when the server confirmed that this write alone made the entry's version: to the
    # version before it, or to 0 for a new object.
    base: int | None = None
    gone: bool = False

    @property
    def is_own_change(self) -> bool:
        return self.base not in (None, self.entry.version) and not self.gone


class Saw(_Report):
    """A live read, which the cache must reach before it answers this key again."""

    run: int
    resource: ResourceType
    version: int
    list_version: int | None = None


class Missed(_Report):
    """A live read that found no such object, and so no version to wait for."""

    run: int
    resource: ResourceType
    key: str


class UnknownWrite(_Report):
    """A write whose result is not known."""

    run: int
    resource: ResourceType


class Unchanged(_Report):
    """An apply that was not sent, since `managedFields` show that it leaves this state alone."""

    run: int
    resource: ResourceType
    key: str
    version: int
    digest: int


class Within(msgspec.Struct, array_like=True, frozen=True):
    """A declared watch that shows all that is to be tracked, so that no wider one is needed."""

    is_pinned: bool = False  # It is of one namespace only.
    labels: str = ""
    fields: str = ""


class Track(_Report):
    run: int
    resource: ResourceType
    entry: Entry  # Without its content, which would be a copy for each key that tracks it.
    on: On
    fingerprint: bytes = b""
    within: Within = Within()

    @classmethod
    def of(cls, run: int, resource: ResourceType, entry: Entry, on: On) -> "Track":
        return cls(run, resource, entry.identity_only(), on, fingerprint(on, entry))


class TrackList(_Report):
    """Wake the key when the answer to this question is no longer what the run saw."""

    run: int
    question: Read
    versions: dict[str, int]  # By key. They take in the run's own changes.
    as_of: int = 0  # The version of a live list, which may be ahead of every cache.
    within: Within = Within()


class WriteEnded(_Report):
    run: int


class Fought(_Report):
    """The run has again written a field that someone else keeps changing back."""

    run: int
    resource: ResourceType
    key: str
    field: str
    manager: str
    seconds: float  # For how long the key should rest.


Report = Wrote | Saw | Missed | UnknownWrite | Unchanged | Track | TrackList | WriteEnded | Fought
