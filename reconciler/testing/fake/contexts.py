"""Contexts for unit tests. They are the real ones, with memory in place of the cluster."""

import asyncio
import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar, cast

from msgspec.structs import replace

from reconciler import wire
from reconciler.api.async_context import AsyncContext
from reconciler.api.context import Context
from reconciler.api.declaration import is_async
from reconciler.api.operator import Operator, registry_of
from reconciler.declared import AGGREGATE_KEY
from reconciler.objects.entry import Entry
from reconciler.objects.names import check_operator_name
from reconciler.objects.resource import ResourceType, object_key
from reconciler.objects.values import Object, shown
from reconciler.run.effects import Effects, Steps
from reconciler.run.operations.remote_record import note_place
from reconciler.run.operations.status_write import flush
from reconciler.run.session import Session
from reconciler.run.values import Requeue
from reconciler.run.work.base import Calls
from reconciler.run.work.choosing import handling_of
from reconciler.run.work.handling import Handling
from reconciler.testing.fake.host import Failure, FakeHost, RecordedEvent
from reconciler.testing.fake.server import Write
from reconciler.testing.fake.work import FakeDispatcher
from reconciler.typed.conversion import AnyObject, Kind, like, spelling_in, to_manifest
from reconciler.typed.structs import Resource
from reconciler.wire.members import MemberState

M = TypeVar("M")
T = TypeVar("T")

_VERBS = ("get", "list", "create", "apply", "patch", "delete")


class _Fake(Generic[M]):
    """What both fakes add to their context: a cluster to set up, a run, and results to look at."""

    _session: Session

    def __init__(
        self,
        obj: M | None = None,
        *,
        objects: Iterable[object] = (),
        key: str | None = None,
        attempt: int = 1,
        state: Any = None,
        operator: str = "test",
        api_client: Any = None,
        dry_run: bool = False,
        members: Mapping[str, Mapping[str, str]] | None = None,
    ) -> None:
        """`obj` is the handler's object, or None for an aggregate. `objects` are the others."""
        if obj is not None and key is not None:
            raise ValueError("key= is for an aggregate. An object's key comes from its metadata.")
        if isinstance(objects, dict):
            raise ValueError("objects= takes a list. Write objects=[obj].")
        host = self._host = FakeHost(check_operator_name(operator), state, api_client)
        objects = list(objects)
        manifests = [to_manifest(one) for one in objects]
        for manifest in manifests:
            if manifest["kind"] == "CustomResourceDefinition":
                host.known.learn_crd(manifest)
        for one in (obj, *objects):
            host.learn_kind(type(one))
        for manifest in manifests:
            host.seed(manifest)
        self._object, resource = None, None
        if obj is None:
            session = Session(host, 0, operator, key or AGGREGATE_KEY, attempt, None)
        else:
            manifest = to_manifest(obj)
            entry, resource = (
                host.seed(manifest),
                host.known.of(manifest["apiVersion"], manifest["kind"]),
            )
            kind = type(obj) if isinstance(obj, Resource) else spelling_in(manifest)
            session = Session(host, 0, operator, entry.key, attempt, kind)
            session.set_object(entry)
            self._object = like(obj, entry)
        self._dispatcher, self._first_attempt = FakeDispatcher(resource, self._resolve), attempt
        host.may_prune = self._dispatcher.may_prune
        for name, labels in (members or {}).items():
            host.members[name] = MemberState(name, dict(labels), (), "")
        session.is_dry_run, session.note_place = dry_run, note_place if members else None
        self._connect(session)

    def _connect(self, session: Session) -> None:
        raise NotImplementedError

    def fail(
        self,
        verb: str,
        kind: Kind,
        error: BaseException,
        times: int = 1,
        *,
        subresource: str | None = None,
    ) -> None:
        """Make the next `times` requests of this verb on this kind raise the error.

        With `subresource="status"`, only writes of the status count.
        """
        if verb not in _VERBS:
            raise ValueError(f"{shown(verb)} is no verb. Choose from: {', '.join(_VERBS)}.")
        if not isinstance(error, BaseException):
            raise ValueError("fail takes an exception, such as ApiError(500, 'InternalError', '').")
        if type(times) is not int or not 0 <= times <= 1_000_000:
            raise ValueError(f"times= takes a whole number up to a million, not {shown(times)}.")
        self._host.failures += [Failure(verb, self._resolve(kind).name, subresource, error)] * times

    def set_reachable(self, name: str, reachable: bool) -> None:
        """Take one of the members down, or bring it back."""
        if name not in self._host.members:
            raise ValueError(f"There is no member {shown(name)}. Pass it in members=.")
        problem = "" if reachable else "The test has taken it down."
        self._host.members[name] = replace(self._host.members[name], problem=problem)
        self._session.roll = None

    def make_ready(self, obj: AnyObject) -> None:
        """Give the stored object the status that its controller would, once it is ready."""
        self._host.pretend(to_manifest(obj), self._session.key, is_well=True)

    def make_failed(self, obj: AnyObject) -> None:
        """Give the stored object the status that its controller would, if its Pods kept failing."""
        self._host.pretend(to_manifest(obj), self._session.key, is_well=False)

    def _resolve(self, kind: Kind) -> ResourceType:
        return self._host.drive(self._session, self._session.resolve(kind))

    def _begin(self, app: Operator, handler: Callable[..., Any]) -> Handling[Any] | None:
        """Make this the context of a new run. None if its object has gone."""
        if not isinstance(app, Operator):
            raise ValueError("run takes the operator and a handler. Write ctx.run(app, handler).")
        host, registry, before = self._host, registry_of(app), self._session
        for kind in registry.kinds():
            host.learn_kind(kind)
        controller = self._dispatcher.controller_of(registry, handler, self._stored())
        if is_async(handler) != isinstance(self, AsyncContext):
            fake = "FakeAsyncContext" if is_async(handler) else "FakeContext"
            raise ValueError(f"Controller {controller.spec.name} needs a {fake}.")
        host.drive(before, flush(before))  # The test may have set a status to begin with.
        run = self._dispatcher.run_of(
            registry, controller, before.key, self._stored(), self._first_attempt
        )
        if run is None:
            return None
        host.operator_name, host.controllers = registry.name, registry.declarations
        handling = handling_of(host, run)
        self._before_run, handling.session.is_dry_run = before, before.is_dry_run
        self._connect(handling.session)
        return handling

    def _prepare(self, handling: Handling[Any]) -> Calls:
        # A daemon's status is written when it ends, since no time passes here.
        return self._host.drive(handling.session, handling.prepare(lambda *later: None))

    def _end(self, handling: Handling[Any], results: list[Any], error: BaseException | None) -> Any:
        """Conclude the run, and leave a context through which the test can look and edit."""
        __tracebackhide__ = True
        ended, before = handling.session, self._before_run
        done = self._host.drive(ended, handling.conclude(results, error))
        attempt = self._dispatcher.note_end(handling.run, done)
        # What the test writes from now on is not the controller's, which must not prune it.
        session = Session(self._host, 0, before.controller, ended.key, attempt, before.kind)
        session.tracked, session.is_dry_run = ended.tracked, ended.is_dry_run
        session.note_place = before.note_place
        if entry := self._stored() or ended.own:
            session.set_object(entry)
            self._object = like(self._object, entry)
        self._connect(session)
        if raised := handling.failure or handling.wait:
            raise raised
        return results[0] if results else None

    def _stored(self) -> Entry | None:
        resource = self._dispatcher.resource
        return self._host.stored(resource, self._session.key) if resource else None

    @property
    def object(self) -> M:
        """`obj` as stored, with a UID and a version. After `run`, as that has left it."""
        if self._object is None:
            raise ValueError("This context has no object. Call an aggregate with ctx.key.")
        return self._object

    @property
    def status(self) -> Object:
        """The object's status as it would be stored if the run ended now."""
        # On a copy, so that a debugger that shows this property changes nothing.
        session = copy.copy(self._session)
        session.status, session.writes = copy.copy(session.status), copy.deepcopy(session.writes)
        host = session.host = copy.copy(self._host)
        session.effects = Effects(host)
        host.server, host.failures = copy.deepcopy(host.server), []
        host.drive(session, flush(session))
        return (session.own.decode().get("status") or {}) if session.own else {}

    @property
    def conditions(self) -> dict[str, Object]:
        """The conditions in `status`, by type."""
        return {one["type"]: one for one in self.status.get("conditions", ())}

    @property
    def writes(self) -> list[Write]:
        """`(verb, kind, key, subresource)` of each write that succeeded, in order."""
        return list(self._host.server.writes)

    @property
    def events(self) -> list[RecordedEvent]:
        """`(reason, message, warning)` of each call of `event`."""
        return list(self._host.events)

    @property
    def tracked(self) -> list[tuple[str, str]]:
        """`(kind, key)` of each object that would wake the key. A list's key has `*` for a name."""
        tracked = self._session.tracked
        return [(entry.decode()["kind"], entry.key) for _, entry, _ in tracked.objects] + [
            (
                it.resource.kind,
                it.key if isinstance(it, wire.Get) else object_key(it.namespace or "", "*"),
            )
            for it, _, _ in tracked.lists
        ]

    @property
    def enqueued(self) -> list[tuple[str, str]]:
        """`(controller, key)` of each call of `enqueue`."""
        return list(self._host.enqueued)

    @property
    def namespaces(self) -> list[str] | None:
        """What `set_namespaces` was last given. None, for all of them, at first."""
        return self._host.namespaces


