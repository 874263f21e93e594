"""The faults that come through the cluster: handlers that crash, and floods."""

import contextlib
import functools
import itertools
import threading
import time
from collections.abc import Callable, Sequence

import psutil

from harness.chaos.gadgets import Gadgets
from harness.chaos.journal import Journal
from harness.chaos.memory import MemoryTrace, MemoryWatch
from harness.chaos.records import Role, StepRecord
from harness.chaos.replica import ChaosReplica
from harness.chaos.schedule import CACHE_FLOOD, CRASHES, LOG_FLOOD, Fault
from reconciler.errors import ApiError, Conflict, SetupError
from reconciler.local.client import Client

POLL_INTERVAL = 0.25
BALLAST_OBJECTS = 300
BALLAST_BYTES = 96 * 1024  # Of each.


class Abandoned(Exception):
    """The chaos run is over, so the fault is left as it is."""


class Overload:
    def __init__(
        self,
        kube: Client,
        gadgets: Gadgets,
        replicas: Sequence[ChaosReplica],
        journal: Journal,
        note: Callable[[str], None],
        *,
        healing: threading.Event,
        abandoned: threading.Event,
    ) -> None:
        self.memory: list[MemoryTrace] = []
        self.actions: dict[str, Callable[[Fault], None]] = {
            **dict.fromkeys(CRASHES, self._crash_handler),
            LOG_FLOOD: self._flood_log,
            CACHE_FLOOD: self._flood_cache,
        }
        self._kube = kube
        self._gadgets = gadgets
        self._replicas = replicas
        self._journal = journal
        self._note = note
        self._healing = healing
        self._abandoned = abandoned
        self._numbers = itertools.count()
        self._cache = threading.Lock()  # A second flood would spoil the first one's readings.

    def _crash_handler(self, fault: Fault) -> None:
        name, how = f"crasher-{next(self._numbers)}", CRASHES[fault.kind]
        writes = fault.target % 2 == 1
        self._put(name, "crash", crash=how, writes=writes)
        self._wait_for_run(name, lambda run: run.crash is not None)
        self._last(fault, name + ", which first writes to itself" * writes)
        self._put(name, "crash")  # Mended, which must overtake its backoff.
        self._wait_for_run(name, lambda run: run.outcome == "done")
        self._insist(lambda: self._gadgets.delete(name))

    def _flood_log(self, fault: Fault) -> None:
        name = f"noisy-{next(self._numbers)}"
        self._put(name, "noise")
        self._wait_for_run(name, lambda run: True)
        self._last(fault, name)
        self._insist(lambda: self._gadgets.delete(name))

    def _flood_cache(self, fault: Fault) -> None:
        with self._cache:
            dispatchers = {}
            for replica in self._replicas:
                with contextlib.suppress(psutil.NoSuchProcess):
                    if replica.ready and (pid := replica.pid):
                        dispatchers[replica.log_name] = psutil.Process(pid)
            watch = MemoryWatch(dispatchers)
            self._note(f"{fault.kind}: {BALLAST_OBJECTS} ConfigMaps, for {fault.seconds:.1f} s")
            for number in range(BALLAST_OBJECTS):
                self._insist(functools.partial(self._create_ballast, number))
            end = time.monotonic() + fault.seconds
            while time.monotonic() < end and not self._healing.wait(POLL_INTERVAL):
                watch.sample()
            watch.sample()
            self._insist(self._delete_ballast)
            self._note("the flood's ConfigMaps are gone")
            gone_at = time.monotonic()
            while not watch.is_settled(time.monotonic() - gone_at):
                self._pause()
            self.memory += watch.traces
            for trace in watch.traces:
                self._note(f"memory of {trace.dispatcher}: {trace}")

    def _create_ballast(self, number: int) -> None:
        labels = {"ballast": "yes", "tier": "abcdef"[number % 6]}
        metadata = {"name": f"ballast-{number}", "labels": labels}
        data = {"text": "x" * BALLAST_BYTES, f"lister-{number % 30}": "yes"}
        with contextlib.suppress(Conflict):  # The answer to an earlier try was lost.
            self._kube.create(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            )

    def _delete_ballast(self) -> None:
        path = f"/api/v1/namespaces/{self._kube.namespace}/configmaps"
        self._kube.request("DELETE", path, query={"labelSelector": "ballast"})

    def _put(self, name: str, role: Role, **spec: object) -> None:
        self._insist(lambda: self._gadgets.put(name, role, **spec))

    def _wait_for_run(self, name: str, suits: Callable[[StepRecord], bool]) -> None:
        while not any(map(suits, self._journal.runs_of(f"default/{name}"))):
            self._pause()

    def _insist(self, request: Callable[[], None]) -> None:
        """Another fault may have the server down."""
        while not self._abandoned.is_set():
            try:
                return request()
            except (ApiError, SetupError):  # A server that has just started may lack our kinds.
                self._pause()
        raise Abandoned

    def _last(self, fault: Fault, target: str) -> None:
        self._note(f"{fault.kind}: {target}, for {fault.seconds:.1f} s")
        self._healing.wait(fault.seconds)

    def _pause(self) -> None:
        if self._abandoned.wait(POLL_INTERVAL):
            raise Abandoned
