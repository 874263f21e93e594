"""Everything that the dispatcher reads from the cluster: kinds, and an informer for each store."""

import asyncio
import contextlib
from collections.abc import Callable

from reconciler.core.cache.store import Store
from reconciler.core.engine import Engine
from reconciler.core.wiring import NAMESPACES
from reconciler.dispatcher.cluster.informer import HURRIED_SECONDS, Informer, Surroundings
from reconciler.dispatcher.cluster.kinds import Kinds
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import ThrottledWarnings
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError, SetupError
from reconciler.kube.async_client import AsyncClient
from reconciler.objects.catalog import UnknownKind
from reconciler.objects.entry import version_number
from reconciler.wire import ControllerSpec


class Watches:
    def __init__(
        self,
        engine: Engine,
        client: AsyncClient,
        tasks: Tasks,
        step: Callable[[], None],
        kinds_changed: Callable[[], None],
    ) -> None:
        self.kinds = Kinds(client, self._rebind)
        self.informers: dict[Store, Informer] = {}
        self.is_first_start = True  # Later, a mistake must not stop what already runs.
        self._engine = engine
        self._tasks = tasks
        self._step = step
        self._kinds_changed = kinds_changed
        self._running: dict[Store, asyncio.Task[None]] = {}
        self._revision = 0
        self._late_kinds: set[str] = set()  # Resources that the cluster lacked at first.
        self._watched_from_the_start: set[Informer] = set()
        self._catching_up = asyncio.Lock()
        self._warnings = ThrottledWarnings()
        self._around = Surroundings(
            engine, client, self._warnings, step, self._refused, self.kinds.doubt
        )

    async def start(self) -> None:
        await self.kinds.load()
        self._tasks.start(self.kinds.keep_current(self._report_missing_kinds))

    def check(self, spec: ControllerSpec) -> None:
        """Refuse what only the cluster's kinds show to be wrong. A missing kind may yet come."""
        primary = self.kinds.resolve_if_known(spec.primary.kind) if spec.primary else None
        for watch in spec.watches:
            related = self.kinds.resolve_if_known(watch.kind)
            if not (primary and related and primary.namespaced):
                continue
            if watch.route in ("owner", "label") and not related.namespaced:
                raise SetupError(
                    f"Controller {spec.name}: {related.name} are cluster-scoped, so they cannot "
                    f"say which namespace's {primary.kind} they belong to. "
                    "Watch them with a to= function."
                )
            if watch.route == "fixed" and "/" not in watch.argument:
                raise SetupError(
                    f"Controller {spec.name}: to={watch.argument!r} is not the key of a "
                    f"{primary.kind}. Write it as namespace/name."
                )

    def bind_kinds(self) -> None:
        wiring = self._engine.wiring
        spellings = {source.spec.kind for source in wiring.sources()}
        for unused in wiring.missing_kinds.keys() - spellings:
            del wiring.missing_kinds[unused]
        for spelling in sorted(spellings):
            try:
                resource = self.kinds.resolve(spelling)
                if spelling in wiring.missing_kinds:
                    self._late_kinds.add(resource.name)
                wiring.bind(spelling, resource)
            except SetupError as error:
                if spelling not in wiring.kinds:
                    is_new = isinstance(error, UnknownKind) and spelling not in wiring.missing_kinds
                    wiring.missing_kinds[spelling] = str(error)
                    if is_new:
                        self.kinds.doubt()
        self._report_missing_kinds()

    def follow_cache(self) -> None:
        """Give every new store an informer, and stop those of the stores that were closed."""
        cache = self._engine.cache
        if self._revision == cache.revision:
            return
        self._revision = cache.revision
        for store in [store for store in self._running if not cache.is_open(store)]:
            log.debug("No longer watching %s.", store.scope)
            self._running.pop(store).cancel()
            self._watched_from_the_start.discard(self.informers.pop(store))
        for store in cache.stores.values():
            if store not in self._running:
                log.debug("Watching %s.", store.scope)
                informer = self.informers[store] = Informer(store, self._around)
                if self._is_starting() and store.scope.resource.name not in self._late_kinds:
                    self._watched_from_the_start.add(informer)
                self._running[store] = self._tasks.start(informer.run())

    async def catch_up(self) -> None:
        """Return once nothing in the cache is older than the cluster was at this call."""
        async with self._catching_up:
            await asyncio.gather(*map(self._catch_up, list(self.informers.values())))

    async def _catch_up(self, informer: Informer) -> None:
        store = informer.store
        if store.synced and informer.state != "listing" and informer.can_resume:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(HURRIED_SECONDS + 1):
                    if await self._catch_up_by_watching(informer):
                        return
        await self._until(store, lambda: not store.settling)
        lists, failures = informer.lists, informer.failures
        self._restart(informer, relist=True)
        if store.synced:
            await self._until(
                store, lambda: (informer.lists, informer.failures) != (lists, failures)
            )
            await self._until(store, lambda: not store.settling)
            if informer.lists == lists:
                informer.forget()  # Better unknown than old: one bad watch must not hold up all.

    async def _catch_up_by_watching(self, informer: Informer) -> bool:
        if informer.state == "waiting":  # Out a backoff, whose cause may have passed.
            self._restart(informer, hurry=True)
            await self._until(informer.store, lambda: informer.state == "watching")
        store, page = informer.store, await informer.snapshot()
        version = version_number(page.resource_version)
        if 0 <= version <= store.position:
            return True
        if informer.state == "watching" and informer.skip_to(page):
            self._restart(informer)  # The old watch may yet bring objects that have come and gone.
            self._step()
            return True
        if version < 0:
            return False
        if informer.state == "watching":
            self._restart(informer, hurry=True)
        await self._until(store, lambda: store.position >= version)
        return True

    async def _until(self, store: Store, condition: Callable[[], bool]) -> None:
        while store in self._running and not condition():
            await asyncio.sleep(0.02)

    def _restart(self, informer: Informer, *, relist: bool = False, hurry: bool = False) -> None:
        if task := self._running.get(informer.store):
            task.cancel()
            again = informer.run(relist=relist, hurry=hurry)
            self._running[informer.store] = self._tasks.start(again)

    def _rebind(self) -> None:
        self.bind_kinds()
        self._kinds_changed()
        self._step()

    def _report_missing_kinds(self) -> bool:
        missing = self._engine.wiring.missing_kinds
        for spelling, reason in missing.items():
            self._warnings.warn(f"kind {spelling}", f"{reason} Waiting for it.")
        return bool(missing)

    def _is_starting(self) -> bool:
        controllers = self._engine.wiring.controllers.values()
        return self.is_first_start and not any(one.stats.outcomes for one in controllers)

    def _refused(self, informer: Informer, error: ApiError) -> None:
        """A wrong selector ends a start. Later it must not stop the controllers that work."""
        scope = informer.store.scope
        is_first_answer = informer in self._watched_from_the_start and not informer.lists
        if error.status == 400 and scope.filtered and is_first_answer and informer.failures == 1:
            option = (
                "--namespace-selector" if scope.resource == NAMESPACES else "labels= or fields="
            )
            raise SetupError(f"The server refuses to list {scope}: {error.message}. Mend {option}.")