class FakeContext(_Fake[M], Context):
    """Run a handler with no cluster: `ctx.run(app, handler)`, then look at `ctx`."""

    def run(self, app: Operator, handler: Callable[..., Any]) -> Requeue | None:
        """Run the handler once as a worker would, with all that its decorator declares."""
        __tracebackhide__ = True
        if (handling := self._begin(app, handler)) is None:
            return None
        results, failure = [], None
        try:
            for function, argument in self._prepare(handling):
                with handling.session.awaits.of(function):
                    results.append(function(argument, self))
        except BaseException as error:
            failure = error
        return cast(Requeue | None, self._end(handling, results, failure))

    def _connect(self, session: Session) -> None:
        stopping = self.stopping if hasattr(self, "_session") else None
        Context.__init__(self, session, self._host.drive)
        if stopping:
            self._stopping[None] = stopping


class FakeAsyncContext(_Fake[M], AsyncContext):
    """`FakeContext` for an `async def` handler."""

    async def run(self, app: Operator, handler: Callable[..., Any]) -> Requeue | None:
        __tracebackhide__ = True
        if (handling := self._begin(app, handler)) is None:
            return None
        results, failure = [], None
        try:
            for function, argument in self._prepare(handling):
                with handling.session.awaits.of(function):
                    results.append(await function(argument, self))
        except BaseException as error:
            failure = error
        return cast(Requeue | None, self._end(handling, results, failure))

    def _connect(self, session: Session) -> None:
        async def drive(session: Session, steps: Steps[T], /) -> T:
            await asyncio.sleep(0)  # Other tasks get their turn, as during a real request.
            return self._host.drive(session, steps)

        stopping = asyncio.Event()  # A new one, since the next run may be on another event loop.
        if hasattr(self, "_session") and self.stopping.is_set():
            stopping.set()
        AsyncContext.__init__(self, session, drive, stopping)
