"""The cluster's user: it edits, deletes and recreates the objects."""

import contextlib
import itertools
import random
import threading
import time
from collections import Counter

from harness.chaos.schedule import is_calm
from reconciler.errors import ApiError, NotFound
from reconciler.local.client import Client, Object

KIND = "widgets.example.com"
CALM_RATE = 0.25  # Edits cost most of the CPU, and test little while no key changes hands.
SLOW_EVERY = 4
SLOW_SECONDS = 10.0  # Far longer than a Lease, so that a fence which fails shows as an overlap.


class Editor:
    def __init__(self, kube: Client, seed: int, objects: int) -> None:
        self.counts: Counter[str] = Counter()
        self.held: set[str] = set()  # UIDs that had the finalizer when they were to be deleted.
        self.forced: set[str] = set()  # UIDs whose finalizer we may have removed.
        self._kube = kube
        self._chance = random.Random(f"edits {seed}")
        self._names = [f"widget-{number}" for number in range(objects)]
        self._revisions = itertools.count(1)

    def objects(self) -> list[Object]:
        return self._kube.list(KIND)

    def touch_all(self) -> None:
        """Give every name a new state that is quick to reconcile."""
        for name in self._names:
            spec = {"revision": next(self._revisions), "seconds": 0, "requeue": False}
            self._change(name, spec, "edit")

    def keep_editing(self, rate: float, until: threading.Event) -> None:
        chance, start = self._chance, time.monotonic()
        while not until.wait(
            chance.expovariate(rate * (CALM_RATE if is_calm(time.monotonic() - start) else 1))
        ):
            number = chance.randrange(len(self._names))
            seconds = chance.choice([0, 0.02, 0.1, 0.5]) if number % SLOW_EVERY else SLOW_SECONDS
            requeue = chance.random() < 0.1 and seconds < SLOW_SECONDS
            spec = {"revision": next(self._revisions), "seconds": seconds, "requeue": requeue}
            [action] = chance.choices(["edit", "delete", "replace"], [80, 14, 6])
            # A lost race, or the server is down. What counts is the cluster's state at the end.
            with contextlib.suppress(ApiError):
                self._change(self._names[number], spec, action)

    def _change(self, name: str, spec: Object, action: str) -> None:
        try:
            metadata = self._kube.get(KIND, name)["metadata"]
        except NotFound:
            self._create(name, spec)
            self.counts["create"] += 1
            return
        if action == "edit":
            self._kube.patch(KIND, name, {"spec": spec})
        else:
            self._delete(metadata)
        if action == "replace":  # At once, under whatever run the old object is in.
            self.forced.add(metadata["uid"])
            with contextlib.suppress(NotFound):
                self._kube.patch(KIND, name, {"metadata": {"finalizers": None}})
            self._create(name, spec)
        self.counts[action] += 1

    def _create(self, name: str, spec: Object) -> None:
        widget = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}}
        self._kube.create(widget | {"spec": spec})

    def _delete(self, metadata: Object) -> None:
        if metadata.get("finalizers"):
            self.held.add(metadata["uid"])
        # Without the precondition, the server may overlook a finalizer that is added meanwhile.
        options = {"preconditions": {"resourceVersion": metadata["resourceVersion"]}}
        path = f"/apis/example.com/v1/namespaces/{metadata['namespace']}/widgets"
        self._kube.request("DELETE", f"{path}/{metadata['name']}", options)
