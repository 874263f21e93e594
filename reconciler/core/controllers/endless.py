"""`@app.daemon` and `@app.task`: runs that hold no slot, and end only when they are asked to."""

from reconciler.core.cache.store import Change, Store
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.reconcile import ReconcileController
from reconciler.core.instructions import StopRun
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.scheduling.queue import Cause
from reconciler.core.watching.sources import Source
from reconciler.declared import AGGREGATE_KEY, ControllerSpec
from reconciler.wire.work import Daemon, Task, Work

# A daemon whose writes always overlap would otherwise never hear of a change.
LONGEST_HOLD = 60


class LastingController(Controller):
    def __init__(self, spec: ControllerSpec, parts: Parts) -> None:
        super().__init__(spec, parts)
        self.queue.is_lasting = True

    def stop(self, run: Running) -> None:
        """Its key starts again as soon as it has ended, if it still may."""
        if not run.is_stopping and self.running.get(run.item.key) is run:
            run.is_stopping = True
            self._parts.outbox.append(StopRun(run.id))

    def stop_misplaced(self) -> Job[None]:
        """Those that belong to another replica or another worker by now."""
        seat_of = self._parts.scheduler.seat_of
        for runs in steps(list(self.running.values())):
            for run in runs:
                if not self.may_run(run.item.key) or run.seat != seat_of(run.item):
                    self.stop(run)
            yield

    def holds(self, run: Running) -> bool:
        if run.writes_under_way and not run.has_hold_alarm:
            run.has_hold_alarm = True
            self._parts.alarms.set(self._parts.now + LONGEST_HOLD, run, self._end_hold)
        return run.writes_under_way > 0

    def write_ended(self, run: Running) -> None:
        run.writes_under_way = max(run.writes_under_way - 1, 0)
        if not run.writes_under_way:
            self._release(run)

    def _end_hold(self, run: Running) -> None:
        run.has_hold_alarm = False
        # What has come only lately may be the echo of a write that is about to be reported.
        if any(since < self._parts.now - LONGEST_HOLD / 2 for _, since in run.held.values()):
            self._release(run)
        elif run.held and self.running.get(run.item.key) is run:
            self.holds(run)

    def _release(self, run: Running) -> None:
        if self.running.get(run.item.key) is run:
            self.release_held(run)
            run.held.clear()

    def _request(self, key: str, cause: Cause, since: float, urgent: bool) -> None:
        super()._request(key, cause, since, urgent)
        if run := self.running.get(key):
            self.stop(run)


class DaemonController(LastingController, ReconcileController):
    def work_for(self, run: Running) -> Work | None:
        state = self.current_state(run)
        return Daemon(*state) if state and not state[0].deleting else None

    def is_alive(self, key: str) -> bool:
        """Whether its daemon runs, or may yet start because the deletion has not shown here."""
        entry = self.primary.entry(key)
        is_wanted = key in self.queue.items and entry is not None and not entry.deleting
        return is_wanted or key in self.running

    def may_run(self, key: str) -> bool:
        return self.serves(key) and self.primary.store_for(key) is not None

    def stopped_watching(self, source: Source, store: Store) -> Job[None]:
        self._parts.jobs.coalesce((self, "misplaced"), self.stop_misplaced)
        yield

    def receive(self, source: Source, change: Change, cause: Cause) -> None:
        if change.initial and self.started and self._has_seen(change):
            return  # A replay that came after its start.
        super().receive(source, change, cause)

    def _has_seen(self, change: Change) -> bool:
        run = self.running.get(change.entry.key)
        return run is not None and run.version >= change.entry.version > 0


class TaskController(LastingController):
    def start(self) -> None:
        super().start()
        self.replay()

    def work_for(self, run: Running) -> Work | None:
        return Task()

    def shard_of(self, key: str) -> int:
        is_shared = self.spec.each_replica and self._parts.ownership.shards > 1
        return -1 if is_shared else 0  # Then it holds up no handover.

    def serves(self, key: str) -> bool:
        owned = self._parts.ownership.owned
        return bool(owned) if self.spec.each_replica else 0 in owned

    def replay(self, shards: frozenset[int] | None = None) -> None:
        owned = self._parts.ownership.owned
        is_new = shards is None or (shards == owned if self.spec.each_replica else 0 in shards)
        if is_new and self.serves(AGGREGATE_KEY):
            self.schedule(AGGREGATE_KEY, "started")

    def trigger_all(self) -> None:
        self.wake(AGGREGATE_KEY, ("triggered", "", ""))

    def has_object(self, key: str) -> bool:
        return True

    def _expected_form(self, key: str) -> str | None:
        return None if key == AGGREGATE_KEY else f"only {AGGREGATE_KEY!r}, since it is a task"
