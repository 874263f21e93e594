"""What handlers' lists make the dispatcher hold, while they last and afterwards."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.benchmark import samples
from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from harness.benchmark.subject import Subject, cpu_seconds_of
from reconciler.local.client import Client

LIMIT = 120
DISUSE = 95  # An index goes after a minute without use, which is checked every 30 s.

PEAK = Figure("Dispatcher's peak while 32 runs list 30 MB", "times its resting size")
AFTERMATH = Figure("Dispatcher's CPU for an event after 400 label keys", "times that before")


def answers(bench: Bench, contender: Contender) -> Readings:
    cached, runs = bench.scaled(1000), 32
    data = {"text": "x" * 30_000}
    kube = bench.holding("answers", (samples.config_map(n, data) for n in range(cached)))
    with _at_rest(bench, contender, kube, runs, f"--threads={runs}") as subject:
        sizes = [subject.process.memory_info().rss]
        with _paused(subject):
            for index in range(runs):
                kube.create(samples.bare(index, labels="app=storefront", matches=cached))

        def all_done() -> bool:
            sizes.append(subject.process.memory_info().rss)
            return all(subject.board.revisions)

        done = subject.wait_at_most(LIMIT, all_done, interval=0.005)
        return {PEAK: max(sizes) / sizes[0] if done else math.inf}


def indexes(bench: Bench, contender: Contender) -> Readings:
    cached, owners = bench.scaled(500), bench.scaled(400)
    kube = bench.holding("indexes", (samples.config_map(n, {}) for n in range(cached)))
    with _at_rest(bench, contender, kube, owners) as subject:

        def burst() -> float:
            """The CPU for one edit of each cached object, none of which wakes a key."""
            changes = {"data": {"revision": str(next(bench.revisions))}}
            names = map(samples.name_of, range(cached))
            with _paused(subject):
                samples.in_parallel(lambda name: kube.patch("configmaps", name, changes), names)
                began = _exact_cpu_seconds(subject)
            subject.wait_until_quiet()
            return _exact_cpu_seconds(subject) - began

        before = min(burst(), burst())
        listers = (samples.bare(n, labels=f"owner-{n}=yes", matches=0) for n in range(owners))
        samples.in_parallel(kube.create, listers)
        if subject.finished_at(LIMIT) == math.inf:
            return {AFTERMATH: math.inf}
        samples.delete_all(kube)
        time.sleep(bench.shortened(DISUSE))
        return {AFTERMATH: min(burst(), burst()) / max(before, 1e-6)}


@contextlib.contextmanager
def _at_rest(
    bench: Bench, contender: Contender, kube: Client, owners: int, *flags: str
) -> Iterator[Subject]:
    """With the ConfigMaps cached, and no owner yet."""
    samples.delete_all(kube)
    task = bench.assignment(kube.namespace, owners)
    with start(bench, contender, task, *flags, workers=1, operator="bloating") as subject:
        subject.wait_for_log(r"Controller \S+ started")
        subject.wait_until_quiet()
        yield subject


@contextlib.contextmanager
def _paused(subject: Subject) -> Iterator[None]:
    """So that the dispatcher finds all the changes at once."""
    subject.process.suspend()
    yield
    subject.process.resume()


def _exact_cpu_seconds(subject: Subject) -> float:
    """Of the loop's thread. psutil counts in ticks of 10 ms, and a burst takes only a few."""
    try:
        return int(Path(f"/proc/{subject.process.pid}/schedstat").read_text().split()[0]) / 1e9
    except FileNotFoundError:
        return cpu_seconds_of(subject.process)


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {
    workload.__name__: workload for workload in (answers, indexes)
}
