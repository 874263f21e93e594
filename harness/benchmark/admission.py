"""The time that a mutating hook adds to a create, when idle and beside CPU-bound reconciles."""

import base64
import contextlib
import shutil
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.benchmark.bench import Bench, Figure, Readings
from harness.benchmark.comparisons import start
from harness.benchmark.contenders import Contender
from reconciler.errors import ApiError
from reconciler.local.client import Client
from reconciler.registration.names import CONFIGURATIONS

IDLE = Figure("Time that a hook adds to a create, when idle", "ms")
LOADED = Figure("The same at the 99th percentile, beside CPU-bound reconciles", "ms")


def admission(bench: Bench, contender: Contender) -> Readings:
    if contender.name == "cloudcoil":
        return {}
    objects = bench.scaled(750)
    kube, certificates = bench.stored("admission", objects), bench.folder / "hook-certificates"
    certificates.mkdir(exist_ok=True)
    shutil.copy(bench.plane.ca_file, certificates / "tls.crt")
    shutil.copy(bench.plane.ca_file.with_suffix(".key"), certificates / "tls.key")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    task = replace(bench.assignment("admission", objects), cpu=0.02, hook_port=port)
    flags = [f"--webhook-bind-address=127.0.0.1:{port}", f"--webhook-cert-dir={certificates}"]
    path = "/mutate/mark" if contender.is_ours else "/mark"
    with (
        _registered(bench, f"https://127.0.0.1:{port}{path}"),
        start(
            bench, contender, task, *flags * contender.is_ours, workers=1, operator="hooked"
        ) as subject,
    ):
        subject.wait(lambda: _answers(kube))
        loaded = [_pair(kube)]
        while not all(subject.board.revisions):
            loaded.append(_pair(kube))
        subject.wait_until_quiet()
        idle = [_pair(kube) for _ in range(bench.scaled(300))]
    slowest = sorted(hooked for hooked, _ in loaded)[len(loaded) * 99 // 100]
    return {
        IDLE: 1e3 * statistics.median(hooked - plain for hooked, plain in idle),
        LOADED: 1e3 * (slowest - statistics.median(plain for _, plain in loaded)),
    }


@contextlib.contextmanager
def _registered(bench: Bench, url: str) -> Iterator[None]:
    resource, kube = CONFIGURATIONS["mutate"], bench.plane.client
    bundle = base64.b64encode(bench.plane.ca_file.read_bytes()).decode()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "mark.benchmark.example.com",
        "clientConfig": {"url": url, "caBundle": bundle},
        "rules": [rule | {"operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {"hooked": "yes"}},
        "timeoutSeconds": 30,
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    head = {"apiVersion": resource.api_version, "kind": resource.kind}
    kube.create(head | {"metadata": {"name": "benchmark"}, "webhooks": [webhook]})
    try:
        yield
    finally:
        kube.delete(resource.name, "benchmark")


def _create(kube: Client, hooked: str) -> bytes:
    """A dry run, which meets the hook but not the disk."""
    body = {"metadata": {"name": "new", "labels": {"hooked": hooked}}, "data": {"a": "b"}}
    url = f"/api/v1/namespaces/{kube.namespace}/configmaps"
    return kube.request("POST", url, body, query={"dryRun": "All"}, retry=False)


def _answers(kube: Client) -> bool:
    with contextlib.suppress(ApiError):
        return b'"marked"' in _create(kube, "yes")
    return False


def _pair(kube: Client) -> tuple[float, float]:
    """The seconds for a create with the hook, and for one without."""
    times = []
    for hooked in ("yes", "no"):
        time.sleep(0.005)
        began = time.monotonic()
        assert (b'"marked"' in _create(kube, hooked)) == (hooked == "yes")
        times.append(time.monotonic() - began)
    return times[0], times[1]


WORKLOADS: dict[str, Callable[[Bench, Contender], Readings]] = {"admission": admission}
