"""The core's front door. Watch events and workers' messages go in, and runs come out."""

import math
from collections.abc import Iterable, Sequence

from reconciler.core.cache import reads
from reconciler.core.cache.cache import Cache
from reconciler.core.cache.overlay import Writes
from reconciler.core.cache.store import Store
from reconciler.core.controller import Controller, Running
from reconciler.core.jobs import Job, steps
from reconciler.core.placement import replica_shard_of
from reconciler.core.queue import Scheduler
from reconciler.core.runs import Runs
from reconciler.core.sources import Source
from reconciler.core.tracking import Tracker
from reconciler.core.triggers import Triggers
from reconciler.core.wiring import Wiring
from reconciler.errors import BadRequest
from reconciler.objects.entry import Entry
from reconciler.wire import ALL_NAMESPACES, Answer, ControllerSpec, EventType, Get, List, Run

TIDY_SECONDS = 30
LONGEST_PAUSE = 120  # A kind whose conversion webhook is down gets 429 for ever.


class Engine:
    """Call `advance` with the time, feed in what happened, then call `step` for the runs."""

    def __init__(
        self,
        *,
        workers: int,
        sync_timeout: float = 120,
        replica_shards: int | None = None,
        seed: int = 0,
    ) -> None:
        self.cache = Cache()
        self.scheduler = Scheduler(workers)
        self.triggers = Triggers(self.scheduler, replica_shards)
        self.wiring = Wiring(self.cache, self.triggers)
        self.writes = Writes(self.cache)
        self.tracker = Tracker(self.cache, self.triggers)
        self.runs = Runs(self.wiring, self.triggers, self.writes, self.tracker, seed)
        self.just_started: list[Controller] = []
        self.sync_timeout = sync_timeout
        self._tidy_at = -math.inf
        self._cache_revision = 0
        self._throttled: dict[Store, float] = {}  # Until when each pauses its controllers.

    def advance(self, now: float) -> None:
        self.triggers.now = now

    def step(self, *, dispatch: bool = True) -> list[tuple[Running, Run]]:
        """Do a bounded amount of pending work, and return the runs that now have a slot."""
        now, jobs = self.triggers.now, self.triggers.jobs
        if self._cache_revision != self.cache.revision:
            self._cache_revision = self.cache.revision
            self.writes.drop_closed_stores()
            self._tidy_at = min(self._tidy_at, now + 1)  # A namespace may have left.
        if now >= self._tidy_at:
            self._tidy_at = now + TIDY_SECONDS
            jobs.append(self._tidy())
        if jobs:
            try:
                next(jobs[0])
            except StopIteration:
                jobs.popleft()
        if self.wiring.starting:
            self.just_started += self.wiring.start_ready(sync_timeout=self.sync_timeout)
        if self._throttled:
            self._pause_throttled(now)
        self.scheduler.fire_timers(now)
        self.runs.unfinished = False
        return self.runs.start() if dispatch else []

    def next_step_at(self) -> float:
        """When `step` has something to do even if nothing else happens."""
        if self.triggers.jobs or self.runs.unfinished:
            return self.triggers.now
        times = [one.created + self.sync_timeout for one in self.wiring.starting]
        times += [until for until in self._throttled.values() if until > self.triggers.now]
        due = self.scheduler.next_due()
        return min(self._tidy_at, math.inf if due is None else due, *times)

    # Watches.

    def event(self, store: Store, event: EventType, entry: Entry) -> None:
        store.apply(event, entry, self.writes.writer_of(store.scope.resource, entry.version))
        if entry.key not in store.entries:
            self.writes.removed(store, entry.uid)
        self.progress(store, entry.version)

    def progress(self, store: Store, version: int) -> None:
        store.position = version
        self.writes.advanced(store)

    def throttled(self, store: Store, now: float) -> None:
        """The server asks for fewer requests, and runs would now read this kind live."""
        if store.synced:
            self._throttled.setdefault(store, now + LONGEST_PAUSE)

    def listed(self, store: Store, entries: dict[str, Entry], version: int) -> Job[None]:
        yield from store.replace(entries, version)
        # What came and went between two lists shows in neither, yet these keys have seen it.
        for name, key in self.writes.ahead_of(store):
            controller = self.wiring.controllers.get(name)
            if controller and not controller.backlog and controller.is_woken_by(store):
                self.triggers.wake(controller, key, ("relisted", store.scope.resource.name, ""))
        rewound = 0 <= version < store.position
        store.position = version
        self.writes.listed(store, rewound=rewound)
        if rewound:
            self.tracker.rewind(store)
        for subscriber in store.subscribers:
            subscriber.listed(store)

    # Workers' questions.

    def get(self, run: int, question: Get) -> Answer:
        return reads.get(self.cache, self._reader(run), question)

    def list_(self, run: int, question: List) -> Job[Answer]:
        namespaces = self.wiring.namespaces_of(question.resource, question.namespace)
        if question.owner and question.namespace is None:
            # A cluster-scoped object's children are wherever its controller's `owns` looks.
            owned = self.runs.running[run].controller.owned_namespaces(question.resource)
            namespaces = [ALL_NAMESPACES] if ALL_NAMESPACES in owned else owned or namespaces
        return reads.list_(self.cache, self._reader(run), question, namespaces)

    def enqueue(self, name: str, key: str, *, why: str = "enqueued") -> None:
        controller = self._wakeable(name)
        controller.check_key(key)
        if not self.triggers.owns(key):
            raise BadRequest(f"{key} belongs to another replica, or is on its way to one.")
        self.triggers.wake(controller, key, (why, "", ""))

    def enqueue_all(self, name: str) -> None:
        """As a backlog, which fresh changes overtake."""
        controller = self._wakeable(name)
        if not self.triggers.owned:
            raise BadRequest("This replica holds no Lease, so it runs nothing. Ask one that does.")
        if controller.primary is None:
            self.wiring.replay(controller)
            return
        keys = [key for store in controller.primary.stores.values() for key in store.entries]
        self.triggers.jobs.append(self._wake_each(controller, keys))

    def controller(self, name: str) -> Controller:
        if not self.wiring.controllers:
            raise BadRequest("The operator is still starting. `reconciler status` shows how far.")
        if name not in self.wiring.controllers:
            choices = ", ".join(self.wiring.controllers)
            raise BadRequest(f"No controller named {name!r} is running. There are: {choices}.")
        return self.wiring.controllers[name]

    # Changes of shape.

    def declare(self, specs: Sequence[ControllerSpec]) -> None:
        self.wiring.declare(specs)
        self._tidy_at = -math.inf

    def resize(self, workers: int) -> None:
        self.triggers.jobs.append(self.scheduler.resize(workers))

    def own(self, shards: frozenset[int]) -> None:
        """Serve exactly these replica shards. The cache must be current for the new ones."""
        gained, lost = shards - self.triggers.owned, self.triggers.owned - shards
        self.triggers.owned = shards
        if lost:
            self._tidy_at = -math.inf
            # At once: were the shard to come back, these events would be older than its state.
            for controller in self.wiring.controllers.values():
                if backlog := controller.backlog:
                    for key in [key for key in backlog.changes if not self.triggers.owns(key)]:
                        backlog.drop(key)
        for controller in self.wiring.controllers.values() if gained else ():
            self.wiring.replay(controller, gained)

    def runs_in(self, shards: frozenset[int]) -> Sequence[Running]:
        count = self.triggers.replica_shards
        return [
            run
            for run in self.runs.running.values()
            if not run.controller.maps_for and replica_shard_of(run.item.key, count) in shards
        ]

    def _pause_throttled(self, now: float) -> None:
        self._throttled = {
            store: until
            for store, until in self._throttled.items()
            if store.cut_off and store.subscribers
        }
        pausing = [store for store, until in self._throttled.items() if until > now]
        sources = (one for store in pausing for one in store.subscribers if isinstance(one, Source))
        paused = {source.controller for source in sources}
        for controller in self.wiring.controllers.values():
            controller.queue.active = controller.started and controller not in paused

    def _wakeable(self, name: str) -> Controller:
        controller = self.controller(name)
        if controller.backlog:
            raise BadRequest(f"{name} handles events, so only an event can run it.")
        return controller

    def _wake_each(self, controller: Controller, keys: list[str]) -> Job[None]:
        for step in steps(keys):
            for key in step:
                self.triggers.wake(controller, key, ("triggered", "", ""), urgent=False)
            yield

    def _reader(self, run_id: int) -> reads.Reader:
        run = self.runs.running[run_id]
        return reads.Reader(
            self.writes.view(run.writer),
            lambda store: self.tracker in store.subscribers or run.controller.is_woken_by(store),
            run.controller.owned_stores,
        )

    def _tidy(self) -> Job[None]:
        """Free what belongs to keys that left without a last run."""
        for owners in steps(list(self.tracker.by_owner)):
            for controller, key in owners:
                replaced = self.wiring.controllers.get(controller.name) is not controller
                if replaced or self._is_gone(controller.name, key):
                    self.tracker.forget(controller, key)
            yield
        for controller in self.wiring.all_controllers():
            for keys in steps(list(controller.failed_for_good)):
                for key in keys:
                    is_ours = (
                        self.triggers.owned if controller.maps_for else self.triggers.owns(key)
                    )
                    if not (is_ours and controller.has_object(key)):
                        controller.failed_for_good.pop(key, None)
                yield
        for writers in steps(list(self.writes.views)):
            stores = self.cache.stores.values()
            lowest = _lowest_positions(stores)
            lowest_served = _lowest_positions(store for store in stores if not store.refused)
            for writer in writers:
                gone = self._is_gone(*writer)
                self.writes.retire(writer, lowest_served if gone else lowest, gone=gone)
            yield

    def _is_gone(self, name: str, key: str) -> bool:
        controller = self.wiring.controllers.get(name)
        if controller is None or not self.triggers.owns(key):
            return True
        if controller.primary is None or key in controller.running:
            return False
        store = controller.primary.store_for(key)
        if store is None and not controller.backlog:
            return True
        return key not in controller.queue.items and (store is None or key not in store.entries)


def _lowest_positions(stores: Iterable[Store]) -> dict[str, float]:
    lowest: dict[str, float] = {}
    for store in stores:
        name = store.scope.resource.name
        lowest[name] = min(store.position, lowest.get(name, math.inf))
    return lowest
