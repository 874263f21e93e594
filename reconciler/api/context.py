"""`Context`: what a handler can do. `AsyncContext` has the same names for `async def`."""

from __future__ import annotations

import builtins
import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar, Unpack, overload

from reconciler.api.watch import Clusters, set_of
from reconciler.kube.patches import Patch
from reconciler.objects.filters import Filter
from reconciler.objects.values import Object
from reconciler.run.effects import Steps
from reconciler.run.operations import (
    applying,
    deleting,
    ensuring,
    events,
    members,
    patching,
    pruning,
    reading,
    waiting,
    waking,
    writing,
)
from reconciler.run.operations.recreating import Recreate
from reconciler.run.operations.status import set_condition, set_status
from reconciler.run.operations.status_write import flush
from reconciler.run.session import Session
from reconciler.typed.conversion import AnyObject, Kind, Selector, Untyped
from reconciler.typed.models import Model
from reconciler.typed.structs import Resource, Struct
from reconciler.wire.members import MemberState

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

R = TypeVar("R", bound=Resource)
K = TypeVar("K", bound=Resource | Model)
N = TypeVar("N")
M = TypeVar("M")

SameKind = Literal["status"] | None  # The subresources that answer with the object's own kind.
# Carries out an operation's steps. It returns the result, or for `AsyncContext` an awaitable.
Driver = Callable[[Session, Steps[Any]], Any]


class ListOptions(TypedDict, total=False):
    labels: Selector
    where: Mapping[str, Any] | None
    live: bool
    track: bool


class ApplyOptions(TypedDict, total=False):
    owned: bool
    adopt: bool
    force: bool
    field_manager: str | None
    recreate: Recreate


class BaseContext(Generic[N]):
    """The calls that never wait, and so are the same for `def` and `async def`."""

    _noted: N  # Returned by the calls that only record something for later.

    def __init__(self, session: Session, drive: Driver) -> None:
        self._session = session
        self._driver = drive

    def _drive(self, operation: Steps[Any], *, may_change_own: bool = False) -> Any:
        session = self._session
        session.awaits.check()
        noted = pruning.noting_failure(session, operation)
        return self._driver(session, session.effects.around(noted, may_change_own=may_change_own))

    def _member(self, type_: type[M], state: MemberState) -> M:
        member = type_.__new__(type_)
        known = {"name": state.name, "labels": dict(state.labels), "reachable": not state.problem}
        vars(member).update(vars(self), _session=self._session.as_member(state.name), **known)
        return member

    def _drive_write(self, operation: Steps[Any]) -> Any:
        return self._drive(operation, may_change_own=True)

    def _drive_prune(self, operation: Steps[Any]) -> Any:
        """Its own failure hides no wanted child, so it may be called again."""
        session = self._session
        return self._driver(session, session.effects.around(operation, may_change_own=False))

    @property
    def key(self) -> str:
        """`namespace/name`, `name` for a cluster-scoped object, or an aggregate's key.

        In a member cluster, the member's name and a colon come first.
        """
        return self._session.queue_key

    @property
    def cluster(self) -> str | None:
        """The member cluster in which this context reads and writes. None at home."""
        return self._session.cluster or None

    @property
    def attempt(self) -> int:
        """1, and one more for each failure in a row."""
        return self._session.attempt

    @property
    def dry_run(self) -> bool:
        """True under `reconciler plan`, and in the review of a dry run. Change nothing outside."""
        return self._session.is_dry_run

    @property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """A logger whose lines carry the controller, key, worker and attempt."""
        return self._session.log

    @property
    def state(self) -> Any:
        """What this worker's `@app.lifespan` yielded."""
        return self._session.host.state

    @property
    def api_client(self) -> ApiClient:
        """An authenticated `kubernetes` client. Its writes count as someone else's."""
        client: ApiClient = self._session.host.api_client(self._session.cluster)
        return client

    def set_status(self, fields: Mapping[str, Any] | Struct | Model) -> N:
        """Replace these top-level status fields when the handler ends.

        In a dict, None removes a field. In a struct, it leaves the field alone.
        """
        set_status(self._session, fields)
        return self._noted

    def set_condition(
        self, type: str, status: bool | str | None, reason: str, message: str = ""
    ) -> N:
        """Set one condition when the handler ends, leaving the others alone."""
        set_condition(self._session, type, status, reason, message)
        return self._noted

    def event(self, reason: str, message: str, warning: bool = False) -> N:
        """Record a Kubernetes Event about the handler's object. Deduplicated, best effort."""
        events.event(self._session, reason, message, warning)
        return self._noted

    def track(self, obj: AnyObject, on: Filter = "generation") -> N:
        """Wake this key when the object changes from this state, is replaced or is deleted."""
        waking.track(self._session, obj, on)
        return self._noted

    def wait_for(self, *objects: AnyObject | None) -> N:
        """Raise `Waiting` unless all are ready, or `Permanent` if one has failed.

        A change of any of them wakes this key.
        """
        waiting.wait_for(self._session, objects)
        return self._noted


