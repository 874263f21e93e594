"""Every message between the dispatcher and its workers.

A frame holds all the messages that were ready together. Each direction is one ordered
stream, so a run's report of a write always arrives before its next question. Only a large answer
may be overtaken, while it waits in the dispatcher's outbox.
"""

from typing import Any, Literal

import msgspec

from reconciler.declared import OperatorSpec
from reconciler.kube.access import Access
from reconciler.objects.entry import Entry
from reconciler.objects.packing import Packed
from reconciler.objects.resource import ResourceType
from reconciler.wire.members import Roll
from reconciler.wire.process import ASLEEP as ASLEEP
from reconciler.wire.process import AWAKE as AWAKE
from reconciler.wire.process import RUN_FRAME as RUN_FRAME
from reconciler.wire.process import Boot as Boot
from reconciler.wire.process import LogRecord as LogRecord
from reconciler.wire.process import address_from as address_from
from reconciler.wire.process import address_to as address_to
from reconciler.wire.reads import Get as Get
from reconciler.wire.reads import List as List
from reconciler.wire.reads import Read as Read
from reconciler.wire.reports import Fought as Fought
from reconciler.wire.reports import Missed as Missed
from reconciler.wire.reports import Report as Report
from reconciler.wire.reports import Saw as Saw
from reconciler.wire.reports import Track as Track
from reconciler.wire.reports import TrackList as TrackList
from reconciler.wire.reports import Unchanged as Unchanged
from reconciler.wire.reports import UnknownWrite as UnknownWrite
from reconciler.wire.reports import Within as Within
from reconciler.wire.reports import WriteEnded as WriteEnded
from reconciler.wire.reports import Wrote as Wrote
from reconciler.wire.work import EventType as EventType
from reconciler.wire.work import ObjectWork, Work

ANY_REVIEW = -1  # In place of a run, when a review asks the engine.
RECEIPT_BYTES = 2**19  # A worker sends a receipt each time it has taken this much more.

Outcome = Literal[
    "success", "requeue", "waiting", "paused", "error", "conflict", "permanent", "timeout", "crash"
]


class _Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


# From the dispatcher to a worker.


class Start(_Message):
    access: Access
    throttled: bool


class Answer(_Message):
    id: int = 0
    entries: list[Entry] = []
    live: list[str] = []  # Namespaces for which the cache cannot answer.
    needs_list: bool = False  # Read by listing: only a list's version lets the cache answer again.
    more: bool = False  # Further entries follow under the same id.
    resource: ResourceType | None = None
    access: Access | None = None
    delay: float = 0
    error: str | None = None
    unavailable: bool = False  # The error is an outage, so the kind may well exist.
    is_elsewhere: bool = False  # The key that was to be woken is another replica's.
    is_true: bool = False  # For a question of yes or no.
    roll: Roll | None = None
    is_partial: bool = False  # A list of all watched namespaces, while those are not known.

    @property
    def size(self) -> int:
        return sum([entry.size for entry in self.entries])


class Run(_Message):
    id: int
    controller: str
    key: str
    attempt: int
    work: Work
    suspected: bool = False  # It may kill its worker, so its reports must not wait.
    timeout: float | None = None
    ahead: list[tuple[Read, Answer]] = []  # What the key read last time, as it is now.
    ahead_until: float = 0  # By the system's monotonic clock.
    shared_kinds: tuple[str, ...] = ()  # Of the children that another controller may have too.
    woken: tuple[str, float] | None = None  # For a trace: by what, and how many seconds ago.

    @property
    def entry(self) -> Entry | None:
        return self.work.entry if isinstance(self.work, ObjectWork) else None

    @property
    def size(self) -> int:
        size = self.work.size
        return size + sum([answer.size for _, answer in self.ahead]) if self.ahead else size


class Cancel(_Message):
    """Ask a run to stop, and say where it is. A repeat only asks where it is."""

    run: int


class Stop(_Message):
    """Ask a daemon or a task to end. That is no failure."""

    run: int


class NewAccess(_Message):
    access: Access


class KindsChanged(_Message):
    pass


class MemberChanged(_Message):
    """Its credentials, its kinds or its health."""

    name: str
    problem: str


class Stopping(_Message):
    """Set `ctx.stopping` in every run."""


class Exit(_Message):
    """No run is left: tear down and end."""


# From a worker to the dispatcher.


class Declared(_Message):
    operator: OperatorSpec
    crds: list[dict[str, Any]]
    sources: list[str]  # The user's own files, for --reload.
    warnings: list[str] = []  # For the dispatcher to log, so that they appear once.


class BootFailed(_Message):
    message: str


class Ready(_Message):
    pass


