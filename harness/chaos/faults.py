"""Doing each fault and undoing it. Each has a thread of its own, so that they overlap."""

import contextlib
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psutil

from harness.chaos.disturbances import Disturbance
from harness.chaos.gadgets import Gadgets
from harness.chaos.journal import Journal
from harness.chaos.overload import Abandoned, Overload
from harness.chaos.replica import ChaosReplica
from harness.chaos.schedule import API_RESTART, Fault
from reconciler.control.client import call
from reconciler.errors import SetupError
from reconciler.local.control_plane import LocalControlPlane

RETRY_INTERVAL = 0.25
AMBUSH_SECONDS = 10
LONG_RUN_AGES = (0.7, 2.5)  # Older than any short run, with most of a long one still ahead.


class _NoTarget(Exception):
    """Nothing can take the fault just now."""


class FaultInjector:
    def __init__(
        self,
        plane: LocalControlPlane,
        replicas: Sequence[ChaosReplica],
        gadgets: Gadgets,
        journal: Journal,
        note: Callable[[str], None],
    ) -> None:
        self.healing = threading.Event()  # Ends the faults in force.
        self.abandoned = threading.Event()  # Ends those that still wait for a target.
        self.disturbances: list[Disturbance] = []
        self.overload = Overload(
            plane.client,
            gadgets,
            replicas,
            journal,
            note,
            healing=self.healing,
            abandoned=self.abandoned,
        )
        self._done: list[str] = []
        self._plane = plane
        self._replicas = replicas
        self._journal = journal
        self._note = note
        self._api_server = threading.Lock()
        self._actions: dict[str, Callable[[Fault], None]] = {
            "kill worker": self._kill_worker,
            "freeze worker": self._freeze_worker,
            "kill dispatcher": lambda fault: self._restart(fault, ChaosReplica.kill),
            "stop dispatcher": lambda fault: self._restart(fault, ChaosReplica.stop),
            "freeze dispatcher": self._freeze_dispatcher,
            "resize": lambda fault: self._command(fault, "scale", workers=fault.amount),
            "reload": lambda fault: self._command(fault, "reload"),
            "cut watches": lambda fault: self._cut(fault, self._watching_replica(fault), "watch"),
            "lag watches": lambda fault: self._delay_watches(fault, fault.amount),
            "stall watches": lambda fault: self._delay_watches(fault, float("inf")),
            "expire watches": self._expire_watches,
            "partition": self._partition,
            API_RESTART: self._restart_api_server,
            **self.overload.actions,
        }

    @property
    def counts(self) -> Counter[str]:
        """Of the faults that took effect."""
        return Counter(self._done)

    def inflict(self, fault: Fault) -> None:
        """Return when it is over. It waits for a target if need be."""
        while not self.abandoned.is_set():
            try:
                self._actions[fault.kind](fault)
            except (_NoTarget, psutil.NoSuchProcess):
                self.abandoned.wait(RETRY_INTERVAL)
            except Abandoned:
                return
            else:
                self._done.append(fault.kind)
                return

    def _kill_worker(self, fault: Fault) -> None:
        worker, name = self._worker(fault)
        with self._disturbing(fault):
            worker.kill()
        self._note(f"{fault.kind}: {name}")

    def _freeze_worker(self, fault: Fault) -> None:
        worker, name = self._worker(fault)
        with self._disturbing(fault):
            worker.suspend()
            self._last(fault, name)
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.resume()

    def _restart(self, fault: Fault, end: Callable[[ChaosReplica], None]) -> None:
        # On a slow machine, restarts would otherwise leave nothing running for most of the time.
        if not (self._rivals() or self.healing.is_set()):
            raise _NoTarget
        with (
            self._claimed(self._unclaimed_replica(fault)) as replica,
            self._disturbing(fault, replica),
        ):
            self._note(f"{fault.kind}: {replica.name}")
            end(replica)
            self.healing.wait(fault.seconds)
            self._note(f"restart: {replica.name}")
            replica.start()

    def _freeze_dispatcher(self, fault: Fault) -> None:
        with (
            self._claimed(self._ambush(fault) or self._unclaimed_replica(fault)) as replica,
            self._disturbing(fault, replica),
        ):
            replica.send_signal(signal.SIGSTOP)
            self._last(fault, replica.name)
            replica.send_signal(signal.SIGCONT)

    def _command(self, fault: Fault, command: str, **arguments: Any) -> None:
        replica = self._unclaimed_replica(fault)
        self._note(f"{fault.kind}: {replica.name} {arguments or ''}".rstrip())
        try:
            call(replica.control, command, patient=True, **arguments)
        except SetupError as error:  # Another fault got in its way.
            self._note(f"{fault.kind} failed, and is tried again: {error}")
            raise _NoTarget from None

    def _partition(self, fault: Fault) -> None:
        replica = self._ambush(fault) or self._watching_replica(fault)
        with self._disturbing(fault, replica):
            self._cut(fault, replica, None)

    def _cut(self, fault: Fault, replica: ChaosReplica, verb: str | None) -> None:
        rule = replica.proxy.on(verb).cut()
        for watch in replica.proxy.watches():
            watch.cut()
        self._last(fault, replica.name)
        rule.release()

    def _delay_watches(self, fault: Fault, seconds: float) -> None:
        replica = self._watching_replica(fault)
        rule = replica.proxy.on("watch").lag(seconds)
        watches = replica.proxy.watches()
        for watch in watches:
            watch.lag(seconds)
        self._last(fault, replica.name)
        rule.release()
        for watch in watches:
            watch.resume()

    def _expire_watches(self, fault: Fault) -> None:
        replica = self._watching_replica(fault)
        self._note(f"{fault.kind}: {replica.name}")
        for watch in replica.proxy.watches():
            watch.inject_error(410)

    def _restart_api_server(self, fault: Fault) -> None:
        with self._api_server, self._disturbing(fault):
            self._plane.stop_api_server()
            self._last(fault, "etcd stays up")
            if not self.abandoned.is_set():
                self._plane.start_api_server()
                self._note("the API server is back")

    def _last(self, fault: Fault, target: str) -> None:
        self._note(f"{fault.kind}: {target}, for {fault.seconds:.1f} s")
        self.healing.wait(fault.seconds)

    @contextlib.contextmanager
    def _disturbing(self, fault: Fault, replica: ChaosReplica | None = None) -> Iterator[None]:
        disturbance = Disturbance(fault.kind, replica.name if replica else None, time.monotonic())
        self.disturbances.append(disturbance)
        try:
            yield
        finally:
            disturbance.end = time.monotonic()

    @contextlib.contextmanager
    def _claimed(self, replica: ChaosReplica) -> Iterator[ChaosReplica]:
        with replica.claim:
            if not replica.ready:
                raise _NoTarget
            yield replica

    def _ambush(self, fault: Fault) -> ChaosReplica | None:
        """Wait for what tests a fence: a long run has just begun, and a rival could take over."""
        deadline = time.monotonic() + AMBUSH_SECONDS * fault.at_work
        youngest, oldest = LONG_RUN_AGES
        while time.monotonic() < deadline and not self.healing.wait(RETRY_INTERVAL):
            running = self._journal.running()
            pids = {run.pid for run in running if youngest < run.end - run.start < oldest}
            for replica in self._rivals():
                if any(worker.pid in pids for worker in self._workers_of(replica)):
                    return replica
        return None

    def _rivals(self) -> list[ChaosReplica]:
        """The replicas that are up, if one could take over from another or there is but one."""
        able = [one for one in self._replicas if one.ready and not one.claim.locked()]
        return able if len(able) >= min(2, len(self._replicas)) else []

    def _unclaimed_replica(self, fault: Fault) -> ChaosReplica:
        return self._replica(fault, lambda replica: not replica.claim.locked())

    def _watching_replica(self, fault: Fault) -> ChaosReplica:
        return self._replica(fault, lambda replica: bool(replica.proxy.watches()))

    def _replica(
        self, fault: Fault, suits: Callable[[ChaosReplica], bool] = lambda _: True
    ) -> ChaosReplica:
        candidates = [replica for replica in self._replicas if replica.ready and suits(replica)]
        busy = [replica for replica in candidates if self._workers_of(replica, busy=True)]
        candidates = (fault.at_work and busy) or candidates
        if not candidates:
            raise _NoTarget
        return candidates[fault.target % len(candidates)]

    def _worker(self, fault: Fault) -> tuple[psutil.Process, str]:
        replica = self._replica(fault)
        workers = self._workers_of(replica, busy=fault.at_work) or self._workers_of(replica)
        if not workers:
            raise _NoTarget
        worker = workers[fault.target // len(self._replicas) % len(workers)]
        return worker, f"process {worker.pid} of {replica.name}"

    def _workers_of(self, replica: ChaosReplica, *, busy: bool = False) -> list[psutil.Process]:
        return [one for one in self._journal.workers(busy=busy) if one.ppid() == replica.pid]
