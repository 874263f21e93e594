"""The lists of one informer, fetched and parsed a little at a time."""

import asyncio
from collections.abc import Callable, Generator
from dataclasses import dataclass

from reconciler.core.engine import Engine
from reconciler.core.instructions import StartWatch
from reconciler.dispatcher.clusters.staggering import Staggering
from reconciler.dispatcher.retrying import Backoff, ThrottledWarnings
from reconciler.kube.async_client import AsyncClient
from reconciler.kube.listwatch import PAGE_SIZE, Collection, Pager
from reconciler.objects.entry import Entry, Page, Parser

KEPT_PER_STEP = 50
SLOW_LIST_SECONDS = 10


@dataclass(frozen=True)
class WatchTools:
    """What the informers of one cluster share."""

    engine: Engine
    client: AsyncClient
    staggering: Staggering
    warnings: ThrottledWarnings
    step: Callable[[], None]  # Lets the engine act on what it was given.
    kinds_may_have_changed: Callable[[], None]
    operator: str
    watch_failed: Callable[[], None] = lambda: None


class Lister:
    """Knows how to ask for one scope's objects, and how to parse them."""

    def __init__(self, order: StartWatch, tools: WatchTools) -> None:
        scope = order.scope
        path = scope.resource.path(scope.namespace)
        self.collection = Collection(path, scope.labels, scope.fields, scope.metadata_only)
        self.parser = Parser(scope.resource, "" if scope.metadata_only else tools.operator)
        self._order = order
        self._tools = tools
        self._page_objects = PAGE_SIZE  # As many as fitted in a page of the last list.

    async def fetch_all(self, backoff: Backoff) -> tuple[dict[str, Entry], str]:
        """The objects that the engine keeps, and their version."""
        patience = min(SLOW_LIST_SECONDS, self._tools.engine.sync_timeout or SLOW_LIST_SECONDS)
        reminder = asyncio.get_running_loop().call_later(patience, self._report_slow, patience)
        try:
            return await self._fetch_pages(backoff)
        finally:
            reminder.cancel()

    async def probe(self, objects: int = PAGE_SIZE) -> Page:
        """The cluster's version now, and the metadata of a page of its objects."""
        pager = Pager(self.collection.probe(), objects)
        while True:
            response = await self._tools.client.send(pager.request, retry=False)
            if pager.accepts(response):
                return await self._tools.staggering.finish(self.parser.page_in_steps(response.body))

    def _report_slow(self, seconds: float) -> None:
        scope = self._order.scope
        message = f"Still listing {scope} after {seconds:g} s."
        self._tools.warnings.warn(f"slow {scope.resource.name}", message)

    async def _fetch_pages(self, backoff: Backoff) -> tuple[dict[str, Entry], str]:
        staggering, pager = self._tools.staggering, Pager(self.collection.list(), PAGE_SIZE)
        pager.objects = self._page_objects
        entries: dict[str, Entry] = {}
        while True:
            # A first page fails at once, so that the fault shows. Later ones are worth saving.
            with await staggering.lists.enter():
                response = await self._tools.client.send(pager.request, retry=bool(pager.token))
            if pager.accepts(response):
                page = await staggering.finish(self.parser.page_in_steps(response.body))
                entries |= await staggering.finish(self._keep(page.entries, len(entries)))
                if not pager.turn_to(page.next):
                    self._page_objects = min(pager.objects, PAGE_SIZE)
                    return entries, page.resource_version
            elif response.status == 410:
                entries = {}
                await asyncio.sleep(backoff.next_delay())

    def _keep(self, page: list[Entry], earlier: int) -> Generator[None, None, dict[str, Entry]]:
        engine, watch = self._tools.engine, self._order.watch
        kept: dict[str, Entry] = {}
        for start in range(0, len(page), KEPT_PER_STEP):
            kept |= engine.feed.kept_of(watch, page[start : start + KEPT_PER_STEP])
            yield
        yield from engine.feed.compress(watch, list(kept.values()), earlier + len(kept))
        return kept
