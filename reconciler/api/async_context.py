"""`AsyncContext`: the names of `Context`, with reads and writes awaited."""

from __future__ import annotations

import builtins
from collections.abc import Awaitable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from reconciler.api.awaiting import counting_calls
from reconciler.api.context import ApplyOptions, BaseContext, Driver, ListOptions, SameKind
from reconciler.api.watch import Clusters, set_of
from reconciler.kube.patches import Patch
from reconciler.objects.values import Object
from reconciler.run.operations import (
    applying,
    deleting,
    ensuring,
    members,
    patching,
    pruning,
    reading,
    waking,
    writing,
)
from reconciler.run.operations.recreating import Recreate
from reconciler.run.operations.status_write import flush
from reconciler.run.session import Session
from reconciler.typed.conversion import AnyObject, Kind, Selector, Untyped
from reconciler.typed.models import Model
from reconciler.typed.structs import Resource

if TYPE_CHECKING:
    import asyncio

R = TypeVar("R", bound=Resource)
K = TypeVar("K", bound=Resource | Model)


class _AlreadyDone:
    """Returned by the calls that never wait, so that awaiting them is optional."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


@counting_calls
class AsyncContext(BaseContext[Awaitable[None]]):
    """What an `async def` handler gets. See `Context` for the meaning of each call."""

    _noted = _AlreadyDone()

    def __init__(self, session: Session, drive: Driver, stopping: asyncio.Event) -> None:
        super().__init__(session, drive)
        self._stopping = stopping
        session.is_stopping = stopping.is_set

    @property
    def stopping(self) -> asyncio.Event:
        """Set at shutdown, and just before a run that has used up its timeout is cancelled."""
        return self._stopping

    @overload
    async def get(
        self, kind: type[K], name: str, namespace: str | None = None, *, live: bool = False
    ) -> K | None: ...
    @overload
    async def get(
        self, kind: str, name: str, namespace: str | None = None, *, live: bool = False
    ) -> Object | None: ...
    async def get(
        self, kind: Any, name: str, namespace: str | None = None, *, live: bool = False
    ) -> Any:
        return await self._drive(reading.get(self._session, kind, name, namespace, live))

    @overload
    async def list(
        self, kind: type[K], namespace: str | None = None, **options: Unpack[ListOptions]
    ) -> builtins.list[K]: ...
    @overload
    async def list(
        self, kind: str, namespace: str | None = None, **options: Unpack[ListOptions]
    ) -> builtins.list[Object]: ...
    async def list(
        self,
        kind: Any,
        namespace: str | None = None,
        *,
        labels: Selector = "",
        where: Mapping[str, Any] | None = None,
        live: bool = False,
        track: bool = False,
    ) -> Any:
        steps = reading.list_(self._session, kind, namespace, labels, where, live, track)
        return await self._drive(steps)

    @overload
    async def children(self, kind: type[K]) -> builtins.list[K]: ...
    @overload
    async def children(self, kind: str) -> builtins.list[Object]: ...
    async def children(self, kind: Any) -> Any:
        return await self._drive(reading.children(self._session, kind))

    @overload
    async def apply(
        self, obj: R, *, subresource: SameKind = None, **options: Unpack[ApplyOptions]
    ) -> R: ...
    @overload
    async def apply(
        self, obj: Untyped, *, subresource: str | None = None, **options: Unpack[ApplyOptions]
    ) -> Object: ...
    @overload
    async def apply(
        self, obj: Resource, *, subresource: str, **options: Unpack[ApplyOptions]
    ) -> Any: ...
    async def apply(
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
        steps = applying.apply(
            self._session, obj, owned, adopt, force, field_manager, subresource, recreate
        )
        return await self._drive_write(steps)

    @overload
    async def create(self, obj: R, *, owned: bool = True) -> R: ...
    @overload
    async def create(self, obj: Untyped, *, owned: bool = True) -> Object: ...
    async def create(self, obj: AnyObject, *, owned: bool = True) -> Any:
        return await self._drive(writing.create(self._session, obj, owned))

    @overload
    async def ensure(self, obj: R, *, owned: bool = True) -> R: ...
    @overload
    async def ensure(self, obj: Untyped, *, owned: bool = True) -> Object: ...
    async def ensure(self, obj: AnyObject, *, owned: bool = True) -> Any:
        return await self._drive(ensuring.ensure(self._session, obj, owned))

    @overload
    async def patch(
        self, obj: R, changes: Patch, *, subresource: SameKind = None, if_unchanged: bool = False
    ) -> R: ...
    @overload
    async def patch(
        self,
        obj: Untyped,
        changes: Patch,
        *,
        subresource: str | None = None,
        if_unchanged: bool = False,
    ) -> Object: ...
    @overload
    async def patch(
        self, obj: Resource, changes: Patch, *, subresource: str, if_unchanged: bool = False
    ) -> Any: ...
    async def patch(
        self,
        obj: AnyObject,
        changes: Patch,
        *,
        subresource: str | None = None,
        if_unchanged: bool = False,
    ) -> Any:
        steps = patching.patch(self._session, obj, changes, subresource, if_unchanged)
        return await self._drive_write(steps)

    async def delete(
        self, obj: AnyObject, *, propagation: deleting.Propagation = "Background"
    ) -> None:
        await self._drive(deleting.delete(self._session, obj, propagation))

    async def prune(
        self, *kinds: Kind, keep: Iterable[AnyObject | None] = (), labels: Selector = ""
    ) -> builtins.list[Any]:
        steps = pruning.prune(self._session, kinds, keep, labels)
        deleted: builtins.list[Any] = await self._drive_prune(steps)
        return deleted

    async def flush_status(self) -> None:
        await self._drive_write(flush(self._session))

    async def serves(self, kind: Kind) -> bool:
        return bool(await self._drive(self._session.serves(kind)))

    async def enqueue(self, controller: str, key: str) -> bool:
        return bool(await self._drive(waking.enqueue(self._session, controller, key)))

    async def set_namespaces(self, names: Iterable[str] | None) -> None:
        await self._drive(waking.set_namespaces(self._session, names))

    @property
    def home(self) -> AsyncMember:
        return self._member(AsyncMember, members.HOME)

    async def clusters(
        self, clusters: Clusters, labels: Selector = ""
    ) -> builtins.list[AsyncMember]:
        states = await self._drive(members.select(self._session, set_of(clusters), labels))
        return [self._member(AsyncMember, state) for state in states]


class AsyncMember(AsyncContext):
    """`Member` for an `async def` handler."""

    name: str
    labels: dict[str, str]
    reachable: bool
