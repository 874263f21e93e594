"""`@app.daemon` and `@app.task`: runs that take no slot, and end only when they are asked to."""

from collections.abc import Iterable
from dataclasses import dataclass

from reconciler.core.cache.overlay import Origin
from reconciler.core.cache.store import Change, Store
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.reconcile import ReconcileController
from reconciler.core.instructions import StartRun, StopRun
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.scheduling.placement import NO_SHARD
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.core.watching.watcher import Watcher
from reconciler.declared import AGGREGATE_KEY, ControllerSpec
from reconciler.errors import BadRequest
from reconciler.objects.resource import ResourceType
from reconciler.text import span
from reconciler.wire import Done, Run
from reconciler.wire.work import Daemon, Task, Work

# A daemon whose writes always overlap would otherwise never hear of a change.
LONGEST_DEFERRAL = 60
HEALTHY_SECONDS = 60  # A run that fails after this long starts its backoff anew.
SHORTEST_TRIAL, LONGEST_TRIAL = 3, 60  # For a run in a spare worker.


@dataclass(slots=True)
class _Progress:
    is_stopping: bool = False
    writes_under_way: int = 0
    has_alarm: bool = False  # For the end of the deferral.


class EndlessController(Controller):
    """A trigger stops the key's run, and the key then starts again like any other."""

    def __init__(self, spec: ControllerSpec, parts: Parts) -> None:
        super().__init__(spec, parts)
        self.queue.slots_per_run = 0
        self._progress: dict[Running, _Progress] = {}  # Of exactly the runs that have not ended.

    def begin(self, run: Running, message: Run) -> StartRun:
        self._progress[run] = _Progress()
        if run.seat < 0:
            # It never ends by itself. To outlive the death that it was in clears it as well.
            seconds = min(SHORTEST_TRIAL + 2 * run.item.lived, LONGEST_TRIAL)
            self._parts.clock.set_alarm(seconds, run, self._stop)
        return super().begin(run, message)

    def end(self, run: Running) -> None:
        del self._progress[run]
        super().end(run)

    def note_outcome(self, run: Running, done: Done) -> None:
        if self._parts.clock.now - run.started > HEALTHY_SECONDS:
            run.item.failures = 0

    def note_death(self, run: Running) -> None:
        run.item.lived = self._parts.clock.now - run.started
        if run.item.lived > LONGEST_TRIAL:
            run.item.losses = run.item.unexplained = 0  # It has no end that would clear it.

    def note_own_write(self, run: Running, origin: Origin) -> None:
        pass  # The set would grow for days, and the overlay knows the write too.

    def kind_came_or_went(self) -> None:
        pass  # It can read that kind without starting again.

    def shards_lost(self) -> None:
        self._stop_misplaced_soon()

    def resized(self) -> None:
        self._stop_misplaced_soon()

    def defers(self, run: Running) -> bool:
        progress = self._progress[run]
        if progress.writes_under_way and not progress.has_alarm:
            progress.has_alarm = True
            self._parts.clock.set_alarm(LONGEST_DEFERRAL, run, self._end_deferral)
        return progress.writes_under_way > 0

    def write_begins(self, run: Running) -> None:
        self._progress[run].writes_under_way += 1

    def write_ended(self, run: Running) -> None:
        progress = self._progress[run]
        progress.writes_under_way = max(progress.writes_under_way - 1, 0)
        if not progress.writes_under_way:
            self._release_deferred(run)

    def describe_run(self, run: Running, now: float, is_stopping: bool) -> str:
        is_asked = is_stopping or self._progress[run].is_stopping
        return (
            f"It has run for {span(now - run.started)}." + " It has been asked to stop." * is_asked
        )

    def describe_idle(self, key: str) -> str:
        entry = self.primary and self.primary.entry(key)
        return "Its object is being deleted." if entry and entry.deleting else "It has returned."

    def _stop(self, run: Running) -> None:
        """Its key starts again as soon as it has ended, if it still may."""
        if (progress := self._progress.get(run)) and not progress.is_stopping:
            progress.is_stopping = True
            self._parts.outbox.append(StopRun(run.id))

    def _stop_misplaced_soon(self) -> None:
        self._parts.jobs.coalesce((self, "misplaced"), self._stop_misplaced)

    def _stop_misplaced(self) -> Job[None]:
        seat_of = self._parts.scheduler.seat_of
        for runs in steps(list(self.running.values())):
            for run in runs:
                if not self.may_run(run.item.key) or run.seat != seat_of(run.item):
                    self._stop(run)
            yield

    def _end_deferral(self, run: Running) -> None:
        if progress := self._progress.get(run):
            progress.has_alarm, lately = False, self._parts.clock.now - LONGEST_DEFERRAL / 2
            # What has come only lately may be the echo of a write that is about to be reported.
            if any(since < lately for _, since in run.deferred.values()):
                self._release_deferred(run)
            elif run.deferred:
                self.defers(run)

    def _request(self, key: str, cause: Cause, since: float, urgent: bool) -> None:
        super()._request(key, cause, since, urgent)
        if run := self.running.get(key):
            self._stop(run)


