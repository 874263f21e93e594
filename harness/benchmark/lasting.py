"""What a loop for each object costs, and what each replica keeps with shards by namespace."""

import contextlib
import json
import subprocess
import time
from collections.abc import Callable
from typing import Any

from harness.benchmark import samples
from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from harness.benchmark.subject import Subject, cpu_seconds_of, running
from harness.commits import environment
from reconciler.local.client import Client

SHARDS = 12
SELECTOR = "--namespace-selector=benchmark=shards"


def daemons(bench: Bench, contender: Contender) -> Readings:
    if contender.name == "cloudcoil":
        return {}
    objects, seconds = bench.scaled(10_000), bench.shortened(20)
    # Each has its own, since kopf puts a finalizer on them.
    namespace = f"daemons-{contender.name}"
    bench.holding(namespace, map(samples.bare, range(objects)))
    task = bench.assignment(namespace, objects)
    with start(bench, contender, task, workers=1, operator="daemons") as subject:
        subject.wait_for_revision(1)
        subject.wait_until_quiet()
        before = subject.cpu_seconds()
        time.sleep(seconds)
        share = (subject.cpu_seconds() - before) / seconds
        return {
            Figure("Memory with 10,000 async daemons", "MiB"): subject.mebibytes(),
            Figure("CPU while they sleep", "% of a core"): 100 * share,
        }


def shards(bench: Bench, contender: Contender) -> Readings:
    places = _tenants(bench, max(bench.scaled(300), 24), bench.scaled(50_000))
    by_namespace = [f"--replica-shards={SHARDS}", "--shard-by=namespace"]
    readings: Readings = {}
    for title, count, flags in (("one replica alone", 1, []), ("three replicas", 3, by_namespace)):
        most = [
            max(column)
            for column in zip(*_measure(bench, contender, places, count, flags), strict=True)
        ]
        names = (
            *(("Cached objects", "% of all"), ("Events received", "% of all")),
            *(("Watches", "watches"), ("Dispatcher's memory", "MiB")),
            ("Dispatcher's CPU for 3,000 edits", "s"),
        )
        for (name, unit), value in zip(names, most, strict=True):
            readings[Figure(f"{name}, the most of {title}", unit)] = value
    return readings


def _tenants(bench: Bench, namespaces: int, objects: int) -> list[Client]:
    """The client for each object's namespace, by the object's number."""
    clients = []
    for number in range(namespaces):
        name = f"shard-tenant-{number}"
        numbers = range(number, objects, namespaces)
        clients.append(bench.holding(name, (samples.bare(one, revision=1) for one in numbers)))
        bench.plane.client.patch(
            "namespaces", name, {"metadata": {"labels": {"benchmark": "shards"}}}
        )
    return [clients[number % namespaces] for number in range(objects)]


def _measure(
    bench: Bench, contender: Contender, places: list[Client], count: int, flags: list[str]
) -> list[tuple[float, ...]]:
    with contextlib.ExitStack() as stack:
        replicas: dict[str, Subject] = {}
        for number in range(count):
            folder = bench.folder / f"replica-{count}-{number}"
            if not folder.exists():
                folder.mkdir()
                (folder / "harness").symlink_to(bench.folder / "harness")
            control = f"--control={folder / 'control'}"
            command = [*contender.command(""), SELECTOR, control, *flags]
            replicas[control] = stack.enter_context(
                running(command, bench.assignment("", len(places)), folder)
            )

        def is_settled() -> bool:
            found = [_status(contender, control) for control in replicas]
            held = [[it["state"] for it in one.get("leases", ()) if it["state"]] for one in found]
            is_even = count == 1 or held == [["serving"] * (SHARDS // count)] * count
            return is_even and sum(map(_cached, found)) == len(places)

        for subject in replicas.values():
            subject.wait(is_settled, interval=1)
            subject.wait_until_quiet()
        before = [(sum(one.board.runs), cpu_seconds_of(one.process)) for one in replicas.values()]
        edited, revision = range(min(bench.scaled(3000), len(places))), next(bench.revisions)
        samples.in_parallel(lambda index: samples.edit(places[index], index, revision), edited)
        rows = []
        for (control, subject), (runs, cpu) in zip(replicas.items(), before, strict=True):
            subject.wait_until_quiet()
            spent, status = cpu_seconds_of(subject.process) - cpu, _status(contender, control)
            # Its watches cover only its own keys, so each event that it receives is one run.
            received = 100 * (sum(subject.board.runs) - runs) / len(edited)
            size = subject.process.memory_info().rss / 2**20
            cached = 100 * _cached(status) / len(places)
            rows.append((cached, received, len(status["watches"]), size, spent))
        return list(rows)


def _cached(status: dict[str, Any]) -> int:
    return sum(it["objects"] for it in status.get("watches", ()) if it["resource"] == samples.KIND)


def _status(contender: Contender, control: str) -> dict[str, Any]:
    command = contender.reconciler("status", "--json", control)
    done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    return {} if done.returncode else dict(json.loads(done.stdout))


FOR_EVERY_RUNTIME: dict[str, Callable[[Bench, Contender], Readings]] = {"daemons": daemons}
WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {"shards": shards}
