"""Which resource each spelling means, kept current as CRDs come and go."""

import asyncio
import contextlib
from collections.abc import Callable

from msgspec.structs import replace

from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import Backoff, ThrottledWarnings
from reconciler.errors import ApiError, SetupError
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.discovery import discover
from reconciler.objects.catalog import Catalog, UnknownKind
from reconciler.objects.resource import ResourceType

MIN_INTERVAL = 1
MAX_INTERVAL = 300


class _CatalogWithBlocks(Catalog):
    def __init__(self, catalog: Catalog, blocked: dict[str, str]) -> None:
        super().__init__(catalog.entries, catalog.unavailable)
        self._blocked = blocked

    def resolve(self, spelling: str) -> ResourceType:
        resource = super().resolve(spelling)
        if reason := self._blocked.get(resource.name):
            raise SetupError(reason)
        return resource


class ServedKinds:
    """One cluster's discovery, which is repeated more often while a kind is missing."""

    def __init__(self, client: AsyncClient, changed: Callable[[], None], cluster: str = "") -> None:
        self._cluster = cluster
        self.catalog = Catalog([])
        self.problem: str | None = None
        self.blocked: dict[str, str] = {}  # Why each must not be read or written yet, by name.
        self._client = client
        self._changed = changed
        self._asked_at = clock.now() - MIN_INTERVAL
        self._lock = asyncio.Lock()
        self._wanted = asyncio.Event()
        self._warnings = ThrottledWarnings()

    @property
    def usable(self) -> Catalog:
        return _CatalogWithBlocks(self.catalog, self.blocked) if self.blocked else self.catalog

    def resolve_if_known(self, spelling: str) -> ResourceType | None:
        try:
            return self.catalog.resolve(spelling)
        except UnknownKind:
            return None

    async def resolve_afresh(self, spelling: str) -> ResourceType:
        """For a kind that may have been installed a moment ago."""
        if self.catalog.has_name(spelling):
            with contextlib.suppress(SetupError):
                return self.catalog.resolve(spelling)
        if not await self.refresh():
            message = f"The kind {spelling!r} cannot be looked up. {self.problem}"
            raise ApiError(0, "NoAnswer", message)
        return self.catalog.resolve(spelling)

    def refresh_soon(self) -> None:
        """A kind is missing, or a watch behaved as if its CRD had changed."""
        self._wanted.set()

    async def load(self) -> None:
        backoff = Backoff(longest=10)
        while not await self.refresh():
            await asyncio.sleep(backoff.next_delay())

    async def keep_current(self, any_missing: Callable[[], bool]) -> None:
        backoff = Backoff(longest=10)
        while True:
            searching = any_missing() or self.problem
            if not searching:
                backoff.reset()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(backoff.next_delay() if searching else MAX_INTERVAL):
                    await self._wanted.wait()
            self._wanted.clear()
            await self.refresh()

    def _stamped(self, catalog: Catalog) -> Catalog:
        if not self._cluster:
            return catalog
        entries = (
            replace(it, type=replace(it.type, cluster=self._cluster)) for it in catalog.entries
        )
        return Catalog(entries, catalog.unavailable)

    async def refresh(self) -> bool:
        wanted_at = clock.now()
        async with self._lock:
            if self._asked_at >= wanted_at:  # Another caller's question was late enough for us.
                return self.problem is None
            await asyncio.sleep(self._asked_at + MIN_INTERVAL - clock.now())
            self._asked_at = clock.now()
            try:
                catalog = self._stamped(await discover(self._client)).completed_from(self.catalog)
            except ApiError as error:
                self.problem = str(error)
                if not self._cluster:  # A member's health is told by itself.
                    self._warnings.warn(self.problem, f"{self.problem.rstrip('.')}. Retrying.")
                return False
            if self.problem and not self._cluster:
                self._warnings.forget(self.problem)
                log.info("The API server answers again.")
            earlier, self.catalog, self.problem = self.catalog, catalog, None
            if set(earlier.entries) != set(catalog.entries):
                self._changed()
            return True