class DaemonController(EndlessController, ReconcileController):
    """One run for each object, until that is deleted."""

    def work_for(self, run: Running) -> Work | None:
        state = self.current_state(run)
        return Daemon(*state) if state and not state[0].deleting else None

    def delays_finalizing(self, objects: Source, key: str) -> bool:
        """Whether its daemon runs, or may yet start because the deletion has not shown here."""
        entry = self.primary.entry(key)
        is_wanted = key in self.queue.items and entry is not None and not entry.deleting
        return (is_wanted or key in self.running) and self.primary.has_keys_of(objects)

    def may_run(self, key: str) -> bool:
        return self.serves(key) and self.primary.store_for(key) is not None

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        self._stop_misplaced_soon()
        yield

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        if change.initial and self.started and self._has_seen(change):
            return  # A replay that came after its start.
        super().receive(source, change, cause)

    def _has_seen(self, change: Change) -> bool:
        run = self.running.get(change.key)
        return run is not None and run.version >= change.entry.version > 0


class TaskController(EndlessController):
    """One run for the whole operator, or one for each replica."""

    def may_start(self, syncing: Iterable[Watcher]) -> bool:
        """A task that started at once would let a cold replica take Leases."""
        return all(isinstance(one, TaskController) for one in syncing)

    def has_namespaced_keys(self, primary: ResourceType | None) -> bool:
        return self.spec.each_replica

    def accepts_enqueue(self, target: Controller, key: str) -> bool:
        if self._parts.shards.count > 1 and not self.spec.each_replica:
            raise BadRequest(
                "With --replica-shards, most keys are on other replicas than this task. "
                "Declare it with each_replica=True, and let each one hear every message."
            )
        target.check_key(key)
        return target.serves(key)

    def start(self) -> None:
        super().start()
        self.replay()

    def work_for(self, run: Running) -> Work | None:
        return Task()

    def shard_of(self, key: str) -> int:
        is_shared = self.spec.each_replica and self._parts.shards.count > 1
        return NO_SHARD if is_shared else 0

    def serves(self, key: str) -> bool:
        served = self._parts.shards.served
        return bool(served) if self.spec.each_replica else 0 in served

    def replay(self, shards: frozenset[int] | None = None) -> None:
        served = self._parts.shards.served
        is_new = shards is None or (shards == served if self.spec.each_replica else 0 in shards)
        if is_new and self.serves(AGGREGATE_KEY):
            self.schedule(AGGREGATE_KEY, "started")

    def trigger_all(self) -> None:
        self.wake(AGGREGATE_KEY, ("triggered", "", ""))

    def has_object(self, key: str) -> bool:
        return True

    def _expected_form(self, key: str) -> str | None:
        return None if key == AGGREGATE_KEY else f"only {AGGREGATE_KEY!r}, since it is a task"
