"""The work that only this runtime does: how it idles, grows and spends its dispatcher."""

import statistics
import subprocess
import time
from collections.abc import Callable

from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import PASSES, start
from harness.benchmark.contenders import Contender
from harness.benchmark.probes import PROBES, probing
from harness.benchmark.subject import Assignment, cpu_seconds_of
from harness.commits import environment
from reconciler.errors import SetupError


def idle(bench: Bench, contender: Contender) -> Readings:
    seconds = bench.shortened(60)  # A minute holds one renewal of the watch.
    control = f"--control={bench.folder / 'control'}"
    with (
        bench.replayed(bench.scaled(10_000)) as (_, task),
        start(bench, contender, task, control, workers=1) as subject,
    ):
        subject.wait_for_revision(1)
        subject.wait_until_quiet()
        before = subject.cpu_seconds()
        time.sleep(seconds)
        share, one = (subject.cpu_seconds() - before) / seconds, subject.mebibytes()
        _tell(contender, "scale", "5", control)
        return {
            Figure("Idle, with 10,000 objects", "% of a core"): 100 * share,
            Figure("Each further idle worker", "MiB"): (subject.mebibytes() - one) / 4,
        }


def _tell(contender: Contender, *arguments: str) -> None:
    """Through its own command line, since the control socket's messages may differ by commit."""
    command = contender.reconciler(*arguments)
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    if done.returncode:
        raise SetupError(f"`reconciler {arguments[0]}` failed: {done.stderr.strip()}")


def growth(bench: Bench, contender: Contender) -> Readings:
    readings: Readings = {}
    for objects in (10_000, 100_000):
        with bench.replayed(bench.scaled(objects)) as (server, task):
            server.prepare_relist()
            with (
                start(bench, contender, task, PROBES, workers=1) as subject,
                probing(subject) as waits,
            ):
                subject.wait_for_revision(1)
                took, size = max(subject.board.ends) - subject.launched, subject.mebibytes()
                server.expire()
                subject.wait_for_revision(2)
        readings |= {
            Figure(f"From launch until {objects:,} objects have run", "s"): took,
            Figure(f"Memory with {objects:,} objects", "MiB"): size,
            Figure(f"Slowest probe in the list and a relist of {objects:,}", "ms"): 1e3
            * max(waits),
        }
    return readings


def namespaces(bench: Bench, contender: Contender) -> Readings:
    count = bench.scaled(500)
    names = [bench.stored(f"tenant-{index}", 1, first=index).namespace for index in range(count)]
    task = Assignment(kubeconfig=bench.plane.kubeconfig, namespace=",".join(names), objects=count)
    with start(bench, contender, task, workers=1) as subject:
        subject.wait_for_revision(1)
        took = max(subject.board.ends) - subject.launched
        subject.wait_until_quiet()
        return {
            Figure("From launch until 500 namespaces have run", "s"): took,
            Figure("Memory with 500 namespaces", "MiB"): subject.mebibytes(),
        }


def listing(bench: Bench, contender: Contender) -> Readings:
    control = f"--control={bench.folder / 'control'}"
    with (
        bench.replayed(bench.scaled(10_000)) as (_, task),
        start(bench, contender, task, control, workers=1, operator="listing") as subject,
    ):
        times = []
        for number in range(1, 6):
            subject.wait_for_revision(number, objects=1)
            times.append(subject.board.ends[0] - subject.board.starts[0])
            _tell(contender, "trigger", "everything", "all", control)
    return {Figure("ctx.list of 10,000 objects", "ms"): 1e3 * statistics.median(times)}


def dispatcher(bench: Bench, contender: Contender) -> Readings:
    """With its worker paused it only takes in events, and afterwards it only hands out runs."""
    objects = bench.scaled(10_000)
    with (
        bench.replayed(objects, PASSES) as (server, task),
        start(bench, contender, task, workers=1) as subject,
    ):
        subject.wait_for_revision(1)
        subject.wait_until_quiet()
        [worker] = subject.workers()
        worker.suspend()
        marks = [cpu_seconds_of(subject.process)]
        server.released.set()
        subject.wait_until_quiet()
        marks.append(cpu_seconds_of(subject.process))
        worker.resume()
        subject.wait_for_revision(1 + PASSES)
        marks.append(cpu_seconds_of(subject.process))
    per_event, per_run = (marks[1] - marks[0]) / (objects * PASSES), (marks[2] - marks[1]) / objects
    return {
        Figure("Dispatcher's CPU for an event in a burst", "µs"): 1e6 * per_event,
        Figure("Dispatcher's CPU for a run from a backlog", "µs"): 1e6 * per_run,
    }


def threads(bench: Bench, contender: Contender) -> Readings:
    objects, seconds = bench.scaled(200), []
    bench.stored("threads", objects)
    task = bench.assignment("threads", objects)
    for flags in ([], ["--threads=1"]):
        with start(bench, contender, task, *flags, workers=1, operator="computing") as subject:
            subject.wait_for_revision(1)
            seconds.append(max(subject.board.ends) - min(subject.board.starts))
    return {
        Figure("Computing on eight threads", "times as long as on one"): seconds[0] / seconds[1]
    }


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {
    workload.__name__: workload
    for workload in (idle, growth, namespaces, listing, dispatcher, threads)
}
