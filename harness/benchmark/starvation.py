"""Handlers that give the dispatcher so much to do that it could miss its Lease's renewals."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from harness.benchmark import samples
from harness.benchmark.bench import YES_OR_NO, Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from harness.benchmark.operators import REFERRING_CONTROLLERS
from harness.benchmark.probes import PROBES, probing
from harness.benchmark.subject import Assignment, Subject
from harness.usage import is_alive
from reconciler.local.client import Client

LIMIT = 120
RENEW_DEADLINE = 10  # The default.


@dataclass(frozen=True)
class Load:
    """An operator of `operators/starving.py`, whose objects are in the cluster."""

    operator: str
    task: Assignment
    flags: tuple[str, ...] = ()
    workers: int = 1


@dataclass(frozen=True)
class Outcome:
    slowest_probe: float
    kept_lease: bool
    seconds: float  # From launch until the work was done.
    log: str  # Its end.


def referring(bench: Bench, namespaces: int) -> Load:
    def prepare(index: int) -> None:
        kube = bench.holding(f"selected-{index}", [samples.bare(index, secretName="password")])
        kube.patch("namespaces", kube.namespace, {"metadata": {"labels": {"among": among}}})

    among = str(namespaces)
    samples.in_parallel(prepare, range(namespaces))
    task = bench.assignment("", REFERRING_CONTROLLERS * namespaces)
    return Load("referring", task, (f"--namespace-selector=among={among}",))


def selecting(bench: Bench, runs: int, cached: int) -> Load:
    """One object in 100 matches, so the work is in the dispatcher's search, not in the worker."""
    data = {f"SETTING_{n}": f"value-of-setting-{n}" for n in range(120)}
    tiers = [{0: "b", 100: "c"}.get(number % 200, "a") for number in range(cached)]
    maps = [samples.config_map(number, data, tier=tier) for number, tier in enumerate(tiers)]
    owners = [samples.bare(index, matches=cached - tiers.count("a")) for index in range(runs)]
    kube = bench.holding(f"selecting-{runs}-{cached}", maps + owners)
    return Load("selecting", bench.assignment(kube.namespace, runs), (f"--threads={runs}",))


def shouting(bench: Bench, runs: int, lines: int) -> Load:
    owners = [samples.bare(index, lines=lines) for index in range(runs)]
    kube = bench.holding(f"shouting-{runs}-{lines}", owners)
    return Load("shouting", bench.assignment(kube.namespace, runs), workers=4)


def endure(
    bench: Bench,
    contender: Contender,
    load: Load,
    *flags: str,
    renew_deadline: float = RENEW_DEADLINE,
) -> Outcome:
    # The last runtime was killed, and this one would wait for its Lease to run out.
    leases = bench.stored("leases", 0)
    leases.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/leases/leases")
    flags += (
        *load.flags,
        PROBES,
        "--leader-elect",
        "--leader-elect-resource-namespace=leases",
        f"--leader-elect-renew-deadline={renew_deadline}s",
    )
    operator, size = f"starving:{load.operator}", load.workers
    with start(bench, contender, load.task, *flags, workers=size, operator=operator) as subject:
        subject.wait(lambda: len(subject.workers()) == size)
        workers = subject.workers()
        with probing(subject) as waits:
            seconds = subject.finished_at(LIMIT) - subject.launched
            # A flood may drop the log line about a lost Lease, but the loss kills the workers.
            kept = _renews(subject, leases, renew_deadline) and all(map(is_alive, workers))
        what = "did its work" if seconds < math.inf else "did not finish"
        return Outcome(max(waits), kept, seconds, subject.describe(what))


def _renews(subject: Subject, leases: Client, within: float) -> bool:
    """Waits for two renewals, since the first may have been sent before the work ended."""
    seen: set[str] = set()

    def has_renewed() -> bool:
        seen.update(one["spec"].get("renewTime") for one in leases.list("leases"))
        return len(seen) > 2

    return subject.wait_at_most(2 * within, has_renewed, interval=0.2)


def _readings(title: str, outcome: Outcome) -> Readings:
    return {
        Figure(f"{title}: slowest probe", "ms"): 1e3 * outcome.slowest_probe,
        Figure(f"{title}: Lease kept", YES_OR_NO, more_is_better=True): outcome.kept_lease,
        Figure(f"{title}: from launch until all have run", "s"): outcome.seconds,
    }


def references(bench: Bench, contender: Contender) -> Readings:
    load = referring(bench, bench.scaled(300))
    return _readings("20 controllers over 300 namespaces", endure(bench, contender, load))


def selectors(bench: Bench, contender: Contender) -> Readings:
    load = selecting(bench, bench.scaled(400), bench.scaled(4000))
    return _readings("400 lists of 4,000 objects at once", endure(bench, contender, load))


def stderr(bench: Bench, contender: Contender) -> Readings:
    load = shouting(bench, 16, bench.scaled(250_000))
    return _readings("4 million lines on stderr", endure(bench, contender, load))


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {
    workload.__name__: workload for workload in (references, selectors, stderr)
}
