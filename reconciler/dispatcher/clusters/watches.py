"""An informer for each watch that the engine asks for, and bringing them all up to date."""

import asyncio
import contextlib
from collections.abc import Callable

from reconciler.core.instructions import Merged, StartWatch, StopWatch
from reconciler.dispatcher.clusters.informer import HURRIED_SECONDS, Informer
from reconciler.dispatcher.clusters.lister import WatchTools
from reconciler.dispatcher.clusters.staggering import Admission, Turnstile
from reconciler.dispatcher.logs import log
from reconciler.dispatcher.tasks import Tasks
from reconciler.errors import ApiError
from reconciler.objects.entry import version_number

POLL_SECONDS = 0.02
MOST_POLLS_PER_SECOND = 2000
EVENT_SECONDS = 0.2  # An event that is on its way has come by then. Else we ask for a bookmark.


class Watches:
    """The informers of one cluster, each with the task that runs it."""

    def __init__(self, tools: WatchTools, tasks: Tasks) -> None:
        self.informers: dict[int, Informer] = {}
        self._tools = tools
        self._engine, self._step = tools.engine, tools.step
        self._tasks = tasks
        self._running: dict[Informer, asyncio.Task[None]] = {}
        self._catching_up = asyncio.Lock()
        self._polling = 0

    def carry_out(self, instruction: StartWatch | StopWatch | Merged) -> None:
        match instruction:
            case StartWatch(watch, scope):
                log.debug("Watching %s.", scope)
                informer = self.informers[watch] = Informer(instruction, self._tools)
                self._running[informer] = self._tasks.start(informer.run())
            case StopWatch(watch):
                informer = self.informers.pop(watch)
                log.debug("No longer watching %s.", informer.scope)
                self._running.pop(informer).cancel()
            case Merged(watch):
                self.informers[watch].merged()

    def restart_all(self) -> None:
        """The server is back. Each watch is backing off, or may be on a dead connection."""
        for informer in self.informers.values():
            if not informer.cached.settling:
                self._restart(informer)

    async def catch_up(self) -> None:
        """Return once nothing in the cache is older than the cluster was at this call."""

        async def catch_up_one(informer: Informer, place: Admission) -> None:
            with place:
                await self._catch_up(informer)

        turnstile = Turnstile()  # Else most would spend the time that they are given in a queue.
        async with self._catching_up, asyncio.TaskGroup() as group:
            for informer in list(self.informers.values()):
                group.create_task(catch_up_one(informer, await turnstile.enter()))

    async def lagging(self) -> list[str]:
        """The watches that have yet to bring a change that was made before this call.

        Unlike `catch_up`, it skips no event, and leaves a broken watch to its own recovery.
        """
        informers = [one for one in self.informers.values() if not one.health.is_absent]
        turnstile = Turnstile()

        async def trouble_of(informer: Informer) -> str:
            with await turnstile.enter():
                try:
                    async with asyncio.timeout(HURRIED_SECONDS + 1):
                        if await self._has_seen_all(informer):
                            return ""
                except (ApiError, TimeoutError):
                    pass
            why = informer.health.problem or informer.state
            return f"the watch of {informer.scope} is behind: {why}"

        return list(filter(None, await asyncio.gather(*map(trouble_of, informers))))

    async def _has_seen_all(self, informer: Informer) -> bool:
        if not informer.scope.resource.can_watch:
            await self._catch_up(informer)
            return True
        if informer.state != "watching" or informer.cached.settling:
            return False
        page, feed = await informer.lister.probe(), self._engine.feed
        version, watch = version_number(page.resource_version), informer.watch
        may_compare = version < 0 or not (page.next or feed.has_event_handler(watch))

        def is_current() -> bool:
            is_past = 0 <= version <= informer.cached.position
            return is_past or (may_compare and feed.holds_exactly(watch, page.entries))

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(EVENT_SECONDS):
                await self._until(informer, is_current)
        if not is_current():
            self._restart(informer, hurry=True)
            await self._until(informer, is_current)
        return True

    async def _catch_up(self, informer: Informer) -> None:
        if informer.cached.synced and informer.state != "listing" and informer.can_resume:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(HURRIED_SECONDS + 1):
                    if await self._catch_up_by_watching(informer):
                        return
        await self._until(informer, lambda: not informer.cached.settling)
        before = informer.lists, informer.failures
        self._restart(informer, relist=True)
        if informer.cached.synced:
            await self._until(informer, lambda: (informer.lists, informer.failures) != before)
            await self._until(informer, lambda: not informer.cached.settling)
            if informer.lists == before[0]:
                # Better unknown than old: one bad watch must not hold up all.
                self._engine.feed.clear(informer.watch)

    async def _catch_up_by_watching(self, informer: Informer) -> bool:
        if informer.state == "waiting":  # The cause of its backoff may have passed.
            self._restart(informer, hurry=True)
            await self._until(informer, lambda: informer.state == "watching")
        page = await informer.lister.probe()
        version = version_number(page.resource_version)
        if 0 <= version <= informer.cached.position:
            return True
        if informer.state == "watching" and informer.skip_to(page):
            self._restart(informer)  # The old watch may yet bring objects that have come and gone.
            self._step()
            return True
        if version < 0:
            return False
        if informer.state == "watching":
            self._restart(informer, hurry=True)
        await self._until(informer, lambda: informer.cached.position >= version)
        return True

    async def _until(self, informer: Informer, condition: Callable[[], bool]) -> None:
        self._polling += 1
        try:
            while informer in self._running and not condition():
                await asyncio.sleep(max(POLL_SECONDS, self._polling / MOST_POLLS_PER_SECOND))
        finally:
            self._polling -= 1

    def _restart(self, informer: Informer, *, relist: bool = False, hurry: bool = False) -> None:
        if task := self._running.get(informer):
            task.cancel()
            self._running[informer] = self._tasks.start(informer.run(relist=relist, hurry=hurry))
