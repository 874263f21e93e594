"""Keeps one store equal to the cluster: list, watch, and recover from whatever goes wrong."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, Literal, cast

from reconciler.core.engine import Engine, Health
from reconciler.core.instructions import StartWatch
from reconciler.core.snapshots import WatchSnapshot
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.staggering import Staggering
from reconciler.dispatcher.clusters.watch_length import WatchLength
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import Backoff, ThrottledWarnings
from reconciler.errors import ApiError, SetupError, Unreadable
from reconciler.kube.async_client import AsyncClient, Overdue
from reconciler.kube.http import NoAnswer, Request
from reconciler.kube.listwatch import PAGE_SIZE, Collection, Lines, PageSize, stream_error
from reconciler.objects.entry import Entry, Page, Parser, version_number
from reconciler.objects.resource import NAMESPACES, is_built_in
from reconciler.wire import EventType

HURRIED_SECONDS = 3  # A bookmark comes about 2 s before a watch's end.
HEALTHY_AFTER = 5  # Seconds for which a watch must last to end the backoff.
LINES_PER_STEP = 200  # Of the engine.
LINES_AT_ONCE = 2
KEPT_PER_STEP = 50
SLOW_LIST_SECONDS = 10
MAX_RETRY_AFTER = 300  # One odd header must not leave a watch deaf for a day.
POLL_SECONDS = 10  # Between the lists of a kind that cannot be watched.
# Longer than etcd's default of 10 minutes between the notices that become bookmarks.
SUSPICIOUS_SILENCE = 900

_REFUSALS = (400, 401, 403, 404, 405)


class Informer:
    """`_version` is the version of the last thing that the engine was given, or None."""

    def __init__(
        self,
        order: StartWatch,
        engine: Engine,
        client: AsyncClient,
        staggering: Staggering,
        warnings: ThrottledWarnings,
        step: Callable[[], None],
        kinds_may_have_changed: Callable[[], None],
        operator: str = "",
    ) -> None:
        self.watch, self.scope, self._is_startup = order
        self.state: Literal["listing", "watching", "waiting"] = "listing"
        self.health = Health()
        self.lists = 0
        self.failures = 0
        self.heard_at = clock.now()
        self._engine = engine
        self._client = client
        self._staggering = staggering
        self._warnings = warnings
        self._step = step  # Lets the engine act on what it was given.
        self._kinds_may_have_changed = kinds_may_have_changed
        scope = self.scope
        path = scope.resource.path(scope.namespace)
        self._collection = Collection(path, scope.labels, scope.fields, scope.metadata_only)
        self._parser = Parser(scope.resource, "" if scope.metadata_only else operator)
        self._version: str | None = None  # Where to resume. None asks for a list.
        self._page_objects = PAGE_SIZE  # As many as fitted in a page of the last list.
        self._may_have_rewound = False
        self._confirmed_at = self.heard_at  # When the server last showed that it has our version.
        self._poll_at: float | None = None  # Set while the server refuses the watch.
        self._length = WatchLength()
        self._backoff = Backoff()
        self._stalled = False
        self._warned_of: set[str] = set()
        self._listed_version = ""  # Of the list that the engine is merging.
        self._merged = asyncio.Event()

    async def run(self, *, relist: bool = False, hurry: bool = False) -> None:
        """`hurry` makes the first watch so short that the server sends a bookmark at once."""
        self._version = None if relist else self._version
        self._step()  # A run that was cancelled among its lines has not told of the last of them.
        while True:
            # After a stall, only a short watch soon shows whether the next one stalls too.
            seconds = self._length.next(clock.now())
            seconds = min(seconds, HURRIED_SECONDS) if hurry or self._stalled else seconds
            hurry = False
            try:
                if self.scope.resource.can_watch:
                    await self._list_if_needed()
                    await self._watch(seconds)
                else:
                    await self._poll()
            except ApiError as error:
                await self._recover(error)

    @property
    def can_resume(self) -> bool:
        return self._version is not None and self.scope.resource.can_watch

    @property
    def cached(self) -> WatchSnapshot:
        return self._engine.watch(self.watch)

    def skip_to(self, page: Page) -> bool:
        """If the cache equals this page, make that the place to resume at. Then restart."""
        version = version_number(page.resource_version)
        if page.next or not self._engine.skip_to(self.watch, page.entries, version, clock.now()):
            return False
        self._resume_at(page.resource_version)
        return True

    def merged(self) -> None:
        self._resume_at(self._listed_version)
        self.lists += 1
        self._merged.set()

    def _resume_at(self, version: str) -> None:
        self._version, self._may_have_rewound = version, False
        self.heard_at = self._confirmed_at = clock.now()

    def _set_health(self, **changes: Any) -> None:
        self.health = self.health._replace(**changes)
        self._engine.set_health(self.watch, self.health)

    async def _list_if_needed(self) -> None:
        if self._may_have_rewound and self._version is not None:
            await self._check_for_rewind()
        if self._poll_at is not None and clock.now() >= self._poll_at:
            self._poll_at = clock.now() + POLL_SECONDS
            await self._list()  # RBAC may allow this alone, and then nothing else wakes a key.
        elif self._version is None:
            await self._list()

    async def _poll(self) -> None:
        await self._list()
        if self.lists == 1:
            message = "%s cannot be watched, so they are listed every %d s, and reads are live."
            log.info(message, self.scope, POLL_SECONDS)
        self.state = "waiting"
        self._backoff.reset()
        self._recovered()
        await asyncio.sleep(POLL_SECONDS)

    async def _list(self) -> None:
        self.state = "listing"
        self._set_health(cut_off=self._version is None or self.health.cut_off)
        patience = min(SLOW_LIST_SECONDS, self._engine.sync_timeout or SLOW_LIST_SECONDS)
        reminder = asyncio.get_running_loop().call_later(patience, self._report_slow_list, patience)
        try:
            entries, self._listed_version = await self._fetch_pages()
        finally:
            reminder.cancel()
        # The list makes it current, unless the watch that must keep it so is known not to work.
        self._set_health(refused=False, cut_off=self._stalled or self._poll_at is not None)
        self._merged.clear()
        self._engine.listed(self.watch, entries, version_number(self._listed_version), clock.now())
        self._step()
        await self._merged.wait()

    def _report_slow_list(self, seconds: float) -> None:
        scope = self.scope
        message = f"Still listing {scope} after {seconds:g} s."
        self._warnings.warn(f"slow {scope.resource.name}", message)

    async def _fetch_pages(self) -> tuple[dict[str, Entry], str]:
        """All objects, and their version."""
        size = PageSize(PAGE_SIZE)
        size.objects = self._page_objects
        entries: dict[str, Entry] = {}
        token = ""
        while True:
            request = self._collection.page(size, token)
            # A first page fails at once, so that the fault shows. Later ones are worth saving.
            with await self._staggering.lists.enter():
                response = await self._client.send(request, retry=bool(token))
            size.learn_from(response)
            if response.too_large:
                continue
            if response.status == 410 and token:
                entries, token = {}, ""
                size.hurry()
                await asyncio.sleep(self._backoff.next_delay())
                continue
            response.raise_for_status(request)
            page = await self._staggering.finish(self._parser.page_in_steps(response.body))
            entries |= await self._staggering.finish(self._keep(page.entries, len(entries)))
            if not (token := page.next):
                self._page_objects = min(size.objects, PAGE_SIZE)
                return entries, page.resource_version

    def _keep(self, page: list[Entry], earlier: int) -> Generator[None, None, dict[str, Entry]]:
        kept: dict[str, Entry] = {}
        for start in range(0, len(page), KEPT_PER_STEP):
            kept |= self._engine.kept_of(self.watch, page[start : start + KEPT_PER_STEP])
            yield
        yield from self._engine.compress(self.watch, list(kept.values()), earlier + len(kept))
        return kept

    async def _watch(self, seconds: int) -> None:
        assert self._version is not None
        request, resumed_at = self._collection.watch(self._version, seconds), self._version
        place = await self._staggering.watches.enter()
        async with self._client.stream(request) as chunks:
            place.free()
            started = clock.now()
            try:
                await self._follow(request, chunks)
            except Overdue:
                self._stalled = True
                raise NoAnswer(f"The watch stalled: it was not ended after {seconds} s") from None
            except NoAnswer:
                if not self._was_cut_for_idling(started, seconds, cleanly=False):
                    raise
                self._may_have_rewound = True
                return
            finally:
                if clock.now() - started > HEALTHY_AFTER:
                    self._backoff.reset()
                if self._version != resumed_at:
                    self._confirmed_at = self.heard_at
        now = clock.now()
        lasted = now - started
        is_early = lasted < seconds - 1
        # A restored etcd ends a watch early. After that, one from its future stays silent.
        is_suspect = is_early or now - self._confirmed_at > SUSPICIOUS_SILENCE
        self._may_have_rewound = is_suspect and lasted > HEALTHY_AFTER
        if lasted >= 1:
            self._backoff.reset()
            self._recovered()
        elif self._version == resumed_at and self._backoff.failures > 1:
            raise ApiError(0, "Ended", "The server ends every watch at once, with no event")
        if is_early:
            self._was_cut_for_idling(started, seconds, cleanly=True)
            self._kinds_may_have_changed()
            if not is_built_in(self.scope.resource.group):
                self._engine.schema_may_have_changed(self.watch)
            await asyncio.sleep(self._backoff.next_delay())

    async def _follow(self, request: Request, chunks: AsyncIterator[bytes]) -> None:
        self.state = "watching"
        # Errors arrive inside a 200 as well, so only a watch that lasts is proof of health.
        recovery = asyncio.get_running_loop().call_later(1, self._recovered)
        if self._stalled:
            recovery.cancel()  # A stalled watch lasts too.
        try:
            lines = Lines()
            async for chunk in chunks:
                self.heard_at = clock.now()
                whole = lines.feed(chunk)
                if len(whole) > LINES_AT_ONCE:
                    await self._staggering.finish(self._apply_all(request, whole))
                elif whole:  # The usual case, which costs about as much as reading it did.
                    for line in whole:
                        self._apply(request, line, self.heard_at)
                    self._applied()
        finally:
            recovery.cancel()

    def _was_cut_for_idling(self, started: float, seconds: int, *, cleanly: bool) -> bool:
        now = clock.now()
        silence = now - max(started, self.heard_at)
        return self._length.learn_from_cut(silence=silence, asked=seconds, now=now, cleanly=cleanly)

    def _apply_all(self, request: Request, lines: list[bytes]) -> Generator[None, None, None]:
        for number, line in enumerate(lines):
            if number and number % LINES_PER_STEP == 0:
                self._step()
            self._apply(request, line, clock.now())
            yield
        self._applied()

    def _apply(self, request: Request, line: bytes, now: float) -> None:
        if not line or line.isspace():
            return
        event = self._parser.event(line)
        if event.type == "ERROR":
            raise stream_error(request, event.status)
        if not event.resource_version:
            raise Unreadable("an event has no resourceVersion")
        if event.entry is None:
            self._engine.bookmark(self.watch, version_number(event.resource_version))
        else:
            self._engine.event(self.watch, cast(EventType, event.type), event.entry, now)
        self._version = event.resource_version

    def _applied(self) -> None:
        if self.health.problem:
            self._recovered()
        self._step()

    async def _check_for_rewind(self) -> None:
        try:
            with await self._staggering.lists.enter():
                page = await self.probe(1)
        except ApiError as error:
            if error.status in (401, 429):  # A list would fare no better.
                raise
            # Refused, or the server is away. One that returns from a backup may have passed our
            # version by the time we ask again, so only a list can tell.
            self._version = None
            return
        if 0 <= version_number(page.resource_version) < self.cached.position:
            log.warning("The cluster went back in time, so %s are listed again.", self.scope)
            self._version = None
        self._may_have_rewound, self._confirmed_at = False, clock.now()

    async def probe(self, objects: int = PAGE_SIZE) -> Page:
        """The cluster's version now, and the metadata of a page of its objects."""
        size = PageSize(objects)
        while True:
            request = self._collection.probe(size)
            response = await self._client.send(request, retry=False)
            if not response.too_large:
                response.raise_for_status(request)
                return await self._staggering.finish(self._parser.page_in_steps(response.body))
            size.learn_from(response)

    async def _recover(self, error: ApiError) -> None:
        self.state = "waiting"
        self.failures += 1
        expired = error.status == 410 or "Too large resource version" in error.message
        # What could not be read may have been a change.
        if expired or error.status == 404 or isinstance(error, Unreadable):
            self._version = None
            self._set_health(cut_off=True)
        if error.status == 429:
            self._engine.throttled(self.watch, clock.now())
        if error.status in (403, 405) and self._version is not None and self._poll_at is None:
            self._poll_at = clock.now() + POLL_SECONDS
        if not expired:
            self._length.forget()
        self._may_have_rewound |= isinstance(error, NoAnswer) or error.status >= 500
        if error.status in _REFUSALS:
            self._end_startup_if_mistaken(error)  # First: if it is fatal, no controller may start.
            self._set_health(refused=True)
        if error.status == 404:
            self._kinds_may_have_changed()
            missing = "The server does not serve this kind. Waiting for it to be installed"
            self._set_health(problem=missing, is_absent=True)
        elif not expired or self._backoff.failures > 1:  # One expiry is routine.
            self._set_health(problem=str(error).rstrip("."))
        if problem := self.health.problem:
            self._set_health(cut_off=True)
            cause = f"{self.scope.resource.name}: {problem}"
            if self._warnings.warn(cause, f"Cannot watch {self.scope}: {problem}. Retrying."):
                self._warned_of.add(cause)
        self._step()
        asked = min(error.retry_after or 0, MAX_RETRY_AFTER)
        await asyncio.sleep(max(self._backoff.next_delay(), asked))

    def _end_startup_if_mistaken(self, error: ApiError) -> None:
        """A wrong selector ends a start. Later it must not stop the controllers that work."""
        scope, is_first_answer = self.scope, not self.lists and self.failures == 1
        if error.status == 400 and scope.filtered and self._is_startup and is_first_answer:
            is_namespaces = scope.resource == NAMESPACES
            option = "--namespace-selector" if is_namespaces else "labels= or fields="
            raise SetupError(f"The server refuses to list {scope}: {error.message}. Mend {option}.")

    def _recovered(self) -> None:
        if self._warned_of:
            log.info("Watching %s again.", self.scope)
        while self._warned_of:
            self._warnings.forget(self._warned_of.pop())
        self._set_health(problem=None, refused=False, cut_off=False, is_absent=False)
        self._stalled, self._poll_at = False, None
        self._step()  # Runs may have waited for this.
