"""The core's one door. Commands go in, and instructions and read-only snapshots come out.

A command that can start a delay takes the time, since the core reads no clock. After any
commands, call `step` and carry out what it returns. Call it at `next_step_at` too.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Final

from reconciler import wire
from reconciler.core.controllers.base import Controller, Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.feed import Feed
from reconciler.core.instructions import Instruction, StopWatch
from reconciler.core.reporting import explain, settling, snapshots
from reconciler.core.roster import Roster
from reconciler.core.running import invariants, shared_children
from reconciler.core.running.reading import Reading
from reconciler.core.running.runs import Runs
from reconciler.core.running.tidying import tidy
from reconciler.core.scheduling.blame import Death
from reconciler.core.scheduling.placement import ReplicaShards
from reconciler.declared import ControllerSpec, WatchSpec
from reconciler.errors import BadRequest
from reconciler.objects.catalog import Catalog

TIDY_SECONDS = 30


class Engine:
    """Every decision of one dispatcher. Its watches report through `feed`."""

    def __init__(
        self,
        *,
        workers: int,
        sync_timeout: float = 120,
        replica_shards: int | None = None,
        by_namespace: bool = False,
        by_cluster: bool = False,
        seed: int = 0,
        tells_causes: bool = False,
    ) -> None:
        self.sync_timeout: Final = sync_timeout
        self._parts = Parts(workers, ReplicaShards(replica_shards, by_namespace, by_cluster), seed)
        self._wiring = Wiring(self._parts, sync_timeout)
        self._reading = Reading(self._parts)
        self._runs = Runs(self._parts, self._wiring, self._reading, seed)
        self._runs.tells_causes = tells_causes
        self.feed: Final = Feed(self._parts, self._wiring)
        self.roster: Final = Roster(self._parts, self._wiring, self._runs.running)
        self._tidy_at = -math.inf
        self._has_more_runs = False

    def step(self, now: float, *, start_runs: bool = True) -> list[Instruction]:
        """Do a bounded amount of the pending work."""
        parts = self._at(now)
        if now >= self._tidy_at:
            self._tidy_at = now + TIDY_SECONDS
            parts.jobs.coalesce(self, partial(tidy, parts, self._wiring))
        parts.jobs.step()
        self._wiring.start_and_pause()
        parts.clock.ring()
        parts.scheduler.fire_timers(now)
        parts.blame.open_trials()
        self._has_more_runs = start_runs and not self._runs.start()
        if parts.demand.opened_or_closed:
            self._follow_demand()
        instructions, parts.outbox = parts.outbox, []
        parts.scheduler.has_news = parts.clock.has_new_alarm = False
        return instructions

    def next_step_at(self) -> float:
        """When `step` has something to do even if nothing else happens."""
        if self._parts.jobs.waiting or self._has_more_runs or self._parts.demand.opened_or_closed:
            return self._parts.clock.now
        timers = self._parts.scheduler.next_due(), self._parts.clock.next_alarm()
        return min(self._tidy_at, *timers, self._wiring.next_deadline())

    # What to run, and where.

    def declare(
        self,
        specs: Sequence[ControllerSpec],
        operator_namespace: str,
        now: float,
        hook_reads: Sequence[WatchSpec] | None = None,
    ) -> None:
        self._at(now)
        self._wiring.declare(specs, hook_reads, operator_namespace)
        self._tidy_at = -math.inf

    def bind_kinds(self, catalog: Catalog) -> bool:
        """Give the declared kinds their meaning. True if one has turned out to be missing."""
        for name in self._parts.asked_kinds.learn(catalog):
            if controller := self._wiring.controllers.get(name):
                controller.kind_came_or_went()
        return self._parts.declared.bind_kinds(catalog)

    def set_namespaces(self, names: Iterable[str] | None) -> None:
        self._parts.declared.set_namespaces(None if names is None else frozenset(names))

    def follow_namespaces(self, selector: str) -> None:
        self._parts.declared.follow_namespaces(selector)

    def watch_shards(self, watched: frozenset[int]) -> None:
        """Watch what these replica shards need. It includes those that are served."""
        shards = self._parts.shards
        earlier, shards.watched = shards.watched, watched
        if shards.by_namespace and watched != earlier:
            self._parts.declared.sharded.refresh()
        if shards.by_cluster and watched != earlier:
            self._parts.declared.members.secrets_changed()

    def has_listed_shards(self) -> bool:
        return not self._parts.shards.by_namespace or self._parts.declared.have_all_listed()

    def shard_of(self, name: str, key: str) -> int:
        return max(self._wiring.controller(name).shard_of(key), 0)

    def serve_shards(self, served: frozenset[int], now: float) -> None:
        """Serve exactly these replica shards. The cache must be current for the new ones."""
        shards = self._at(now).shards
        gained, lost, shards.served = served - shards.served, shards.served - served, served
        for controller in self._wiring.controllers.values():
            if lost:
                self._tidy_at = -math.inf
                controller.shards_lost()
            if gained:
                controller.replay(gained)

    def resize(self, workers: int) -> None:
        self._parts.jobs.add(self._parts.scheduler.resize(workers))
        for controller in self._wiring.controllers.values():
            controller.resized()

    def set_slots(self, seat: int, slots: int) -> None:
        self._parts.scheduler.seat(seat).slots = slots

    def offer_trial_seats(self, offered: bool) -> None:
        """Say False while no spare worker can start. Suspects then run in their own seats."""
        self._parts.blame.offer_trial_seats(offered)

    # What runs ask and report.

    def get(self, run: int, question: wire.Get) -> wire.Answer:
        return self._reading.get(self._asker(run), question)

    def list_(self, run: int, question: wire.List, *, worker: int, number: int) -> None:
        """The answer comes as one `Reply` or several, under this number."""
        self._reading.list_(self._asker(run), question, worker, number)

    def report(self, report: wire.Report) -> None:
        self._runs.report(report)

    def write_begins(self, run: int) -> None:
        if asker := self._asker(run):
            asker.controller.write_begins(asker)

    def may_prune(self, run: int, child: wire.MayPrune) -> bool:
        asker = self._asker(run)
        return asker is None or shared_children.may_prune(asker, child)

    def serves(self, run: int, spelling: str) -> bool:
        """Raises SetupError if that cannot be known."""
        asker = self._asker(run)
        return self._parts.asked_kinds.ask(spelling, asker.controller if asker else None)

    def is_key(self, name: str, key: str) -> bool:
        """True as well for a controller that does not run here, since it may run elsewhere."""
        controller = self._wiring.controllers.get(name)
        return controller is None or controller.has_object(key)

    def lost_report(self, run: int) -> None:
        """A message of this run could not be read, and it may have told of a write."""
        self._parts.overlay.require_all_lists(self._runs.running[run].writer)

    def finish(self, done: wire.Done, now: float) -> None:
        self._at(now)
        self._runs.finish(done)

    def worker_died(self, death: Death, now: float) -> list[int]:
        """Returns the runs that are to blame, for `charge`. The rest repeat without penalty."""
        self._at(now)
        return self._runs.worker_died(death)

    def charge(self, done: wire.Done, now: float, *, isolate: bool = True) -> bool:
        """End a run that killed its worker. True if it is retried: in a spare, if `isolate`."""
        self._at(now)
        return self._runs.finish(done, is_culprit=True, isolate=isolate)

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
        if asker and not asker.controller.accepts_enqueue(controller, key):
            return False
        self.enqueue(name, key, now)
        return True

    def trigger_all(self, name: str, now: float) -> list[str]:
        """Wake every key, with low priority. Returns what to tell whoever asked."""
        controller, shards = self._wakeable(name), self._at(now).shards
        if not shards.served:
            raise BadRequest("This replica holds no Lease, so it runs nothing. Ask one that does.")
        controller.trigger_all()
        return explain.describe_trigger_all(controller, shards)

    # Snapshots.

    def overview(self) -> snapshots.Overview:
        return snapshots.overview(self._wiring, self._parts)

    def controllers(self) -> list[snapshots.ControllerSnapshot]:
        now = self._parts.clock.now
        return [snapshots.of_controller(one, now) for one in self._wiring.controllers.values()]

    def seat(self, number: int) -> snapshots.SeatSnapshot:
        return snapshots.of_seat(self._parts.scheduler, number)

    def notable_keys(self, now: float) -> snapshots.NotableKeys:
        return snapshots.notable_keys(list(self._wiring.controllers.values()), now)

    def explain(self, name: str, key: str, outside: explain.Outside) -> explain.KeySnapshot:
        return explain.Inquiry(self._parts, self._wiring, name, key, outside).snapshot()

    def runs_in(self, shard: int) -> list[tuple[float, str]]:
        """The start and the key of each handler's run in a replica shard, oldest first."""
        runs = self._runs.running.values()
        return sorted((run.started, run.item.key) for run in runs if run.shard == shard)

    # For tests.

    def unfinished(self, now: float) -> tuple[int, list[str]]:
        """How many runs have started so far, and some of what is to be done at once."""
        return self._runs.count, list(islice(settling.unfinished(self._at(now), self._wiring), 10))

    def failing_keys(self) -> list[tuple[str, str, str]]:
        return settling.failing(self._wiring)

    def hurry(self, now: float) -> int:
        self._at(now)
        return settling.hurry(self._wiring)

    def check_invariants(self, *, at_rest: bool = False) -> None:
        """`at_rest` once every key is gone and tidied away, when nothing of any may be left."""
        invariants.check(self._parts, self._wiring)
        if at_rest:
            invariants.check_at_rest(self._parts, self._wiring)

    def insides(self) -> tuple[Parts, Wiring]:
        """For a test of one part, such as the size of its tables."""
        return self._parts, self._wiring

    def _at(self, now: float) -> Parts:
        self._parts.clock.now = now
        return self._parts

    def _follow_demand(self) -> None:
        parts = self._parts
        for instruction in parts.demand.instructions(self._wiring.is_startup):
            parts.outbox.append(instruction)
            if isinstance(instruction, StopWatch):  # A namespace may have left.
                self._tidy_at = min(self._tidy_at, parts.clock.now + 1)
        parts.overlay.drop_closed_stores()

    def _asker(self, run_id: int) -> Running | None:
        """None stands for a review."""
        run = self._runs.running.get(run_id)
        if run is None and run_id != wire.ANY_REVIEW:
            raise BadRequest("This context's run has ended. Finish reading before returning.")
        return run

    def _wakeable(self, name: str) -> Controller:
        controller = self._wiring.controller(name)
        if controller.backlog:
            raise BadRequest(f"{name} handles events, so only an event can run it.")
        return controller
