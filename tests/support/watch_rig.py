"""The dispatcher's watches without its workers, for tests that look at the cache itself."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import uvloop

from reconciler.core.engine import Engine
from reconciler.core.instructions import Merged, StartWatch, StopWatch
from reconciler.declared import ControllerSpec, WatchSpec
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.cluster import Cluster
from reconciler.dispatcher.tasks import Tasks
from reconciler.dispatcher.turns import Turns
from reconciler.kube.access import Access
from reconciler.kube.async_client import AsyncClient
from reconciler.routes import ToItself
from reconciler.testing import eventually


@contextlib.contextmanager
def watching(proxy, token, namespace, *kinds):
    """Watch these kinds through the proxy, on a loop in another thread."""
    access = Access(
        server=proxy.server, ca_file=str(proxy.ca_file), authorization=f"Bearer {token}"
    )
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    rig = WatchRig(loop, access)
    try:
        rig.submit(rig.start(namespace, kinds)).result(60)
        yield rig
    finally:
        rig.submit(rig.stop()).result(60)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
    if rig.crashes:
        raise rig.crashes[0]


class WatchRig:
    def __init__(self, loop, access):
        self.changes = []  # The type and name of each change that a store announced.
        self.crashes = []
        self._loop = loop
        self._engine = Engine(workers=1)
        self._parts, _ = self._engine.insides()
        self._client = AsyncClient(access)
        self._tasks = Tasks(self.crashes.append)

    def submit(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def informer(self, plural):
        informers = list(self.watches.informers.values())
        (found,) = [one for one in informers if one.scope.resource.plural == plural]
        return found

    def store(self, plural):
        return self._parts.demand.started[self.informer(plural).watch]

    def cached(self, plural):
        """The version of each object, by name."""
        entries = dict(self.store(plural).entries)
        return {key.rpartition("/")[2]: entry.version for key, entry in entries.items()}

    def wait_until_healthy(self, plural):
        informer = self.informer(plural)
        eventually(lambda: informer.state == "watching" and informer.health.problem is None)

    def changed(self, store, change):
        self.changes.append((change.type, change.entry.key.rpartition("/")[2]))

    def listed(self, store):
        pass

    async def start(self, namespace, kinds):
        login = SimpleNamespace(new_client=lambda: self._client)
        self._cluster = Cluster(
            login, self._engine, self._tasks, Turns(), self._step, lambda: None, "test"
        )
        self.watches = self._cluster.watches
        await self._cluster.discover()
        self._engine.set_namespaces([namespace])
        primaries = [WatchSpec(kind=kind, route=ToItself()) for kind in kinds]
        self._engine.declare(
            [ControllerSpec(name=one.kind, mode="reconcile", primary=one) for one in primaries],
            namespace,
            clock.now(),
        )
        self._cluster.bind_kinds()
        for scope in list(self._parts.cache.stores):
            self._parts.demand.subscribe(scope, self)
        self._step()

    async def stop(self):
        await self._tasks.cancel_all()
        await self._client.close()

    def _step(self):
        for instruction in self._engine.step(clock.now(), start_runs=False):
            if isinstance(instruction, StartWatch | StopWatch | Merged):
                self.watches.carry_out(instruction)
        if self._engine.next_step_at() <= clock.now():
            asyncio.get_running_loop().call_soon(self._step)
