"""Contexts for unit tests. They are the real ones, with memory in place of the cluster."""

import asyncio
import copy
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from reconciler.api.async_context import AsyncContext
from reconciler.api.context import Context
from reconciler.api.run.session import Session, Steps
from reconciler.api.run.status_write import flush
from reconciler.declared import AGGREGATE_KEY
from reconciler.objects.names import check_operator_name
from reconciler.objects.values import Object, shown
from reconciler.testing.fake.host import Failure, FakeHost, RecordedEvent
from reconciler.testing.fake.server import Write
from reconciler.typed.conversion import Kind, like, spelling_in, to_manifest
from reconciler.typed.structs import Resource

M = TypeVar("M")
T = TypeVar("T")

_VERBS = ("get", "list", "create", "apply", "patch", "delete")


class _Fake(Generic[M]):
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
        self._object = None
        if obj is None:
            session = Session(host, 0, operator, key or AGGREGATE_KEY, attempt, None)
        else:
            manifest = to_manifest(obj)
            entry = host.seed(manifest)
            kind = type(obj) if isinstance(obj, Resource) else spelling_in(manifest)
            session = Session(host, 0, operator, entry.key, attempt, kind)
            session.set_object(entry)
            self._object = like(obj, entry)
        self._connect(session)

    def _connect(self, session: Session) -> None:
        raise NotImplementedError

    def fail(self, verb: str, kind: Kind, error: BaseException, times: int = 1) -> None:
        """Make the next `times` requests of this verb on this kind raise the error."""
        if verb not in _VERBS:
            raise ValueError(f"{shown(verb)} is no verb. Choose from: {', '.join(_VERBS)}.")
        if not isinstance(error, BaseException):
            raise ValueError("fail takes an exception, such as ApiError(500, 'InternalError', '').")
        if type(times) is not int or not 0 <= times <= 1_000_000:
            raise ValueError(f"times= takes a whole number up to a million, not {shown(times)}.")
        resource = self._host.drive(self._session, self._session.resolve(kind))
        self._host.failures += [Failure(verb, resource.name, error)] * times

    @property
    def object(self) -> M:
        """What to call the handler with: `obj` as stored, with a UID and a version."""
        if self._object is None:
            raise ValueError("This context has no object. Call an aggregate with ctx.key.")
        return self._object

    @property
    def status(self) -> Object:
        """The object's status as it would be stored if the run ended now."""
        # On a copy, so that a debugger that shows this property changes nothing.
        session = copy.copy(self._session)
        session.versions, session.own_changes = {}, {}
        session.own_steps = [*session.own_steps]
        host = session.host = copy.copy(self._host)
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
        """`(kind, key)` of each call of `track`."""
        return [(entry.decode()["kind"], entry.key) for _, entry, _ in self._session.tracked]

    @property
    def enqueued(self) -> list[tuple[str, str]]:
        """`(controller, key)` of each call of `enqueue`."""
        return list(self._host.enqueued)

    @property
    def namespaces(self) -> list[str] | None:
        """What `set_namespaces` was last given. None, for all of them, at first."""
        return self._host.namespaces


class FakeContext(_Fake[M], Context):
    """Call a handler with no cluster: `handler(ctx.object, ctx)`, then look at `ctx`."""

    def _connect(self, session: Session) -> None:
        Context.__init__(self, session, self._host.drive)


class FakeAsyncContext(_Fake[M], AsyncContext):
    """`FakeContext` for an `async def` handler."""

    def _connect(self, session: Session) -> None:
        async def drive(session: Session, steps: Steps[T], /) -> T:
            await asyncio.sleep(0)  # Other tasks get their turn, as during a real request.
            return self._host.drive(session, steps)

        AsyncContext.__init__(self, session, drive, asyncio.Event())
