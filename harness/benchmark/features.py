"""What two features cost: routing by label selectors, and the `kubernetes` package's models."""

import json
from collections.abc import Callable
from typing import Any

from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from harness.benchmark.replay import Replay
from harness.benchmark.samples import name_of
from harness.benchmark.subject import cpu_seconds_of


class SelectingReplay(Replay):
    """Each sample selects one label that all have, and one that only it has."""

    def _render(self, index: int, revision: int) -> bytes:
        sample = json.loads(super()._render(index, revision))
        labels = {"app": "storefront", "instance": name_of(index)}
        sample["metadata"]["labels"] |= labels
        sample["spec"]["selector"] = {"matchLabels": labels}
        return json.dumps(sample, separators=(",", ":")).encode()


def selecting(bench: Bench, contender: Contender) -> Readings:
    """As many events with few selectors as with many. The worker is paused, so nothing runs."""
    costs, events = {}, bench.scaled(50_000)
    for selectors in (100, 10_000):
        objects = bench.scaled(selectors)
        passes = max(events // objects, 1)
        with (
            bench.replayed(objects, passes, SelectingReplay) as (server, task),
            start(bench, contender, task, workers=1, operator="selecting") as subject,
        ):
            subject.wait_for_revision(1)
            subject.wait_until_quiet()
            [worker] = subject.workers()
            worker.suspend()
            before = cpu_seconds_of(subject.process)
            server.released.set()
            subject.wait_until_quiet()
            costs[selectors] = (cpu_seconds_of(subject.process) - before) / (objects * passes)
            worker.resume()
            subject.wait_for_revision(1 + passes)  # Only the selectors can have woken the keys.
    return {
        Figure(f"Dispatcher's CPU for an event among {selectors:,} selectors", "µs"): 1e6 * cost
        for selectors, cost in costs.items()
    }


def models(bench: Bench, contender: Contender) -> Readings:
    readings: Readings = {}
    objects = bench.scaled(500)
    kube = bench.holding("models", (_deployment(bench, index) for index in range(objects)))
    task = bench.assignment(kube.namespace, objects)
    for form in ("dicts", "models"):
        with start(bench, contender, task, workers=1, operator=f"deployments_as_{form}") as subject:
            subject.wait_for_revision(1, objects=1)
            began, ended = subject.board.starts[0], subject.board.ends[0]
            subject.wait_until_quiet()
            readings |= {
                Figure(f"Reading a Deployment, with {form}", "µs"): 1e6 * (ended - began) / objects,
                Figure(f"From launch to the first run, with {form}", "s"): began - subject.launched,
                Figure(f"Memory with 500 Deployments, with {form}", "MiB"): subject.mebibytes(),
            }
    return readings


def _deployment(bench: Bench, index: int) -> dict[str, Any]:
    spec, labels = bench.model["spec"], {"app": name_of(index)}
    container = {"name": "shop", "image": spec["image"], "env": spec["env"]}
    container["resources"] = {"requests": spec["resources"]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name_of(index)},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {
    workload.__name__: workload for workload in (selecting, models)
}