class Resolve(_Message):
    kind: str
    cluster: str = ""


class RollCall(_Message):
    """Which member clusters there are. Any change of them wakes the key."""


class MemberAccess(_Message):
    name: str
    is_doubted: bool = False  # A request has failed or hangs, so its health should be checked.


class Enqueue(_Message):
    controller: str
    key: str


class SetNamespaces(_Message):
    names: list[str] | None


class Permit(_Message):
    """Take one request from the shared budget."""


class RenewAccess(_Message):
    rejected: Access


class Confirm(_Message):
    """The answer shows that the dispatcher has everything that was sent before."""


class WriteBegins(_Message):
    """Until the matching `WriteEnded`, a change of this daemon's object may be its own write."""


class IsKey(_Message):
    """Whether an aggregate still has this key."""

    controller: str
    key: str


class Serves(_Message):
    """Whether the server offers this kind. A change in the answer wakes the key."""

    kind: str
    cluster: str = ""


class MayPrune(_Message):
    """Whether no other controller of the run's object wants this child."""

    resource: str
    key: str


Question = MayPrune | (
    Resolve
    | Get
    | List
    | Enqueue
    | SetNamespaces
    | Permit
    | RenewAccess
    | Confirm
    | WriteBegins
    | IsKey
    | Serves
    | RollCall
    | MemberAccess
)


class Ask(_Message):
    id: int
    run: int
    question: Question


class Done(_Message):
    run: int
    outcome: Outcome
    after: float = 0  # The delay of a requeue or a wait, or the least delay of a retry.
    error: str = ""  # Or what it waits for.
    keys: list[str] = []  # What a mapping function returned.
    former_keys: list[str] = []  # Those of `keys` that it gave for the old state alone.
    unread: list[int] = []  # The places in `Run.ahead` of the answers that were not used.
    group: str | None = None  # Set if the object has turned out to be in another one.
    # Its children of the `shared_kinds`, by resource and key. None if it may not have named all.
    wanted: list[tuple[str, str]] | None = None


class Reviewed(_Message):
    run: int
    status: int  # For HTTP. Only a 200 or a 400 has a body.
    body: bytes = b""
    outcome: Literal["admitted", "denied", "failed", "crashed"] = "failed"


class Cancelled(_Message):
    """The worker still answers, so this run and no other is the one that hangs."""

    run: int
    stack: str


class Debugging(_Message):
    """A breakpoint was hit, so the run's timeout no longer applies."""


class Requested(_Message):
    """One request to the API server, for the metrics."""

    method: str
    status: int


class Receipt(_Message):
    """The worker has taken this many bytes of frames in all, so more may be sent."""

    total: int


class Garbled(_Message):
    """Stands in for a message that could not be decoded."""

    kind: str
    number: int  # A question's id, or else the run. 0 if it has neither.
    reason: str


ToWorker = (
    Start
    | Run
    | Answer
    | Cancel
    | Stop
    | NewAccess
    | KindsChanged
    | MemberChanged
    | Stopping
    | Exit
)
Booting = Declared | BootFailed | Ready
Ended = Done | Reviewed
ToDispatcher = (
    Booting | Ask | Report | Ended | Cancelled | Debugging | Requested | Receipt | Garbled
)


def _expand(value: object) -> bytes:
    if isinstance(value, Packed):
        return bytes(value)
    raise TypeError(f"A message cannot hold a value of type {type(value).__name__}.")


encode = msgspec.msgpack.Encoder(enc_hook=_expand).encode
decode_for_worker = msgspec.msgpack.Decoder(list[ToWorker]).decode
_decode_frame = msgspec.msgpack.Decoder(tuple[int, list[ToDispatcher]]).decode

UNDECODABLE = (msgspec.MsgspecError, ValueError, RecursionError)


class _Head(msgspec.Struct, array_like=True):
    kind: str
    first: Any = None


def decode_for_dispatcher(frame: bytes) -> tuple[int, list[ToDispatcher]]:
    """The sender and its messages. Encoding checks no types, so a handler can spoil one."""
    try:
        return _decode_frame(frame)
    except UNDECODABLE:
        worker, parts = msgspec.msgpack.decode(frame, type=tuple[int, list[msgspec.Raw]])
        return worker, [_decode_alone(part) for part in parts]


def _decode_alone(part: msgspec.Raw) -> ToDispatcher:
    try:
        return _decode_frame(encode((0, [part])))[1][0]
    except UNDECODABLE as error:
        reason = str(error)
    try:
        head = msgspec.msgpack.decode(part, type=_Head)
    except UNDECODABLE:
        return Garbled("unknown", 0, reason)
    return Garbled(head.kind, head.first if type(head.first) is int else 0, reason)
