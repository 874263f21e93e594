"""One chaos run: start, disturb, heal, wait for quiet, judge."""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from harness.chaos.checker import (
    check_convergence,
    check_gadgets,
    check_log,
    check_order,
    check_proof,
    check_pruning,
)
from harness.chaos.disturbances import SLOW_MACHINE, Disturbance, watch_machine
from harness.chaos.editor import Editor
from harness.chaos.faults import FaultInjector
from harness.chaos.gadgets import HEALTHY_KEYS, Gadgets
from harness.chaos.journal import Journal
from harness.chaos.lasting import Sprockets, check_lasting
from harness.chaos.leases import check_leases, find_losses
from harness.chaos.memory import RETURN_SECONDS, check_memory
from harness.chaos.progress import calm_spells, check_progress
from harness.chaos.records import StepRecord
from harness.chaos.replica import ChaosReplica
from harness.chaos.schedule import Fault, plan
from harness.crds import schemaless_crd
from reconciler.local.control_plane import LocalControlPlane
from reconciler.testing.run_checks import Violation

POLL_INTERVAL = 0.25
QUIET_SECONDS = 1.5
MAX_THREADS = 256

# Short, so that faults of a few seconds outlast them.
FLAGS = [
    "--workers=2",
    "--timeout=12s",
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=750ms",
    "--log-format=json",
]


@dataclass(frozen=True)
class ChaosOptions:
    seed: int
    duration: float
    replicas: int
    replica_shards: int | None  # None is --leader-elect.
    objects: int
    edits_per_second: float
    patience: float
    shard_by: str = "key"

    @property
    def namespaces(self) -> list[str]:
        """Each costs five watches through a proxy, so there are more only where they matter."""
        return ["default", "tenant-a", "tenant-b"] if self.shard_by == "namespace" else ["default"]

    @property
    def election_flag(self) -> str:
        shards = self.replica_shards
        return f"--replica-shards={shards}" if shards else "--leader-elect"


@dataclass
class ChaosOutcome:
    faults: Counter[str] = field(default_factory=Counter)
    edits: Counter[str] = field(default_factory=Counter)
    runs: list[StepRecord] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    judged: dict[str, int] = field(default_factory=dict)  # How much evidence some judges had.
    disturbances: list[Disturbance] = field(default_factory=list)


def run_trial(options: ChaosOptions, folder: Path, note: Callable[[str], None]) -> ChaosOutcome:
    """However it ends, every process that it started is gone."""
    note("Starting the local control plane")
    with contextlib.ExitStack() as cleanup:
        plane = cleanup.enter_context(LocalControlPlane())
        plane.apply_objects([schemaless_crd(kind) for kind in ("Widget", "Gadget", "Sprocket")])
        threads = cleanup.enter_context(ThreadPoolExecutor(MAX_THREADS))
        return _ChaosTrial(options, folder, note, plane, threads, cleanup).run()


