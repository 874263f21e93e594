"""One run's dealings with the cluster, written without I/O.

Each operation is a generator. It yields an HTTP request or a question for the dispatcher, and is
sent the answer, so the blocking and the async contexts share every line of logic.
"""

import logging
from collections.abc import Callable, Generator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeVar

from reconciler.api.run.ahead import AnswersAhead
from reconciler.api.run.ready_condition import ReadyCondition
from reconciler.errors import ApiError, NotFound
from reconciler.kube.events import EventContent
from reconciler.kube.http import NoAnswer, Request, Response, warnings_from
from reconciler.kube.redact import SecretValues
from reconciler.log_once import LogOnce
from reconciler.objects.entry import Entry, Parser
from reconciler.objects.filters import On
from reconciler.objects.resource import ResourceType
from reconciler.typed.conversion import Kind, spelling_of
from reconciler.wire import (
    Answer,
    Missed,
    Question,
    Read,
    Report,
    Resolve,
    Saw,
    Track,
    UnknownWrite,
    Wrote,
)

T = TypeVar("T")
Step = Request | Question
Steps = Generator[Step, Any, T]

parser_for = lru_cache(maxsize=256)(Parser)
_warnings = LogOnce()

REMEMBERED_WRITES = 4  # By a daemon, of which there may be thousands.


class Owned(NamedTuple):
    """One entry of a controller's `owns`."""

    kind: Kind
    labels: str


class Handles(NamedTuple):
    """Which objects are the keys of a controller. An aggregate or a task has no kind."""

    kind: Kind | None
    labels: str = ""


class RunHost(Protocol):
    """What a session needs from the process that it runs in."""

    operator_name: str
    controllers: Mapping[str, Handles]  # All that the operator declares, by name.
    own_namespace: str
    state: Any
    kinds: dict[str, ResourceType]  # Resolved spellings.
    missing_kinds: set[Kind]  # Declared, and not installed when last asked.
    has_every_object: bool  # False in a unit test, where an object that was not given may exist.

    def learn_kind(self, kind: object) -> None:
        """Called before a kind is resolved, since a fake host knows kinds only by their classes."""

    def owns(self, controller: str) -> list[Owned]: ...

    def report(self, message: Report) -> None: ...

    def record_event(self, subject: Entry, content: EventContent) -> None: ...

    def api_client(self) -> Any: ...


