"""What a run is to do. Each kind of work carries only what it needs."""

from typing import Literal

import msgspec

from reconciler.objects.entry import Entry

EventType = Literal["ADDED", "MODIFIED", "DELETED"]


class _Work(msgspec.Struct, array_like=True, tag=True, gc=False):
    @property
    def size(self) -> int:
        return 0


class ObjectWork(_Work):
    """Work that is about one object."""

    entry: Entry

    @property
    def size(self) -> int:
        return self.entry.size


class Reconcile(ObjectWork):
    """Call the handler, or `finalize=`, with the object as it is now."""

    live: bool = False  # The cache may be older than what this key has seen: read it afresh.
    group: str = ""  # No other run of this group starts until this one ends.
    has_daemon: bool = False  # A daemon of the object has not ended, so finalizing must wait.
    ready_types: tuple[str, ...] = ()  # The `ready=` of each controller that handles the object.


class Daemon(ObjectWork):
    """Call a handler that runs for as long as its object exists."""

    live: bool = False


class _ChangeWork(ObjectWork):
    old: Entry | None

    @property
    def size(self) -> int:
        return self.entry.size + (self.old.size if self.old else 0)


class Delivery(_ChangeWork):
    """Give one event to an `events` handler."""

    event: EventType
    initial: bool


class Mapping(_ChangeWork):
    """Ask one of the controller's `to=` functions which keys a change wakes."""

    mapper: int


class Aggregate(_Work):
    """Call the handler with the key alone."""


class Task(_Work):
    """Call a handler that runs for as long as the operator does."""


class Webhook(_Work):
    """Answer the API server's request to a webhook. The run's `controller` is the hook's path."""

    body: bytes

    @property
    def size(self) -> int:
        return len(self.body)


Endless = Daemon | Task  # These end only when they are asked to.
Work = Reconcile | Daemon | Delivery | Mapping | Aggregate | Task | Webhook
