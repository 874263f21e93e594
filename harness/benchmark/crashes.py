"""What the death of a worker costs the keys that did not cause it."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from harness.benchmark import samples
from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from harness.benchmark.subject import Subject

LIMIT = 120


def culprit(bench: Bench, contender: Contender) -> Readings:
    lengths = [bench.shortened(6 + 14 * index / 11) for index in range(12)]
    specs: list[dict[str, Any]] = [
        {"index": index, "seconds": seconds, "requeues": True}
        for index, seconds in enumerate(lengths)
    ]
    # In the middle, it is among the first eight to run from whichever end the runtime starts.
    specs.insert(6, {"index": 12, "seconds": bench.shortened(0.2), "crashes": True})
    with _start(bench, contender, "culprit", specs, "mixed") as subject:
        took = subject.finished_at(LIMIT, objects=12) - subject.launched
    return {Figure("From launch until 12 slow keys have run beside one that crashes", "s"): took}


def culprits(bench: Bench, contender: Contender) -> Readings:
    crashing = bench.scaled(50)
    healthy = 4 * crashing
    specs: list[dict[str, Any]] = []
    for group in range(crashing):
        specs += [{"index": 4 * group + member, "seconds": 0.1} for member in range(4)]
        specs.append({"index": healthy + group, "seconds": 0.05, "crashes": True})
    with _start(bench, contender, "culprits", specs, "mixed") as subject:
        took = subject.finished_at(LIMIT, objects=healthy) - subject.launched
    return {Figure("From launch until 200 keys have run among 50 that crash", "s"): took}


def sigkill(bench: Bench, contender: Contender) -> Readings:
    specs = [{"seconds": 2}] * bench.scaled(200)
    with _start(bench, contender, "sigkill", specs, "sleeping", "--threads=500") as subject:
        subject.wait(lambda: all(subject.board.starts))
        [worker] = subject.workers()
        worker.kill()
        killed = time.monotonic()
        took = subject.finished_at(LIMIT) - killed
    return {Figure("From a SIGKILL until its 200 runs of 2 s have been repeated", "s"): took}


def echo(bench: Bench, contender: Contender) -> Readings:
    with _start(bench, contender, "echo", [{}], "patching") as subject:
        subject.wait_for_revision(1)
        time.sleep(bench.shortened(20))
        deaths = subject.board.revisions[0]
    return {Figure("A handler that patches its object and exits", "deaths in 20 s"): deaths}


def _start(
    bench: Bench,
    contender: Contender,
    namespace: str,
    specs: list[dict[str, Any]],
    operator: str,
    *flags: str,
) -> contextlib.AbstractContextManager[Subject]:
    bench.holding(namespace, (samples.bare(number, **spec) for number, spec in enumerate(specs)))
    task = bench.assignment(namespace, len(specs))
    return start(bench, contender, task, *flags, workers=1, operator=f"crashing:{operator}")


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {
    workload.__name__: workload for workload in (culprit, culprits, sigkill, echo)
}
