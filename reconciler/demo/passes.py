"""One pass of the demo: fresh Websites, reconciled by a given number of workers."""

import time
from dataclasses import dataclass
from pathlib import Path

from reconciler import Resource, Struct, custom_resource
from reconciler.demo.display import Display
from reconciler.local.client import Client
from reconciler.testing.recorded_operator import run_recorded
from reconciler.testing.run_checks import Violation, busy_seconds, find_violations, worker_shares

OPERATOR = Path(__file__).with_name("websites.py")
KIND = "websites.demo.example.com"
REGIONS = [f"{area}-{n}" for area in ("af", "ap", "eu", "sa", "us") for n in (1, 2, 3)]
EDITED_WEBSITES = 5
EDITS_EACH = 10
EDIT_PAUSE = 0.05  # Spreads the edits over several runs, so that they arrive during them.


class WebsiteSpec(Struct):
    image: str
    replicas: int
    regions: list[str]


@custom_resource(group="demo.example.com", version="v1")
class Website(Resource):
    spec: WebsiteSpec


@dataclass(frozen=True)
class Pass:
    workers: int
    seconds: float
    rate: float
    shares: list[float]
    violations: list[Violation]


def create_websites(admin: Client, namespace: str, count: int) -> Client:
    """Returns a client for their namespace."""
    admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    kube = admin.in_namespace(namespace)
    spec = {"image": "nginx:1.27", "replicas": 1, "regions": REGIONS}
    site = {"apiVersion": "demo.example.com/v1", "kind": "Website", "spec": spec}
    for number in range(count):
        kube.create(site | {"metadata": {"name": f"site-{number}"}})
    return kube


def run_pass(kube: Client, kubeconfig: Path, workers: int, display: Display) -> Pass:
    names = [site["metadata"]["name"] for site in kube.list(KIND)]
    generations = {f"{kube.namespace}/{name}": 1 for name in names}
    flags = [f"--kubeconfig={kubeconfig}", f"--namespace={kube.namespace}", f"--workers={workers}"]
    # Threads that pass the GIL from core to core slow a lone worker, and flatter the speed-up.
    flags.append("--threads=1")
    label = "1 worker" if workers == 1 else f"{workers} workers"
    with run_recorded(OPERATOR, flags) as operator:
        with display.step(f"Starting `reconciler run --workers {workers}`"):
            operator.wait_until_started()
        with display.bar(label, len(names)) as progress:
            drained = operator.wait_for(generations, progress=progress)
        timed = [run for run in operator.runs if run.succeeded]
        if drained:
            # Not timed: edits coalesce, so each pass would do a different amount of work.
            with display.step("Editing Websites while they run, to check the order"):
                generations |= _edit_rapidly(kube, names[:EDITED_WEBSITES])
                operator.wait_for(generations)
    seconds = busy_seconds(timed)
    return Pass(
        workers,
        seconds,
        rate=len(timed) / seconds if timed else 0.0,
        shares=worker_shares(timed, workers),
        violations=find_violations(operator.runs, generations),
    )


def _edit_rapidly(kube: Client, names: list[str]) -> dict[str, int]:
    generations = {}
    for edit in range(EDITS_EACH):
        for name in names:
            site = kube.patch(KIND, name, {"spec": {"replicas": edit + 2}})
            generations[f"{kube.namespace}/{name}"] = site["metadata"]["generation"]
        time.sleep(EDIT_PAUSE)
    return generations
