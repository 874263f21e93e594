"""The work that only this runtime does: how it idles, grows and spends its dispatcher."""

import contextlib
import http.client
import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator

from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import PASSES, start
from harness.benchmark.runtimes import OPERATORS, Runtime
from harness.benchmark.subject import Subject, Task, cpu_seconds_of, running
from reconciler.control.client import call


def idle(bench: Bench, runtime: Runtime) -> Readings:
    seconds = 60 * min(bench.scale, 1)  # A minute holds one renewal of the watch.
    control = bench.folder / "control"
    with bench.replayed(bench.scaled(10_000)) as (_, task):
        command = [*runtime.command(task.namespace), f"--control={control}"]
        with running(command, task, bench.folder) as subject:
            subject.wait_for_revision(1)
            subject.wait_until_quiet()
            before = subject.cpu_seconds()
            time.sleep(seconds)
            share, one = (subject.cpu_seconds() - before) / seconds, subject.mebibytes()
            call(control, "scale", patient=True, workers=5)
            return {
                Figure("Idle, with 10,000 objects", "% of a core"): 100 * share,
                Figure("Each further idle worker", "MiB"): (subject.mebibytes() - one) / 4,
            }


def growth(bench: Bench, runtime: Runtime) -> Readings:
    readings: Readings = {}
    for objects in (10_000, 100_000):
        with bench.replayed(bench.scaled(objects)) as (server, task):
            server.prepare_relist()
            command = [*runtime.command(task.namespace), "--health-probe-bind-address=127.0.0.1:0"]
            with running(command, task, bench.folder) as subject, _probing(subject) as waits:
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


@contextlib.contextmanager
def _probing(subject: Subject) -> Iterator[list[float]]:
    """How long /healthz takes, which no step of the dispatcher's loop can exceed by much."""
    pattern = re.compile(r"/readyz on (\S+)\.")
    subject.wait(lambda: pattern.search(subject.log.read_text()), interval=0.01)
    [address] = pattern.findall(subject.log.read_text())
    waits: list[float] = []
    done = threading.Event()

    def probe() -> None:
        while not done.wait(0.005):
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                began = time.monotonic()
                connection.request("GET", "/healthz")
                connection.getresponse().read()
                waits.append(time.monotonic() - began)

    thread = threading.Thread(target=probe)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def namespaces(bench: Bench, runtime: Runtime) -> Readings:
    count = bench.scaled(500)
    names = [bench.stored(f"tenant-{index}", 1, first=index).namespace for index in range(count)]
    task = Task(kubeconfig=bench.plane.kubeconfig, namespace=",".join(names), objects=count)
    with start(bench, runtime, task, workers=1) as subject:
        subject.wait_for_revision(1)
        took = max(subject.board.ends) - subject.launched
        subject.wait_until_quiet()
        return {
            Figure("From launch until 500 namespaces have run", "s"): took,
            Figure("Memory with 500 namespaces", "MiB"): subject.mebibytes(),
        }


def listing(bench: Bench, runtime: Runtime) -> Readings:
    control = bench.folder / "control"
    with bench.replayed(bench.scaled(10_000)) as (_, task):
        command = [
            word.replace(".ours", ".listing") if word.startswith(OPERATORS) else word
            for word in runtime.command(task.namespace)
        ]
        with running([*command, f"--control={control}"], task, bench.folder) as subject:
            times = []
            for number in range(1, 6):
                subject.wait_for_revision(number, objects=1)
                times.append(subject.board.ends[0] - subject.board.starts[0])
                call(control, "trigger", controller="everything", key="all")
    return {Figure("ctx.list of 10,000 objects", "ms"): 1e3 * statistics.median(times)}


def dispatcher(bench: Bench, runtime: Runtime) -> Readings:
    """With its worker paused it only takes in events, and afterwards it only hands out runs."""
    objects = bench.scaled(10_000)
    with (
        bench.replayed(objects, PASSES) as (server, task),
        start(bench, runtime, task, workers=1) as subject,
    ):
        subject.wait_for_revision(1)
        subject.wait_until_quiet()
        [worker] = [one for one in subject.family() if "reconciler.workers" in one.cmdline()]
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


WORKLOADS: dict[str, Callable[[Bench, Runtime], Readings]] = {
    workload.__name__: workload for workload in (idle, growth, namespaces, listing, dispatcher)
}
