"""An operator as users write them: it reads two objects, applies three and sets a condition."""

import base64
import contextlib
import itertools
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from harness.benchmark import samples
from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from harness.benchmark.subject import Subject, cpu_seconds_of
from harness.proxy.server import FaultProxy
from reconciler.local.client import Client

SETTLED = Figure("CPU for a typical run that changes nothing", "ms")
DISPATCHER_SETTLED = Figure("Dispatcher's CPU for a typical run that changes nothing", "µs")
CHANGING = Figure("CPU for a typical run that changes one child", "ms")
NEW = Figure("CPU for a new object with three children", "ms")
RESTART = Figure("Writes after a restart, with one child that has drifted", "requests")

MEASURED_SECONDS = 6

_WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(?:configmaps|samples)".*'
    r'verb="(?:APPLY|PATCH|POST|PUT)".*\} (\S+)$',
    re.MULTILINE,
)


def typical(bench: Bench, contender: Contender) -> Readings:
    objects = bench.scaled(300)
    # Each has objects of its own, since each manages fields under a name of its own.
    namespace = f"typical-{contender.name}"
    kube = _with_inputs(bench, namespace, objects)
    task = bench.assignment(namespace, objects)
    resync = ["--resync-period=1s"] * contender.is_ours

    resyncing = replace(task, resync=1)
    with start(bench, contender, resyncing, *resync, workers=2, operator="typical") as subject:
        subject.wait_for_revision(1)
        subject.wait(lambda: _all_are_ready(kube), interval=1)
        readings = _settled(bench, contender, subject)

    drifted = f"{samples.name_of(0)}-web"
    kube.patch("configmaps", drifted, {"data": {"SETTING_0": "drifted"}})
    writes = writes_so_far(kube)
    with start(bench, contender, task, workers=2, operator="typical") as subject:
        subject.wait_for_revision(1)
        subject.wait(lambda: kube.get("configmaps", drifted)["data"]["SETTING_0"] != "drifted")
        subject.wait_until_quiet()
        readings[RESTART] = writes_so_far(kube) - writes

        before, revision = subject.cpu_seconds(), next(bench.revisions)
        for index in range(objects):
            samples.edit(kube, index, revision)
        subject.wait_for_revision(revision)
        subject.wait(lambda: _all_are_ready(kube), interval=1)
        subject.wait_until_quiet()
        readings[CHANGING] = 1e3 * (subject.cpu_seconds() - before) / objects
    return readings


def new(bench: Bench, contender: Contender) -> Readings:
    """Objects arrive one at a time. The first few open the connections, and are not counted."""
    warm, objects = 10, bench.scaled(200)
    kube = _with_inputs(bench, f"new-{next(bench.revisions)}", 0)
    task = bench.assignment(kube.namespace, warm + objects)
    with start(bench, contender, task, workers=2, operator="typical") as subject:
        for first, last in ((0, warm), (warm, warm + objects)):
            before = subject.cpu_seconds()
            for index in range(first, last):
                kube.create(samples.whole(index))
                subject.wait(lambda index=index: subject.board.runs[index], interval=0.002)  # type: ignore[misc]
            subject.wait(lambda: _all_are_ready(kube), interval=0.3)
            subject.wait_until_quiet()
        return {NEW: 1e3 * (subject.cpu_seconds() - before) / objects}


def converging(bench: Bench, contender: Contender) -> Readings:
    """A backlog of new objects in one worker, while a proxy delays each request."""
    readings, objects = {}, bench.scaled(200)
    for delay, threads in itertools.product((5, 20), (8, 16, 32)):
        kube = _with_inputs(bench, f"converging-{next(bench.revisions)}", objects)
        with contextlib.closing(FaultProxy(bench.plane, bench.folder)) as proxy:
            proxy.on("patch").before(lambda request, delay=delay: time.sleep(delay / 1e3))  # type: ignore[misc]
            task = replace(bench.assignment(kube.namespace, objects), kubeconfig=proxy.kubeconfig)
            flag = f"--threads={threads}"
            with start(bench, contender, task, flag, workers=1, operator="typical") as subject:
                subject.wait_for_revision(1)
                seconds = max(subject.board.ends) - min(subject.board.starts)
        title = f"New objects with {delay} ms more for a request, on {threads} threads"
        readings[Figure(title, "a second", more_is_better=True)] = objects / seconds
    return readings


def _with_inputs(bench: Bench, namespace: str, objects: int) -> Client:
    kube = bench.stored(namespace, objects)
    for obj in _inputs():
        kube.apply(obj)
    return kube


def _settled(bench: Bench, contender: Contender, subject: Subject) -> Readings:
    def counts() -> tuple[float, float, float]:
        return sum(subject.board.runs), subject.cpu_seconds(), cpu_seconds_of(subject.process)

    def wait_for_another_round() -> None:
        earlier = list(subject.board.runs)
        subject.wait(lambda: all(map(float.__gt__, subject.board.runs, earlier)))

    wait_for_another_round()  # For the echoes of the last writes.
    before = counts()
    time.sleep(bench.shortened(MEASURED_SECONDS))
    wait_for_another_round()
    runs, total, dispatcher = (now - then for now, then in zip(counts(), before, strict=True))
    ours = {DISPATCHER_SETTLED: 1e6 * dispatcher / runs} if contender.is_ours else {}
    return {SETTLED: 1e3 * total / runs} | ours


def _inputs() -> list[dict[str, Any]]:
    secret = {"password": base64.b64encode(b"not a real password").decode()}
    settings = {f"SETTING_{number}": f"value-of-setting-{number}" for number in range(17)}
    return [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": secret},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "common"}, "data": settings},
    ]


def _all_are_ready(kube: Client) -> bool:
    return all(
        [one["observedGeneration"] for one in obj.get("status", {}).get("conditions", ())]
        == [obj["metadata"]["generation"]]
        for obj in kube.list(samples.KIND)
    )


def writes_so_far(kube: Client) -> float:
    """By the API server's own count, so that no runtime has to be asked."""
    return sum(map(float, _WRITES.findall(kube.request("GET", "/metrics").decode())))


FOR_EVERY_RUNTIME: dict[str, Callable[[Bench, Contender], Readings]] = {
    "typical": typical,
    "new": new,
}
WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {"converging": converging}