class Context(BaseContext[None]):
    """Valid for one run. Requests that fail raise `ApiError`, `NotFound` or `Conflict`."""

    _noted = None

    def __init__(self, session: Session, drive: Driver) -> None:
        super().__init__(session, drive)
        made: dict[None, threading.Event] = {}
        self._stopping = made
        session.is_stopping = lambda: None in made and made[None].is_set()

    @property
    def stopping(self) -> threading.Event:
        """Set at shutdown, and when the run has used up its timeout."""
        # Made on demand, and by setdefault because two threads may ask at once.
        return self._stopping.get(None) or self._stopping.setdefault(None, threading.Event())

    @overload
    def get(
        self, kind: type[K], name: str, namespace: str | None = None, *, live: bool = False
    ) -> K | None: ...
    @overload
    def get(
        self, kind: str, name: str, namespace: str | None = None, *, live: bool = False
    ) -> Object | None: ...
    def get(self, kind: Any, name: str, namespace: str | None = None, *, live: bool = False) -> Any:
        """The object, or None. The namespace defaults to the key's."""
        return self._drive(reading.get(self._session, kind, name, namespace, live))

    @overload
    def list(
        self, kind: type[K], namespace: str | None = None, **options: Unpack[ListOptions]
    ) -> builtins.list[K]: ...
    @overload
    def list(
        self, kind: str, namespace: str | None = None, **options: Unpack[ListOptions]
    ) -> builtins.list[Object]: ...
    def list(
        self,
        kind: Any,
        namespace: str | None = None,
        *,
        labels: Selector = "",
        where: Mapping[str, Any] | None = None,
        live: bool = False,
        track: bool = False,
    ) -> Any:
        """The objects in one namespace or in all watched ones, ordered by key.

        With `track`, a change of that answer wakes this key.
        """
        steps = reading.list_(self._session, kind, namespace, labels, where, live, track)
        return self._drive(steps)

    @overload
    def children(self, kind: type[K]) -> builtins.list[K]: ...
    @overload
    def children(self, kind: str) -> builtins.list[Object]: ...
    def children(self, kind: Any) -> Any:
        """The objects of this kind that the handler's object controls."""
        return self._drive(reading.children(self._session, kind))

    @overload
    def apply(
        self, obj: R, *, subresource: SameKind = None, **options: Unpack[ApplyOptions]
    ) -> R: ...
    @overload
    def apply(
        self, obj: Untyped, *, subresource: str | None = None, **options: Unpack[ApplyOptions]
    ) -> Object: ...
    @overload
    def apply(self, obj: Resource, *, subresource: str, **options: Unpack[ApplyOptions]) -> Any: ...
    def apply(
        self,
        obj: AnyObject,
        *,
        owned: bool = True,
        adopt: bool = False,
        force: bool = True,
        field_manager: str | None = None,
        subresource: str | None = None,
        recreate: Recreate = False,
    ) -> Any:
        """Server-side apply. Raises `Conflict` rather than take over an object, unless `adopt`."""
        steps = applying.apply(
            self._session, obj, owned, adopt, force, field_manager, subresource, recreate
        )
        return self._drive_write(steps)

    @overload
    def create(self, obj: R, *, owned: bool = True) -> R: ...
    @overload
    def create(self, obj: Untyped, *, owned: bool = True) -> Object: ...
    def create(self, obj: AnyObject, *, owned: bool = True) -> Any:
        """Create the object, which may have `generateName` in place of a name."""
        return self._drive(writing.create(self._session, obj, owned))

    @overload
    def ensure(self, obj: R, *, owned: bool = True) -> R: ...
    @overload
    def ensure(self, obj: Untyped, *, owned: bool = True) -> Object: ...
    def ensure(self, obj: AnyObject, *, owned: bool = True) -> Any:
        """Create the child if it is missing, never change it, and return what is stored."""
        return self._drive(ensuring.ensure(self._session, obj, owned))

    @overload
    def patch(
        self, obj: R, changes: Patch, *, subresource: SameKind = None, if_unchanged: bool = False
    ) -> R: ...
    @overload
    def patch(
        self,
        obj: Untyped,
        changes: Patch,
        *,
        subresource: str | None = None,
        if_unchanged: bool = False,
    ) -> Object: ...
    @overload
    def patch(
        self, obj: Resource, changes: Patch, *, subresource: str, if_unchanged: bool = False
    ) -> Any: ...
    def patch(
        self,
        obj: AnyObject,
        changes: Patch,
        *,
        subresource: str | None = None,
        if_unchanged: bool = False,
    ) -> Any:
        """A dict is a merge patch, a list a JSON patch. Never touches a successor of `obj`."""
        return self._drive_write(
            patching.patch(self._session, obj, changes, subresource, if_unchanged)
        )

    def delete(self, obj: AnyObject, *, propagation: deleting.Propagation = "Background") -> None:
        """Delete this very object, never a successor. Already gone is success."""
        self._drive(deleting.delete(self._session, obj, propagation))

    def prune(
        self, *kinds: Kind, keep: Iterable[AnyObject | None] = (), labels: Selector = ""
    ) -> builtins.list[Any]:
        """Delete this controller's children that the run has neither written nor fetched."""
        steps = pruning.prune(self._session, kinds, keep, labels)
        deleted: builtins.list[Any] = self._drive_prune(steps)
        return deleted

    def flush_status(self) -> None:
        """Write the gathered status and conditions now."""
        self._drive_write(flush(self._session))

    def serves(self, kind: Kind) -> bool:
        """Whether the server offers this kind now. A change of the answer wakes this key."""
        return bool(self._drive(self._session.serves(kind)))

    def enqueue(self, controller: str, key: str) -> bool:
        """Wake a key of any controller. In a task, False if it is another replica's."""
        return bool(self._drive(waking.enqueue(self._session, controller, key)))

    def set_namespaces(self, names: Iterable[str] | None) -> None:
        """Watch exactly these namespaces from now on. None is all of them."""
        self._drive(waking.set_namespaces(self._session, names))

    @property
    def home(self) -> Member:
        """The operator's own cluster."""
        return self._member(Member, members.HOME)

    def clusters(self, clusters: Clusters, labels: Selector = "") -> builtins.list[Member]:
        """The members by name, with the reachable ones first. A change of them wakes this key."""
        states = self._drive(members.select(self._session, set_of(clusters), labels))
        return [self._member(Member, state) for state in states]


class Member(Context):
    """A context that reads and writes in one cluster. The status is still that of the key."""

    name: str
    labels: dict[str, str]
    reachable: bool
