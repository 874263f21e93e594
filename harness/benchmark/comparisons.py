"""The work that every runtime does."""

import contextlib
import statistics
import time
from collections.abc import Callable

from harness.benchmark import samples
from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.contenders import Contender
from harness.benchmark.pods import PodReplay
from harness.benchmark.replay import Replay
from harness.benchmark.subject import Assignment, Subject, cpu_seconds_of, running
from reconciler.local.client import Client

PASSES = 5

HEAVY = Figure("CPU-bound reconciles", "a second", more_is_better=True)
REPLAYED = Figure("Replayed edits", "a second", more_is_better=True)
WRITING = Figure("CPU for a reconcile that writes status, from a backlog", "ms")
WRITING_ALONE = Figure("CPU for a reconcile that writes status, one edit at a time", "ms")
MEMORY = Figure("Memory", "MiB")
FIRST_LIST = Figure("CPU to list 50,000 objects and run each once", "s")
VARIED = Figure("Memory with objects that differ as Pods do", "MiB")
LATENCY = Figure("From an edit to its handler", "ms")
START = Figure("From launch to the first run", "s")
FOOTPRINT = Figure("Memory with two objects", "MiB")
DISPATCHER_WRITING = Figure("Dispatcher's CPU for a lone edit, its run and its echo", "µs")


def start(
    bench: Bench,
    contender: Contender,
    task: Assignment,
    *flags: str,
    workers: int,
    operator: str = "small",
) -> contextlib.AbstractContextManager[Subject]:
    """Only our own runtime has workers."""
    command = [*contender.command(task.namespace, operator), *flags]
    return running(command + [f"--workers={workers}"] * contender.is_ours, task, bench.folder)


def cpu(bench: Bench, contender: Contender) -> Readings:
    objects = bench.scaled(500)
    bench.stored("cpu", objects)
    task = Assignment(kubeconfig=bench.plane.kubeconfig, namespace="cpu", objects=objects, cpu=0.02)
    with start(bench, contender, task, workers=2) as subject:
        subject.wait_for_revision(1)
        return {HEAVY: objects / (max(subject.board.ends) - min(subject.board.starts))}


def replay(bench: Bench, contender: Contender) -> Readings:
    objects = bench.scaled(10_000)
    with (
        bench.replayed(objects, PASSES) as (server, task),
        start(bench, contender, task, workers=1) as subject,
    ):
        subject.wait_for_revision(1)
        subject.wait(server.watching.is_set)
        subject.wait_until_quiet()
        began = time.monotonic()
        server.released.set()
        subject.wait_for_revision(1 + PASSES)
        return {REPLAYED: objects * PASSES / (max(subject.board.ends) - began)}


def status(bench: Bench, contender: Contender) -> Readings:
    objects = bench.scaled(1000)
    kube = bench.stored("status", objects)
    task = Assignment(
        kubeconfig=bench.plane.kubeconfig, namespace="status", objects=objects, writes_status=True
    )
    with start(bench, contender, task, workers=2) as subject:
        subject.wait_for_revision(1)
        # To open the connections, and to load whatever is imported on first use.
        _edit_until_written(subject, kube, bench.scaled(200), next(bench.revisions), paused=True)
        readings = {}
        for figure, paused in ((WRITING, True), (WRITING_ALONE, False)):
            before = subject.cpu_seconds(), cpu_seconds_of(subject.process)
            _edit_until_written(subject, kube, objects, next(bench.revisions), paused=paused)
            readings[figure] = 1e3 * (subject.cpu_seconds() - before[0]) / objects
        if contender.is_ours:
            used = cpu_seconds_of(subject.process) - before[1]
            readings[DISPATCHER_WRITING] = 1e6 * used / objects
        return readings


def _edit_until_written(
    subject: Subject, kube: Client, objects: int, revision: int, *, paused: bool
) -> None:
    """A runtime that is `paused` meanwhile finds all the edits at once."""
    if paused:
        subject.process.suspend()
    for index in range(objects):
        samples.edit(kube, index, revision)
    subject.process.resume()
    subject.wait_until_quiet()

    def all_written() -> bool:
        stored = kube.list(samples.KIND)
        return sum(obj["status"]["revision"] == revision for obj in stored) == objects

    subject.wait(all_written, interval=1)
    subject.wait_until_quiet()


def memory(bench: Bench, contender: Contender) -> Readings:
    return dict(zip((FIRST_LIST, MEMORY), _cost_of(Replay, bench, contender), strict=True))


def varied(bench: Bench, contender: Contender) -> Readings:
    return {VARIED: _cost_of(PodReplay, bench, contender)[1]}


def _cost_of(objects: type[Replay], bench: Bench, contender: Contender) -> tuple[float, float]:
    """The seconds of CPU until each has run once, and the mebibytes afterwards."""
    with (
        bench.replayed(bench.scaled(50_000), kind=objects) as (_, task),
        start(bench, contender, task, workers=2) as subject,
    ):
        subject.wait_for_revision(1)
        seconds = subject.cpu_seconds()
        if contender.name == "kopf":
            time.sleep(bench.shortened(6))  # It ends an object's task after 5 idle seconds.
        subject.wait_until_quiet()
        return seconds, subject.mebibytes()


def latency(bench: Bench, contender: Contender) -> Readings:
    kube = bench.stored("latency", 2)
    task = Assignment(kubeconfig=bench.plane.kubeconfig, namespace="latency", objects=2)
    with start(bench, contender, task, workers=1) as subject:
        subject.wait_for_revision(1)
        first_run = min(subject.board.starts) - subject.launched
        subject.wait_until_quiet()
        median = median_latency(bench, kube, subject)
        return {LATENCY: median, START: first_run, FOOTPRINT: subject.mebibytes()}


def median_latency(bench: Bench, kube: Client, subject: Subject) -> float:
    waits = []
    for _ in range(bench.scaled(200)):
        revision, sent = next(bench.revisions), time.monotonic()
        samples.edit(kube, 0, revision)
        time.sleep(0.02)
        subject.wait_for_revision(revision, objects=1)
        waits.append(subject.board.starts[0] - sent)
    return 1e3 * statistics.median(waits)


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {
    workload.__name__: workload for workload in (cpu, replay, status, memory, varied, latency)
}
