"""What an operator costs while nothing happens."""

import time
from collections.abc import Callable

from harness.benchmark import samples
from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import OURS, Contender
from harness.benchmark.probes import PROBES
from harness.benchmark.subject import Subject
from harness.benchmark.typical import writes_so_far

SHARE = "% of a core"


def waiting(bench: Bench, contender: Contender) -> Readings:
    """Each key waits for one Job. The same keys are measured again once it is complete."""
    if contender.name != OURS:
        return {}
    objects, namespace = bench.scaled(10_000), f"waiting-{next(bench.revisions)}"
    kube = bench.holding(namespace, map(samples.bare, range(objects)))
    pod = {"restartPolicy": "Never", "containers": [{"name": "first", "image": "first"}]}
    head = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "first"}}
    job = kube.create(head | {"spec": {"template": {"spec": pod}}})
    readings: Readings = {}
    task = bench.assignment(namespace, objects)
    with start(bench, contender, task, workers=1, operator="waiting") as subject:
        for runs, state in enumerate(("wait", "are ready"), 1):
            subject.wait(lambda runs=runs: min(subject.board.runs) >= runs)  # type: ignore[misc]
            subject.wait_until_quiet()
            before = sum(subject.board.runs) + writes_so_far(kube)
            share = share_of_a_core(subject, bench.shortened(15))
            done = sum(subject.board.runs) + writes_so_far(kube) - before
            readings |= {
                Figure(f"CPU while 10,000 keys {state}", SHARE): share,
                Figure(f"Runs and writes while they {state}", "in 15 s"): done,
                Figure(f"Memory while they {state}", "MiB"): subject.mebibytes(),
            }
            if runs == 1:
                kube.make_ready(job)
    return readings


def small(bench: Bench, contender: Contender) -> Readings:
    """Two objects: with four workers, with one worker at rest, and as `manifests` deploys it."""
    bench.stored("small", 2)
    task, readings = bench.assignment("small", 2), {}
    deployed = [PROBES, "--metrics-bind-address=127.0.0.1:0", "--leader-elect"]
    for title, flags, workers in (
        ("Memory with two objects and four workers", [], 4),
        ("Memory with two objects, probes, metrics and a Lease", deployed, 1),
    ):
        with start(bench, contender, task, *flags, workers=workers) as subject:
            subject.wait_for_revision(1)
            subject.wait_until_quiet()
            readings[Figure(title, "MiB")] = subject.mebibytes()
            subject.process.terminate()  # So that it gives up its Lease.
            subject.process.wait()
    with start(bench, contender, task, workers=1) as subject:
        subject.wait_for_revision(1)
        subject.wait_until_quiet()
        share = share_of_a_core(subject, bench.shortened(15))
        return readings | {Figure("CPU at rest, without a Lease", SHARE): share}


def share_of_a_core(subject: Subject, seconds: float) -> float:
    before = subject.cpu_seconds()
    time.sleep(seconds)
    return 100 * (subject.cpu_seconds() - before) / seconds


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {"waiting": waiting, "small": small}
