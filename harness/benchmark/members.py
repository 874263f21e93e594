"""What each member cluster costs, and what silent ones cost the keys at home."""

from collections.abc import Callable

from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import median_latency, start
from harness.benchmark.contenders import OURS, Contender
from harness.benchmark.member_replay import replayed_members
from harness.benchmark.resting import SHARE, share_of_a_core


def members(bench: Bench, contender: Contender) -> Readings:
    """One member is the baseline, since the first also loads the code for all."""
    if contender.name != OURS:
        return {}
    namespace = f"members-{next(bench.revisions)}"
    kube, names, readings = bench.stored(namespace, 2), list[str](), {}
    task = bench.assignment(namespace, 2)
    with (
        replayed_members(bench.plane) as server,
        start(bench, contender, task, workers=1, operator="members") as subject,
    ):

        def grow_to(count: int) -> tuple[float, float]:
            while len(names) < count:
                names.append(f"m{len(names)}")
                server.add(kube, names[-1], bench.folder)
            subject.wait(lambda: subject.log.read_text().count("has joined") >= count)
            subject.wait_until_quiet()
            return share_of_a_core(subject, bench.shortened(16)), subject.mebibytes()

        first_cpu, first_memory = grow_to(1)
        for title in (10, 100):
            cpu, memory = grow_to(max(bench.scaled(title), len(names) + 1))
            further = len(names) - 1
            readings[Figure(f"Memory for each of {title} members", "MiB")] = (
                memory - first_memory
            ) / further
            readings[Figure(f"Idle CPU for each of {title} members", SHARE)] = (
                cpu - first_cpu
            ) / further
        readings[Figure("An edit at home beside 100 members", "ms")] = median_latency(
            bench, kube, subject
        )
        server.silent = set(names[::2])
        subject.wait(lambda: subject.log.read_text().count("is unreachable") >= len(server.silent))
        readings[Figure("An edit at home while 50 of them are silent", "ms")] = median_latency(
            bench, kube, subject
        )
    return readings


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {"members": members}
