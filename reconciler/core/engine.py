"""The core's one door. Commands go in, and instructions and read-only snapshots come out.

A command that can start a delay takes the time, since the core reads no clock. After any
commands, call `step` and carry out what it returns. Call it at `next_step_at` too.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from reconciler import wire
from reconciler.core.cache.store import Store, Writer
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.endless import LastingController
from reconciler.core.controllers.hook_reads import HookReads
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.instructions import Instruction, Merged, StartWatch, StopWatch
from reconciler.core.pacing.jobs import STEP, Job, Pace, finish, steps
from reconciler.core.reporting import explain, snapshots
from reconciler.core.running import shared_children
from reconciler.core.running.reading import Reading
from reconciler.core.running.runs import Runs
from reconciler.core.running.tidying import tidy
from reconciler.core.scheduling.blame import Death
from reconciler.core.watching.tracking import Tracker
from reconciler.declared import HOOK_READS, ControllerSpec
from reconciler.errors import BadRequest
from reconciler.objects.catalog import Catalog
from reconciler.objects.entry import Entry

TIDY_SECONDS = 30


class Health(NamedTuple):
    """How a watch is doing, as its informer judges it."""

    problem: str | None = None
    refused: bool = False  # The server says no, so waiting for this watch is pointless.
    cut_off: bool = False  # It has failed, and nothing has made its objects current since.
    is_absent: bool = False  # The server does not serve its kind.


class Engine:
    def __init__(
        self,
        *,
        workers: int,
        sync_timeout: float = 120,
        replica_shards: int | None = None,
        by_namespace: bool = False,
        seed: int = 0,
    ) -> None:
        self.sync_timeout: Final = sync_timeout
        self._parts = Parts(workers, replica_shards, seed, by_namespace)
        self._wiring = Wiring(self._parts, sync_timeout)
        self._tracker = Tracker(self._parts)
        self._reading = Reading(self._parts, self._wiring, self._tracker)
        self._runs = Runs(self._parts, self._wiring, self._tracker, self._reading, seed)
        self._watched: dict[int, Store] = {}  # From their StartWatch until their StopWatch.
        self._tidy_at = -math.inf
        self._has_more_runs = False

    def step(self, now: float, *, start_runs: bool = True) -> list[Instruction]:
        """Do a bounded amount of the pending work."""
        parts = self._at(now)
        if now >= self._tidy_at:
            self._tidy_at = now + TIDY_SECONDS
            parts.jobs.coalesce(self, self._tidy)
        parts.jobs.step()
        self._wiring.start_and_pause()
        parts.alarms.ring(now)
        parts.scheduler.fire_timers(now)
        parts.blame.open_trials()
        self._has_more_runs = start_runs and not self._runs.start()
        if parts.cache.opened_or_closed:
            self._follow_cache()
        instructions, parts.outbox = parts.outbox, []
        return instructions

    def next_step_at(self) -> float:
        """When `step` has something to do even if nothing else happens."""
        if self._parts.jobs.waiting or self._has_more_runs or self._parts.cache.opened_or_closed:
            return self._parts.now
        timers = self._parts.scheduler.next_due(), self._parts.alarms.next_due()
        return min(self._tidy_at, *timers, self._wiring.next_deadline())

    # What to run, and where.

    def declare(self, specs: Sequence[ControllerSpec], own_namespace: str, now: float) -> None:
        self._at(now)
        self._wiring.declare(specs, own_namespace)
        self._tidy_at = -math.inf

    def bind_kinds(self, catalog: Catalog) -> bool:
        """Give the declared kinds their meaning. True if one has turned out to be missing."""
        return self._wiring.bind_kinds(catalog)

    def set_namespaces(self, names: Iterable[str] | None) -> None:
        self._wiring.set_namespaces(None if names is None else frozenset(names))

    def follow_namespaces(self, selector: str) -> None:
        self._wiring.follow_namespaces(selector)

    def hold(self, shards: frozenset[int]) -> None:
        """Watch what these replica shards need. It includes those that are served."""
        ownership = self._parts.ownership
        earlier, ownership.held = ownership.held, shards
        if ownership.by_namespace and shards != earlier:
            self._wiring.cover_shards()

    def has_listed_held(self) -> bool:
        return not self._parts.ownership.by_namespace or self._wiring.is_covered()

    def shard_of(self, name: str, key: str) -> int:
        return max(self._wiring.controller(name).shard_of(key), 0)

    def own(self, shards: frozenset[int], now: float) -> None:
        """Serve exactly these replica shards. The cache must be current for the new ones."""
        ownership = self._at(now).ownership
        gained, lost = shards - ownership.owned, ownership.owned - shards
        ownership.owned = shards
        if lost:
            self._tidy_at = -math.inf
            self._stop_misplaced()
        for controller in self._wiring.controllers.values():
            if lost and controller.backlog:
                controller.backlog.keep_only(controller.serves)
            if gained:
                controller.replay(gained)

    def resize(self, workers: int) -> None:
        self._parts.jobs.add(self._parts.scheduler.resize(workers))
        self._stop_misplaced()

    def set_slots(self, seat: int, slots: int) -> None:
        self._parts.scheduler.seat(seat).slots = slots

    def offer_trial_seats(self, offered: bool) -> None:
        """Say False while no spare worker can start. Suspects then run in their own seats."""
        self._parts.blame.offer_trial_seats(offered)

    # What the watches bring. A word from one that has been stopped is ignored.

    def event(self, watch: int, event: wire.EventType, entry: Entry, now: float) -> None:
        overlay = self._at(now).overlay
        if store := self._watched.get(watch):
            store.apply(event, entry, overlay.writer_of(store.scope.resource, entry.version))
            if entry.key not in store.entries:
                overlay.removed(store, entry.uid)
            self.bookmark(watch, entry.version)

    def bookmark(self, watch: int, version: int) -> None:
        if store := self._watched.get(watch):
            store.position = version
            self._parts.overlay.advanced(store)

    def kept_of(self, watch: int, page: list[Entry]) -> dict[str, Entry]:
        """The part of a page to give to `listed`. What is unchanged costs no more memory."""
        store = self._watched.get(watch)
        kept = [store.reuse(entry) for entry in page if store.scope.keeps(entry)] if store else []
        return {entry.key: entry for entry in kept}

    def compress(self, watch: int, page: Sequence[Entry], fetched: int) -> Job[None]:
        """The steps that shrink a kept page. Its list has brought `fetched` objects so far."""
        if store := self._watched.get(watch):
            yield from self._parts.compression.pack_page(store, page, fetched)

    def listed(self, watch: int, entries: dict[str, Entry], version: int, now: float) -> None:
        """Merge in a whole list. Send nothing more of this watch until `Merged` comes."""
        if store := self._watched.get(watch):
            self._at(now).jobs.begin(self._merge_while_open(store, entries, version))

    def skip_to(self, watch: int, page: list[Entry], version: int, now: float) -> bool:
        """If nothing has changed from the cache to this short list, take on its version."""
        listed = {key: entry.version for key, entry in self.kept_of(watch, page).items()}
        store = self._watched.get(watch)
        if not store or len(listed) != len(store.entries):
            return False
        if any(listed.get(key) != entry.version for key, entry in store.entries.items()):
            return False
        self._at(now)
        finish(self._merge(store, dict(store.entries), version))
        return True

    def set_health(self, watch: int, health: Health) -> None:
        if store := self._watched.get(watch):
            if store.cut_off and not health.cut_off:
                store.pause_ends = None
            store.problem, store.refused, store.cut_off = health[:3]
            store.was_missing |= (health.refused and not store.synced) or health.is_absent

    def throttled(self, watch: int, now: float) -> None:
        """The server asks for fewer requests, and runs would now read this kind live."""
        self._at(now)
        if store := self._watched.get(watch):
            self._wiring.throttled(store)

    def schema_may_have_changed(self, watch: int) -> None:
        if store := self._watched.get(watch):
            store.forget_writes()

    def clear(self, watch: int) -> None:
        """Serve nothing of this watch until its next list."""
        if store := self._watched.get(watch):
            store.clear()

    # What runs ask and report.

    def get(self, run: int, question: wire.Get) -> wire.Answer:
        return self._reading.get(self._asker(run), question)

    def list_(self, run: int, question: wire.List, *, worker: int, number: int) -> None:
        """The answer comes as one `Reply` or several, under this number."""
        self._reading.list_(self._asker(run), question, worker, number)

    def report(self, report: wire.Report) -> None:
        self._runs.report(report)

    def write_begins(self, run: int) -> None:
        self._asker(run).writes_under_way += 1

    def may_prune(self, run: int, child: wire.MayPrune) -> bool:
        return shared_children.may_prune(self._wiring, self._asker(run), child)

    def is_key(self, name: str, key: str) -> bool:
        """True as well for a controller that does not run here, since it may run elsewhere."""
        controller = self._wiring.controllers.get(name)
        return controller is None or controller.has_object(key)

    def lost_report(self, run: int) -> None:
        """A message of this run could not be read, and it may have told of a write."""
        self._parts.overlay.require_all_lists(self._runs.running[run].writer)

    def finish(self, done: wire.Done, now: float) -> None:
        self._at(now)
        run = self._runs.running[done.run]
        run.controller.note_end(run.item.key, is_retried=self._runs.finish(done))

    def worker_died(self, death: Death, now: float) -> list[int]:
        """Returns the runs that are to blame, for `charge`. The rest repeat without penalty."""
        self._at(now)
        return self._runs.worker_died(death)

    def charge(self, done: wire.Done, now: float, *, isolate: bool = True) -> bool:
        """End a run that killed its worker. True if it is retried: in a spare, if `isolate`."""
        self._at(now)
        run = self._runs.running[done.run]
        is_retried = self._runs.finish(done, is_culprit=True, isolate=isolate)
        run.controller.note_end(run.item.key, is_retried=is_retried)
        return is_retried

    def abandon(self, run: int, now: float) -> None:
        """We killed its worker, through no fault of any run: repeat it without penalty."""
        self._at(now)
        self._runs.abandon(run)

    def enqueue(self, name: str, key: str, now: float, *, by_hand: bool = False) -> None:
        self._at(now)
        controller = self._wakeable(name)
        controller.check_key(key)
        if not controller.serves(key):
            raise BadRequest(f"{key} belongs to another replica, or is on its way to one.")
        controller.wake(key, ("triggered" if by_hand else "enqueued", "", ""))
        if by_hand:
            controller.schedule(key, "triggered")  # Nobody wants to sit out a debounce.

    def enqueue_from(self, run: int, name: str, key: str, now: float) -> bool:
        """For `ctx.enqueue`. False if a task names a key that is another replica's."""
        asker, controller = self._runs.running.get(run), self._wakeable(name)
        if asker and asker.controller.spec.mode == "task":
            if self._parts.ownership.shards > 1 and not asker.controller.spec.each_replica:
                raise BadRequest(
                    "With --replica-shards, most keys are on other replicas than this task. "
                    "Declare it with each_replica=True, and let each one hear every message."
                )
            controller.check_key(key)
            if not controller.serves(key):
                return False
        self.enqueue(name, key, now)
        return True

    def trigger_all(self, name: str, now: float) -> list[str]:
        """Wake every key, with low priority. Returns what to tell whoever asked."""
        controller, ownership = self._wakeable(name), self._at(now).ownership
        if not ownership.owned:
            raise BadRequest("This replica holds no Lease, so it runs nothing. Ask one that does.")
        controller.trigger_all()
        return explain.describe_trigger_all(controller, ownership)

    # Snapshots.

    def overview(self) -> snapshots.Overview:
        return snapshots.overview(self._wiring)

    def controllers(self) -> list[snapshots.ControllerSnapshot]:
        return list(map(snapshots.of_controller, self._wiring.with_keys()))

    def watch(self, watch: int) -> snapshots.WatchSnapshot:
        return snapshots.of_store(self._watched.get(watch))

    def seat(self, number: int) -> snapshots.SeatSnapshot:
        return snapshots.of_seat(self._parts.scheduler, number)

    def notable_keys(self, now: float) -> snapshots.NotableKeys:
        return snapshots.notable_keys(list(self._wiring.controllers.values()), now)

    def explain(self, name: str, key: str, outside: explain.Outside) -> explain.KeySnapshot:
        return explain.Inquiry(self._parts, self._wiring, name, key, outside).snapshot()

    def runs_in(self, shard: int) -> list[tuple[float, str]]:
        """The start and the key of each handler's run in a replica shard, oldest first."""
        return sorted(
            (run.started, run.item.key)
            for run in self._runs.running.values()
            if not run.controller.mapped and run.shard == shard
        )

    def _stop_misplaced(self) -> None:
        for one in self._wiring.controllers.values():
            if isinstance(one, LastingController):
                self._parts.jobs.coalesce((one, "misplaced"), one.stop_misplaced)

    def _at(self, now: float) -> Parts:
        self._parts.now = now
        return self._parts

    def _follow_cache(self) -> None:
        """Ask for a watch for each new store, and stop those of the stores that were closed."""
        parts, news = self._parts, self._parts.cache.opened_or_closed
        for _ in range(min(STEP, len(news))):
            store = news.popleft()
            if store.subscribers:
                self._watched[store.number] = store
                is_startup = self._wiring.is_startup(store)
                parts.outbox.append(StartWatch(store.number, store.scope, is_startup))
            elif self._watched.pop(store.number, None):
                parts.outbox.append(StopWatch(store.number))
                self._tidy_at = min(self._tidy_at, parts.now + 1)  # A namespace may have left.
        parts.overlay.drop_closed_stores()

    def _tidy(self) -> Job[None]:
        parts, pace = self._parts, Pace()
        yield from tidy(parts, self._wiring, self._tracker)
        for controller in self._wiring.all_controllers():
            yield from controller.forget_dropped_retries()
        for store in list(parts.cache.stores.values()):
            yield from store.drop_unused_indexes(parts.now)
            if pace.is_due():
                yield
        yield from parts.compression.sweep()

    def _merge_while_open(self, store: Store, entries: dict[str, Entry], version: int) -> Job[None]:
        for _ in self._merge(store, entries, version):
            yield
            if not store.subscribers:
                return
        self._parts.outbox.append(Merged(store.number))

    def _merge(self, store: Store, entries: dict[str, Entry], version: int) -> Job[None]:
        yield from store.replace(entries, version)
        self._parts.jobs.begin(self._wake_ahead(store, self._parts.overlay.ahead_of(store)))
        rewound = 0 <= version < store.position
        store.position = version
        self._parts.overlay.listed(store, rewound=rewound)
        if rewound:
            self._tracker.rewind(store)
        for subscriber in store.subscribers:
            subscriber.listed(store)
        store.was_missing = False

    def _wake_ahead(self, store: Store, writers: list[Writer]) -> Job[None]:
        """What came and went between two lists shows in neither, yet these keys have seen it."""
        for step in steps(writers):
            for name, key in step:
                one = self._wiring.controllers.get(name)
                if one and not one.backlog and one.is_woken_by(store):
                    one.wake(key, ("relisted", store.scope.resource.name, ""))
            yield

    def _asker(self, run_id: int) -> Running:
        run = self._runs.running.get(run_id)
        if run_id == wire.ANY_REVIEW:
            reads = self._wiring.controllers.get(HOOK_READS)
            if not isinstance(reads, HookReads):  # Its worker was ready before the caches were.
                reads = HookReads(ControllerSpec(name="", mode="hooks"), self._parts)
            return reads.asker()
        if run is None:
            raise BadRequest("This context's run has ended. Finish reading before returning.")
        return run

    def _wakeable(self, name: str) -> Controller:
        controller = self._wiring.controller(name)
        if controller.backlog:
            raise BadRequest(f"{name} handles events, so only an event can run it.")
        return controller