class _ChaosTrial:
    def __init__(
        self,
        options: ChaosOptions,
        folder: Path,
        note: Callable[[str], None],
        plane: LocalControlPlane,
        threads: ThreadPoolExecutor,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self._options = options
        self._folder = folder
        self._note = note
        self._threads = threads
        self._journal = Journal(folder / "records")
        self._editor = Editor(plane.client, options.seed, options.objects)
        self._gadgets = Gadgets(plane.client, options.seed)
        self._sprockets = Sprockets(plane.client, options.seed, options.namespaces)
        self._kube = plane.client
        self._disturbed = (0.0, 0.0)  # From the first fault to the healing.
        self._replicas: list[ChaosReplica] = []
        self._faults = FaultInjector(plane, self._replicas, self._gadgets, self._journal, note)
        self._jobs: list[Future[None]] = []
        self._inflicted: list[tuple[Fault, Future[None]]] = []
        self._over = threading.Event()
        cleanup.callback(self._over.set)
        flags = [*FLAGS, options.election_flag, f"--shard-by={options.shard_by}"]
        flags.append(f"--namespace={','.join(options.namespaces)}")
        self._healed = folder / "healed"
        env = {
            "CHAOS_RECORDS": str(self._journal.folder),
            "CHAOS_HEALED": str(self._healed),
            "CHAOS_GROUPS": "1" * (options.shard_by == "namespace" or not options.replica_shards),
            "PYTHONSAFEPATH": "1",
        }
        for number in range(options.replicas):
            self._replicas.append(ChaosReplica(f"replica-{number}", plane, folder, flags, env))
            cleanup.callback(self._replicas[-1].close)
        cleanup.callback(self._faults.healing.set)
        cleanup.callback(self._faults.abandoned.set)

    def run(self) -> ChaosOutcome:
        self._in_background(lambda: self._journal.follow(self._over))
        self._in_background(
            lambda: watch_machine(self._kube, self._faults.disturbances, self._over)
        )
        self._editor.touch_all()
        self._gadgets.touch_all()
        self._sprockets.touch_all()
        self._note(f"Starting {len(self._replicas)} replicas")
        self._on_each_replica(ChaosReplica.start)
        found = self._wait_for(self._unstarted) or self._disturb() or self._settle()
        self._faults.abandoned.set()
        self._note("Stopping the replicas")
        self._on_each_replica(lambda replica: replica.stop(expect_clean=not found))
        return self._judge(found)

    def _judge(self, found: list[Violation]) -> ChaosOutcome:
        runs, faults = self._journal.runs(), self._faults.counts
        disturbances, memory = list(self._faults.disturbances), self._faults.overload.memory
        found = [*check_order(runs), *found, *check_proof(runs, faults.total())]
        losses = []
        for replica in self._replicas:
            found += replica.violations
            for name, pid in replica.logs.items():
                text = (self._folder / name).read_text(errors="replace")
                found += check_log(name, text, [run for run in runs if run.dispatcher == pid])
                losses += find_losses(replica.name, name, text)
        spells = calm_spells(disturbances, losses, *self._disturbed)
        found += check_progress(runs, HEALTHY_KEYS, spells)
        found += check_pruning(self._gadgets.seen_children)
        found += check_leases(losses, disturbances)
        found += check_memory(memory)
        judged = {
            "calm spells": len(spells),
            "lost Leases": len(losses),
            "memory returns": len(memory),
            "slow moments": sum(one.kind == SLOW_MACHINE for one in disturbances),
        }
        return ChaosOutcome(faults, self._editor.counts, runs, found, judged, disturbances)

    def _disturb(self) -> list[Violation]:
        options, faults, start = self._options, self._faults, time.monotonic()
        editing = self._in_background(
            lambda: self._editor.keep_editing(options.edits_per_second, faults.healing)
        )
        editing_gadgets = self._in_background(lambda: self._gadgets.keep_editing(faults.healing))
        turning = self._in_background(lambda: self._sprockets.keep_editing(faults.healing))
        for fault in plan(options.seed, options.duration):
            self._pause_until(start + fault.at)
            self._inflicted.append((fault, self._threads.submit(faults.inflict, fault)))
            self._jobs.append(self._inflicted[-1][1])
        self._pause_until(start + options.duration)
        self._note("Healing")
        self._disturbed = (start, time.monotonic())
        faults.healing.set()
        self._healed.touch()
        editing.result()
        editing_gadgets.result()
        turning.result()
        # A flood of the cache is over only when the memory has had its time to return.
        return self._wait_for(self._unhealed, extra=2 * RETURN_SECONDS)

    def _settle(self) -> list[Violation]:
        self._note("Waiting for quiet")
        if found := self._wait_for(self._unsettled):
            return found
        # A key that nobody serves any more may have converged earlier.
        self._note("Editing every object once more")
        self._editor.touch_all()
        self._gadgets.touch_all()
        self._sprockets.touch_all()
        return self._wait_for(self._unsettled)

    def _unstarted(self) -> list[Violation]:
        if not self._journal.runs():
            return [Violation("not started", "the operator", "no handler ran")]
        return self._unready()

    def _unready(self) -> list[Violation]:
        unready = [replica.name for replica in self._replicas if not replica.ready]
        return [Violation("not started", name, "no controller started") for name in unready]

    def _unhealed(self) -> list[Violation]:
        return [
            Violation("stuck", fault.kind, f"the one at {fault.at:.1f} s never finished")
            for fault, job in self._inflicted
            if not job.done()
        ]

    def _unsettled(self) -> list[Violation]:
        editor = self._editor
        objects, runs = editor.objects(), self._journal.runs()
        found = [*self._unready(), *check_convergence(runs, objects, editor.held, editor.forced)]
        found += check_gadgets(runs, self._gadgets.objects(), self._gadgets.children())
        found += check_lasting(runs, self._sprockets.objects())
        ending = (run for run in runs if not run.lasts)
        last = max(ending, default=runs[0], key=lambda run: (run.outcome == "running", run.end))
        if last.outcome == "running" or time.monotonic() - last.end < QUIET_SECONDS:
            found.append(Violation("never quiet", last.key, f"{last.step} still runs"))
        return found

    def _wait_for(
        self, objections: Callable[[], list[Violation]], extra: float = 0
    ) -> list[Violation]:
        """Those that remain when patience runs out."""
        deadline = time.monotonic() + self._options.patience + extra
        while (found := objections()) and time.monotonic() < deadline:
            self._pause_until(time.monotonic() + POLL_INTERVAL)
        return found

    def _pause_until(self, moment: float) -> None:
        while (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, POLL_INTERVAL))
            self._on_each_replica(ChaosReplica.revive)
            for job in filter(Future.done, self._jobs):
                job.result()

    def _on_each_replica(self, act: Callable[[ChaosReplica], None]) -> None:
        """Off the main thread, where Ctrl-C could strike between a fork and its bookkeeping."""
        list(self._threads.map(act, self._replicas))

    def _in_background(self, work: Callable[[], None]) -> Future[None]:
        self._jobs.append(self._threads.submit(work))
        return self._jobs[-1]