class Session:
    """What one run knows and has gathered.

    Every write goes through `send`. Whatever it may have changed is then reported, by `wrote` or by
    `report_unknown_write`, so the dispatcher never answers this key with an older state.
    """

    def __init__(
        self, host: RunHost, run: int, controller: str, key: str, attempt: int, kind: Kind | None
    ) -> None:
        self.host = host
        self.run = run
        self.controller = controller
        self.key = key
        self.attempt = attempt
        self.kind = kind  # Of the handler's own object, if it has one.
        self.own: Entry | None = None  # The newest state of that object that this run knows.
        self.given: Entry | None = None  # The state that the handler was called with.
        self.seen: Entry | None = None  # That, or what the handler has since read by `get`.
        self.own_steps: list[tuple[Entry, Entry]] = []  # Before and after this run's own writes.
        self.own_is_gone = False
        self.own_may_be_old = False  # An event shows the state as of then, not now.
        self.generation = 0  # That of `given`, raised by this run's own changes and no others.
        self.mapping: dict[str, str] = {}  # Set only for a to= function: its log fields.
        self.is_review = False
        self.lasts = False  # A daemon or a task, which must not grow with its writes.
        self.ended = False
        self.ahead: AnswersAhead | None = None
        self.status: dict[str, Any] = {}
        self.status_seen: dict[str, Entry] = {}  # By field: what `seen` was when it was set.
        self.status_patched: dict[str, Any] = {}  # What the handler's `patch` made of fields.
        self.outside_writes: set[str] = set()  # The URLs that it wrote through `ctx.api_client`.
        self.outside_reads: set[str] = set()
        self.conditions: dict[str, dict[str, Any]] = {}
        # Unlike the gathered status, these two outlast a flush.
        self.status_given: dict[str, Any] = {}
        self.conditions_given: dict[str, dict[str, Any]] = {}
        self.ready: ReadyCondition | None = None  # Set if the controller has `ready=`.
        self.on_status: Callable[[], None] | None = None  # Called when it has gathered some.
        self.is_stopping: Callable[[], bool] = bool  # Whether `ctx.stopping` is set.
        self.secrets = SecretValues()
        self.wanted: set[tuple[str, str]] = set()  # What `prune` keeps: resource and key.
        self.listed: set[str] = set()  # The resources of which it has seen a list.
        self.has_pruned = False
        self.shared_kinds: tuple[str, ...] = ()  # Another controller of its object owns these too.
        self.unfinished: str | None = None  # Why `wanted` may lack children, if it may.
        # One item for each create by generateName under way. Threads could miscount a number.
        self.unnamed_writes: list[None] = []
        self.tracked: list[tuple[str, Entry, On]] = []
        self.versions: dict[str, int] = {}  # By UID: what this run's last write made of each.
        self.applied: dict[tuple[str, int], tuple[int, ...]] = {}  # By UID and version.
        self.own_changes: dict[tuple[str, int], Entry] = {}  # By UID and the version before.

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        logger = logging.getLogger(self.controller)
        return logging.LoggerAdapter(
            logger, {"run_fields": self.log_fields, "run_secrets": self.secrets}
        )

    @property
    def log_fields(self) -> dict[str, str | int]:
        if self.is_review:
            return {"hook": self.controller, "key": self.key}
        about = self.mapping or {"key": self.key}
        return {"controller": self.controller, **about, "attempt": self.attempt}

    def set_object(self, entry: Entry) -> None:
        """Make this the state that the handler is given."""
        self.own = self.given = self.seen = entry
        self.generation = entry.generation
        self.secrets.note_if_secret(entry.json())

    def is_own(self, resource: ResourceType, entry: Entry) -> Steps[bool]:
        """Whether this is a state of the handler's object, in the handler's version of its kind."""
        if self.own is None or self.own.uid != entry.uid:
            return False
        return (yield from self.resolve_own()).path() == resource.path()

    def found(self, resource: ResourceType, entry: Entry) -> Steps[Entry]:
        """Every read of one object returns through here, since it may be the handler's own."""
        if resource.plural == "secrets":
            self.secrets.note_if_secret(entry.json())
        is_newer = self.own and entry.uid == self.own.uid and entry.version > self.own.version
        if is_newer and (yield from self.is_own(resource, entry)):
            self.own = entry
        return entry

    def want(self, resource: ResourceType, key: str) -> None:
        """`prune` will keep this object."""
        if not self.lasts:
            self.wanted.add((resource.name, key))

    def check_is_no_review(self) -> None:
        if self.is_review:
            raise ValueError(
                "A hook can only read, since its request may yet be refused, or be a dry run. "
                "Write from a controller."
            )

    def check_writable(self) -> None:
        self.check_is_no_review()
        if self.mapping:
            raise ValueError("A to= function can only read. Write from the handler that it wakes.")
        if self.ended:
            raise ValueError("This context's run has ended. Finish writing before returning.")

    def read(self, question: Read) -> Steps[Answer]:
        if self.ahead and not (self.ended or self.outside_writes):
            if answer := self.ahead.take(question):
                return answer
            self.ahead.void(question.resource)
        return (yield from self.ask(question))

    def saw(self, report: Saw | Missed) -> None:
        """Every live read is reported through here, before the handler gets its result."""
        if self.ahead:
            self.ahead.void(report.resource)
        self.host.report(report)

    def ask(self, question: Question) -> Steps[Answer]:
        answer: Answer = yield question
        if answer.error is not None:
            raise ValueError(answer.error)
        return answer

    def resolve(self, kind: Kind) -> Steps[ResourceType]:
        if type(kind) is str and (known := self.host.kinds.get(kind)):
            return known
        spelling = spelling_of(kind)
        resource = self.host.kinds.get(spelling)
        if resource is None:
            self.host.learn_kind(kind)
            answer: Answer = yield Resolve(spelling)
            if answer.unavailable:
                raise NoAnswer(answer.error or spelling, sent=False)
            if answer.resource is None:
                raise NotFound(404, "UnknownKind", answer.error or spelling)
            resource = self.host.kinds[spelling] = answer.resource
        return resource

    def resolve_own(self) -> Steps[ResourceType]:
        assert self.kind is not None
        return self.resolve(self.kind)

    def send(self, resource: ResourceType, request: Request) -> Steps[Response]:
        """Send a write. If its fate is unknown, the key stops trusting the cache for that kind."""
        self.check_writable()
        if self.ahead:
            self.ahead.void(resource)
        if resource.name == "secrets" and request.body:
            self.secrets.note(request.body)
        try:
            response: Response = yield request
        except BaseException as error:
            if not isinstance(error, ApiError) or getattr(error, "sent", True):
                self.report_unknown_write(resource)
            raise
        if response.status >= 500 or (response.repeated and not response.ok):
            self.report_unknown_write(resource)
        if response.warnings:
            for text in warnings_from(request, response):
                if not text.startswith("unknown field"):  # Those have been dealt with as errors.
                    self.warn_once(f"The server warns of a write of {resource.name}: {text}")
        return response

    def warn_once(self, text: str) -> None:
        """Warn of something that every run would repeat."""
        if _warnings.is_due((self.controller, text)):
            self.log.warning("%s", text)

    def report_unknown_write(self, resource: ResourceType) -> None:
        self.host.report(UnknownWrite(self.run, resource))

    def wrote(
        self, resource: ResourceType, entry: Entry, base: int | None, *, gone: bool = False
    ) -> None:
        self.host.report(Wrote(self.run, resource, entry, base, gone))
        if resource.plural == "secrets":
            self.secrets.note_if_secret(entry.json())
        if self.lasts:
            self._forget_old_writes()
        self.versions[entry.uid] = entry.version
        if entry.applied:
            entry.note_applied(self.applied.get((entry.uid, entry.version), ()))
            self.applied[entry.uid, entry.version] = entry.applied
        if base and base != entry.version:
            self.own_changes[entry.uid, base] = entry
        own = self.own
        if own is None or own.uid != entry.uid:
            return
        if gone:
            self.own_is_gone = True
            return
        if base == own.version:
            self.own_steps.append((own, entry))
            if own.generation == self.generation:
                self.generation = entry.generation
        self.own = entry

    def _forget_old_writes(self) -> None:
        """The dispatcher remembers for as long as it matters."""
        for table in (self.versions, self.applied, self.own_changes, self.own_steps):
            if len(table) > REMEMBERED_WRITES:
                table.clear()

    def report_tracked(self) -> Steps[None]:
        for spelling, entry, on in self.tracked:
            resource = yield from self.resolve(spelling)
            # What the run itself did to the object afterwards must not wake it again.
            while later := self.own_changes.get((entry.uid, entry.version)):
                entry = later
            entry.applied = self.applied.get((entry.uid, entry.version), ())
            self.host.report(Track.of(self.run, resource, entry, on))
