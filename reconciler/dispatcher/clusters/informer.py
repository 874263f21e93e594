"""Keeps one store equal to the cluster: list, watch, and recover from whatever goes wrong."""

import asyncio
from collections.abc import AsyncIterator, Generator
from typing import Literal, cast

from reconciler.core.instructions import StartWatch
from reconciler.core.reporting.snapshots import WatchSnapshot
from reconciler.dispatcher import clock
from reconciler.dispatcher.clusters.lister import Lister, WatchTools
from reconciler.dispatcher.clusters.position import Position
from reconciler.dispatcher.clusters.watch_health import WatchHealth
from reconciler.dispatcher.clusters.watch_length import WatchLength
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.retrying import Backoff
from reconciler.errors import ApiError, SetupError, Unreadable
from reconciler.kube.async_client import Overdue
from reconciler.kube.http import NoAnswer, Request
from reconciler.kube.listwatch import Lines, stream_error
from reconciler.objects.entry import Page, version_number
from reconciler.objects.resource import NAMESPACES, is_built_in
from reconciler.wire import EventType

HURRIED_SECONDS = 3  # A bookmark comes about 2 s before a watch's end.
HEALTHY_AFTER = 5  # Seconds for which a watch must last to end the backoff.
LINES_PER_STEP = 200  # Of the engine.
LINES_AT_ONCE = 2
MAX_RETRY_AFTER = 300  # One odd header must not leave a watch deaf for a day.
POLL_SECONDS = 10  # Between the lists of a kind that cannot be watched.
# Longer than etcd's default of 10 minutes between the notices that become bookmarks.
SUSPICIOUS_SILENCE = 900

_REFUSALS = (400, 401, 403, 404, 405)


