"""What one run knows, and the calls through which every operation deals with the cluster."""

import json
import logging
from collections.abc import Callable, Collection
from functools import cache, lru_cache
from typing import Any, cast

from reconciler.errors import ApiError, NotFound, Unreachable
from reconciler.kube.http import NoAnswer, Response, warnings_from
from reconciler.kube.redact import SecretValues
from reconciler.log_once import LogOnce
from reconciler.objects.entry import Entry, Parser
from reconciler.objects.resource import ResourceType, cluster_prefix
from reconciler.run.effects import Call, ClientCall, Effects, Steps, at_once
from reconciler.run.forgotten import Awaits
from reconciler.run.gathered import GatheredStatus, OwnWrites, Tracked, WantedChildren
from reconciler.run.host import RunHost
from reconciler.typed.conversion import Kind, spelling_of
from reconciler.wire import Answer, Get, Question, Resolve, Serves, UnknownWrite, Wrote
from reconciler.wire.members import Roll

parser_for = lru_cache(maxsize=256)(Parser)
_warnings = LogOnce()

# The official client raises for an object that is absent, or that exists already.
_ROUTINE = {("GET", 404), ("DELETE", 404), ("POST", 409)}


class Session:
    """The state of one run. A kind of work that has other rules has a subclass.

    Every write goes through `send`. Whatever it may have changed is then reported, by `wrote` or by
    `report_unknown_write`, so the dispatcher never answers this key with an older state.
    """

    own: Entry | None = None  # The newest state of the handler's object that this run knows.
    given: Entry | None = None  # The state that the handler was called with.
    seen: Entry | None = None  # That, or what the handler has since read by `get`.
    generation = 0  # That of `given`, raised by this run's own changes and no others.
    own_is_gone = False
    own_may_be_old = False  # The handler was given a state that need not be the latest.
    optional_kinds: Collection[str] = ()  # As the controller has spelled them.
    cluster = ""  # The member in which it reads and writes. Empty at home.
    is_members = False  # It is that of a `Member`, and not of the key's own context.
    own_cluster = ""  # The member that holds the handler's object.
    roll: Roll | None = None  # The members, which stay the same for the whole run.
    # Records on the handler's object that it is about to have a remote child in that namespace.
    note_place: "Callable[[Session, ResourceType, str], Steps[None]] | None" = None
    has_ended = False
    is_dry_run = False
    trace_id = ""
    is_stopping: Callable[[], bool] = bool  # It tells whether `ctx.stopping` is set.

    def __init__(
        self, host: RunHost, run: int, controller: str, key: str, attempt: int, kind: Kind | None
    ) -> None:
        self.host = host
        self.run = run
        self.controller = controller
        self.key = key
        self.attempt = attempt
        self.kind = kind  # That of the handler's object, if it has one.
        self.effects = Effects(host)  # An interceptor takes this place, and wraps what was here.
        self.status = GatheredStatus()
        self.wanted = WantedChildren()
        self.writes = OwnWrites()
        self.secrets = SecretValues()
        self.listed: set[str] = set()  # The resources of which the handler has seen a list.
        self.tracked = Tracked()
        self.awaits = Awaits()

    @property
    def queue_key(self) -> str:
        """`key` is the object's own. This one has its cluster too."""
        return cluster_prefix(self.own_cluster) + self.key

    def in_cluster(self, name: str) -> "Session":
        """The same run, with all its state, but reading and writing in that cluster."""
        return self if name == self.cluster else self.as_member(name)

    def as_member(self, name: str) -> "Session":
        view: Session = object.__new__(_view_type(cast(type, type(self))))
        view.__dict__, view.cluster = self.__dict__, name
        return view

    @property
    def log(self) -> "logging.LoggerAdapter[logging.Logger]":
        logger = logging.getLogger(self.controller)
        return logging.LoggerAdapter(
            logger, {"run_fields": self.all_log_fields, "run_secrets": self.secrets}
        )

    @property
    def all_log_fields(self) -> dict[str, str | int]:
        return self.log_fields | {"trace_id": self.trace_id} if self.trace_id else self.log_fields

    @property
    def log_fields(self) -> dict[str, str | int]:
        return {"controller": self.controller, "key": self.queue_key, "attempt": self.attempt}

    def set_object(self, entry: Entry) -> None:
        """Make this the state that the handler is given."""
        self.own = self.given = self.seen = entry
        self.generation = entry.generation
        self.secrets.note_if_secret(entry.json())

    def is_own(self, resource: ResourceType, entry: Entry) -> Steps[bool]:
        """Whether this is a state of the handler's object, in the handler's version of its kind."""
        if self.own is None or self.own.uid != entry.uid:
            return False
        own = yield from self.resolve_own()
        return (own.cluster, own.path()) == (resource.cluster, resource.path())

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
        self.wanted.keys.add((resource.id, key))

    def note_missing(self, question: Get) -> None:
        self.tracked.missing[question] = None

    def may_be_cut_short(self) -> bool:
        """Whether the handler may have left its work half done, because it was asked to stop."""
        return self.is_stopping()

    def can_track(self) -> bool:
        try:
            self.check_may_track("")
        except ValueError:
            return False
        return True

    def own_to_pin(self) -> Entry | None:
        """The handler's object, if each patch of it must name a version."""
        return None

    def check_may_act(self) -> None:
        """Raises ValueError if this run must leave no trace at all."""

    def check_writable(self) -> None:
        self.check_may_act()
        if self.has_ended:
            raise ValueError("This context's run has ended. Finish writing before returning.")

    def check_may_track(self, call: str) -> None:
        """Raises ValueError if no change of another object could wake this key."""
        self.check_writable()

    def ask(self, question: Question) -> Steps[Answer]:
        answer: Answer = yield from self.effects.perform(question)
        if answer.error is not None:
            raise ValueError(answer.error)
        return answer

    def resolve(self, kind: Kind) -> Steps[ResourceType]:
        if type(kind) is str and not self.cluster and (known := self.host.kinds.get(kind)):
            return known
        spelling = spelling_of(kind)
        resource = self.host.kinds.get(name := cluster_prefix(self.cluster) + spelling)
        if resource is None:
            self.host.learn_kind(kind)
            answer: Answer = yield from self.effects.perform(Resolve(spelling, self.cluster))
            if answer.unavailable:
                raise self._outage(answer.error or spelling)
            if answer.resource is None:
                raise NotFound(404, "UnknownKind", answer.error or spelling)
            resource = self.host.kinds[name] = answer.resource
        return resource

    def serves(self, kind: Kind) -> Steps[bool]:
        spelling = spelling_of(kind)
        self.host.learn_kind(kind)
        answer: Answer = yield from self.effects.perform(Serves(spelling, self.cluster))
        if answer.unavailable:  # To say no would have the handler prune that kind's children.
            raise self._outage(answer.error or spelling)
        if answer.error is not None:
            raise ValueError(answer.error)
        if answer.is_true:
            self.host.missing_kinds.discard((self.cluster, kind))
        return answer.is_true

    def _outage(self, problem: str) -> ApiError:
        return Unreachable(self.cluster, problem) if self.cluster else NoAnswer(problem, sent=False)

    def resolve_own(self) -> Steps[ResourceType]:
        assert self.kind is not None
        return self.in_cluster(self.own_cluster).resolve(self.kind)

    def send(self, call: Call) -> Steps[Response]:
        """Send a write. If its fate is unknown, the key stops trusting the cache for that kind."""
        self.check_writable()
        resource, request = call.resource, call.request
        if resource.name == "secrets" and request.body:
            self.secrets.note(request.body)
        try:
            response: Response = yield from self.effects.perform(call)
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

    def call_client(self, method: str, url: str, body: object, send: Callable[[str], Any]) -> Any:
        """Make a call for `ctx.api_client`."""
        if method != "GET":
            self.check_may_act()
        if body and "/secrets" in url:
            self.secrets.note(json.dumps(body, default=str).encode())
        if method == "DELETE":
            self.note_deletion()
        self.note_url(method, url.partition("?")[0])
        status = 0
        try:
            response = at_once(self.effects.perform(ClientCall(method, url, body, send)))
            status = response.status
            return response
        finally:
            if not (0 < status < 400 or (method, status) in _ROUTINE):
                self.wanted.incomplete_since = "one of its calls of ctx.api_client failed"

    def note_deletion(self) -> None:
        self.host.repairs.note_deletion((self.controller, self.queue_key))

    def note_url(self, method: str, url: str) -> None:
        self.wanted.urls.add(url)
        if method != "GET":
            self.writes.urls.add(url)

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
        self.writes.note(entry, base)
        own = self.own
        if own is None or own.uid != entry.uid or resource.cluster != self.own_cluster:
            return
        if gone:
            self.own_is_gone = True
            return
        if base == own.version:
            self.writes.of_own_object.append((own, entry))
            if own.generation == self.generation:
                self.generation = entry.generation
        self.own = entry


@cache
def _view_type(base: type) -> type[Session]:
    """Its `cluster` is a slot, and so the one attribute that is not in the shared dict."""
    members = {"__slots__": ("cluster",), "is_members": True}
    return base if "__slots__" in vars(base) else type(base.__name__, (base,), members)
