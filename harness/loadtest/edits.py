"""Creating the objects, and editing them at a steady rate."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from reconciler.local.client import Client

CONNECTIONS = 16


@dataclass(frozen=True)
class Edit:
    key: str
    revision: int
    sent: float


def create_objects(kube: Client, names: Sequence[str], labels: dict[str, str]) -> None:
    def create(name: str) -> None:
        metadata = {"name": name, "labels": labels}
        data = {"revision": "0"}
        kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(create, names))  # An error or Ctrl-C cancels those not yet sent.


def edit_steadily(
    kube: Client, names: Sequence[str], rate: float, duration: float, pause: Callable[[], None]
) -> list[Edit]:
    """Edit the objects in turn, calling `pause` meanwhile. A slow server gets fewer edits."""
    start, stop = time.monotonic(), threading.Event()
    edits: list[Edit] = []

    # An object belongs to one lane, so its revisions reach the server in order.
    def edit_lane(lane: int) -> None:
        revision = 1
        while True:
            for index in range(lane, len(names), CONNECTIONS):
                due = ((revision - 1) * len(names) + index) / rate
                if due >= duration or stop.wait(start + due - time.monotonic()):
                    return
                sent = time.monotonic()
                kube.patch("configmaps", names[index], {"data": {"revision": str(revision)}})
                edits.append(Edit(f"{kube.namespace}/{names[index]}", revision, sent))
            revision += 1

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        try:
            lanes = [pool.submit(edit_lane, lane) for lane in range(min(CONNECTIONS, len(names)))]
            while time.monotonic() - start < duration or not edits:
                for finished in filter(lambda lane: lane.done(), lanes):
                    finished.result()
                pause()
        finally:
            stop.set()
    for finished in lanes:
        finished.result()
    return edits
