"""The kinds and the watches of one member cluster, for as long as it is that very cluster."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec

from reconciler.core.instructions import StartWatch, StopWatch
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.kinds import ServedKinds
from reconciler.dispatcher.clusters.lister import WatchTools
from reconciler.dispatcher.clusters.watches import Watches
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, Unreadable
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.http import Request
from reconciler.objects.resource import NAMESPACES
from reconciler.text import some

PROBE_SECONDS = 3


class _Metadata(msgspec.Struct):
    uid: str


class _Namespace(msgspec.Struct):
    metadata: _Metadata


async def identity_of(client: AsyncClient) -> str:
    """A cluster is the UID of its kube-system, whatever its address. Raises ApiError."""
    request = Request(
        "GET", NAMESPACES.path("", "kube-system"), timeout=PROBE_SECONDS, max_bytes=2**20
    )
    response = await client.send(request, retry=False)
    if response.status == 401:
        raise ApiError(0, "Unauthorized", "It does not accept the credentials in its Secret.")
    response.raise_for_status(request)
    try:
        return msgspec.json.decode(response.body, type=_Namespace).metadata.uid
    except (ValueError, RecursionError):
        raise Unreadable("it is no Namespace") from None


class ConnectedCluster:
    def __init__(
        self,
        name: str,
        uid: str,
        client: AsyncClient,
        home: WatchTools,
        tasks: Tasks,
        kinds_changed: Callable[[], None],
        watch_failed: Callable[[], None],
    ) -> None:
        self.name, self.uid, self.client = name, uid, client
        self.kinds = ServedKinds(client, self._bind, name)
        self.is_searched = False  # A handler has asked for a kind that it lacks.
        tools = replace(
            home,
            client=client,
            warnings=ThrottledWarnings(),
            kinds_may_have_changed=self.kinds.refresh_soon,
            watch_failed=watch_failed,
        )
        self.watches = Watches(tools, tasks)
        self._engine, self._tasks, self._kinds_changed = home.engine, tasks, kinds_changed
        self._lacking: list[str] = []
        self._discovery: asyncio.Task[None] | None = None

    def open(self, orders: Iterable[StartWatch]) -> None:
        """Its kinds must have been loaded. `orders` are the watches that were asked for earlier."""
        self._discovery = self._tasks.start(
            self.kinds.keep_current(lambda: self.is_searched or bool(self._lacking))
        )
        for order in orders:
            self.watches.carry_out(order)
        self._bind()

    def close(self) -> None:
        if self._discovery:
            self._discovery.cancel()
            self._discovery = None
            for watch in list(self.watches.informers):
                self.watches.carry_out(StopWatch(watch))
                self._engine.feed.clear(watch)
            self._engine.roster.drop_cluster(self.name, clock.now())
        self._tasks.start(self.client.close())

    def _bind(self) -> None:
        if self._discovery is None:
            return
        earlier, self._lacking = (
            self._lacking,
            self._engine.roster.set_kinds(self.name, self.kinds.catalog, clock.now()),
        )
        if new := sorted(set(self._lacking) - set(earlier)):
            log.info("Cluster %s does not serve %s. Waiting for it.", self.name, some(new))
            self.kinds.refresh_soon()
        self._kinds_changed()