class Informer:
    """Each round makes its `Position` sound, and then watches from there until the watch ends.

    Every failure goes through `_recover`, which decides what it means for position and health.
    """

    def __init__(self, order: StartWatch, tools: WatchTools) -> None:
        self.watch, self.scope, self._is_startup = order
        self.state: Literal["listing", "watching", "waiting"] = "listing"  # What it began last.
        self.health = WatchHealth(order, tools.engine, tools.warnings)
        self.lister = Lister(order, tools)
        self.lists = 0
        self.failures = 0
        self.heard_at = clock.now()
        self._tools = tools
        self._engine, self._step = tools.engine, tools.step
        self._position = Position()
        self._length = WatchLength()
        self._backoff = Backoff()
        self._listed_version = ""  # Of the list that the engine is merging.
        self._merged = asyncio.Event()

    async def run(self, *, relist: bool = False, hurry: bool = False) -> None:
        """`hurry` makes the first watch so short that the server sends a bookmark at once."""
        if relist:
            self._position.lose()
        self._step()  # A run that was cancelled among its lines has not told of the last of them.
        while True:
            # After a stall, only a short watch soon shows whether the next one stalls too.
            seconds = self._length.next(clock.now())
            seconds = min(seconds, HURRIED_SECONDS) if hurry or self.health.is_stalled else seconds
            hurry = False
            try:
                if self.scope.resource.can_watch:
                    await self._make_position_sound()
                    await self._watch(seconds)
                else:
                    await self._poll()
            except ApiError as error:
                await self._recover(error)

    @property
    def can_resume(self) -> bool:
        return self._position.state != "lost" and self.scope.resource.can_watch

    @property
    def cached(self) -> WatchSnapshot:
        return self._engine.feed.snapshot(self.watch)

    def skip_to(self, page: Page) -> bool:
        """If the cache equals this page, make that the place to resume at. Then restart."""
        version = version_number(page.resource_version)
        if page.next or not self._engine.feed.skip_to(
            self.watch, page.entries, version, clock.now()
        ):
            return False
        self._resume_at(page.resource_version)
        return True

    def merged(self) -> None:
        self._resume_at(self._listed_version)
        self.lists += 1
        self._merged.set()

    def _resume_at(self, version: str) -> None:
        self._position.confirm(version)
        self.heard_at = clock.now()

    async def _make_position_sound(self) -> None:
        if self._position.state == "unchecked":
            await self._check_for_rewind()
        if self.health.poll_at is not None and clock.now() >= self.health.poll_at:
            self.health.poll_at = clock.now() + POLL_SECONDS
            await self._list()  # RBAC may allow this alone, and then nothing else wakes a key.
        elif self._position.state == "lost":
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
        if self._position.state == "lost":
            self.health.update(cut_off=True)
        entries, self._listed_version = await self.lister.fetch_all(self._backoff)
        self.health.listed()
        self._merged.clear()
        self._engine.feed.listed(
            self.watch, entries, version_number(self._listed_version), clock.now()
        )
        self._step()
        await self._merged.wait()

    async def _watch(self, seconds: int) -> None:
        position, resumed_at = self._position, self._position.version
        request = self.lister.collection.watch(resumed_at, seconds)
        place = await self._tools.staggering.watches.enter()
        async with self._tools.client.stream(request) as chunks:
            place.free()
            started = clock.now()
            try:
                await self._follow(request, chunks)
            except Overdue:
                self.health.is_stalled = True
                raise NoAnswer(f"The watch stalled: it was not ended after {seconds} s") from None
            except NoAnswer:
                if not self._was_cut_for_idling(started, seconds, cleanly=False):
                    raise
                position.needs_check()
                return
            finally:
                if clock.now() - started > HEALTHY_AFTER:
                    self._backoff.reset()
                if position.version != resumed_at:
                    position.confirmed_at = self.heard_at
        await self._after_clean_end(started, seconds, has_moved=position.version != resumed_at)

    async def _after_clean_end(self, started: float, seconds: int, *, has_moved: bool) -> None:
        now = clock.now()
        lasted = now - started
        is_early = lasted < seconds - 1
        # A restored etcd ends a watch early. After that, one from its future stays silent.
        is_suspect = is_early or now - self._position.confirmed_at > SUSPICIOUS_SILENCE
        if is_suspect and lasted > HEALTHY_AFTER:
            self._position.needs_check()
        if lasted >= 1:
            self._backoff.reset()
            self._recovered()
        elif not has_moved and self._backoff.failures > 1:
            raise ApiError(0, "Ended", "The server ends every watch at once, with no event")
        if is_early:
            self._was_cut_for_idling(started, seconds, cleanly=True)
            self._tools.kinds_may_have_changed()
            if not is_built_in(self.scope.resource.group):
                self._engine.feed.schema_may_have_changed(self.watch)
            await asyncio.sleep(self._backoff.next_delay())

    async def _follow(self, request: Request, chunks: AsyncIterator[bytes]) -> None:
        self.state = "watching"
        # Errors arrive inside a 200 as well, so only a watch that lasts is proof of health.
        recovery = asyncio.get_running_loop().call_later(1, self._recovered)
        if self.health.is_stalled:
            recovery.cancel()  # A stalled watch lasts too.
        try:
            lines = Lines()
            async for chunk in chunks:
                self.heard_at = clock.now()
                whole = lines.feed(chunk)
                if len(whole) > LINES_AT_ONCE:
                    await self._tools.staggering.finish(self._apply_all(request, whole))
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
        event = self.lister.parser.event(line)
        if event.type == "ERROR":
            raise stream_error(request, event.status)
        if not event.resource_version:
            raise Unreadable("an event has no resourceVersion")
        if event.entry is None:
            self._engine.feed.bookmark(self.watch, version_number(event.resource_version))
        else:
            self._engine.feed.event(self.watch, cast(EventType, event.type), event.entry, now)
        self._position.version = event.resource_version

    def _applied(self) -> None:
        if self.health.problem:
            self._recovered()
        if self._engine.feed.needs_step:
            self._step()

    async def _check_for_rewind(self) -> None:
        try:
            with await self._tools.staggering.lists.enter():
                page = await self.lister.probe(1)
        except ApiError as error:
            if error.status in (401, 429):  # A list would fare no better.
                raise
            # Refused, or the server is away. One that returns from a backup may have passed our
            # version by the time we ask again, so only a list can tell.
            self._position.lose()
            return
        if 0 <= version_number(page.resource_version) < self.cached.position:
            log.warning("The cluster went back in time, so %s are listed again.", self.scope)
            self._position.lose()
        else:
            self._position.confirm(self._position.version)

    async def _recover(self, error: ApiError) -> None:
        self.state = "waiting"
        self.failures += 1
        self._tools.watch_failed()
        expired = error.status == 410 or "Too large resource version" in error.message
        # What could not be read may have been a change.
        if expired or error.status == 404 or isinstance(error, Unreadable):
            self._position.lose()
            self.health.update(cut_off=True)
        if error.status == 429:
            self._engine.feed.throttled(self.watch, clock.now())
        if error.status in (403, 405) and self._position.state != "lost":
            self.health.poll_at = self.health.poll_at or clock.now() + POLL_SECONDS
        if not expired:
            self._length.forget()
        if isinstance(error, NoAnswer) or error.status >= 500:
            self._position.needs_check()
        if error.status in _REFUSALS:
            self._end_startup_if_mistaken(error)  # First: if it is fatal, no controller may start.
            self.health.update(refused=True)
        if error.status == 404:
            self._tools.kinds_may_have_changed()
            missing = "The server does not serve this kind. Waiting for it to be installed"
            is_optional = self._engine.feed.is_optional(self.watch)
            self.health.update(problem=None if is_optional else missing, is_absent=True)
        elif not expired or self._backoff.failures > 1:  # One expiry is routine.
            self.health.update(problem=str(error).rstrip("."))
        self.health.report_problem()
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
        self.health.recover()
        self._step()  # Runs may have waited for this.
