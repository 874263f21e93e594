"""Sprockets, which have daemons and groups, and judging what lasts."""

import contextlib
import itertools
import random
import threading
from collections.abc import Iterator, Sequence

from harness.chaos.records import StepRecord
from reconciler.errors import ApiError
from reconciler.local.client import Client, Object
from reconciler.testing.run_checks import Violation

KIND = "sprockets.example.com"
NAMES = [f"sprocket-{number}" for number in range(4)]
EDIT_INTERVAL = 0.7


class Sprockets:
    def __init__(self, kube: Client, seed: int, namespaces: Sequence[str]) -> None:
        self._kube = kube
        self._namespaces = namespaces
        self._chance = random.Random(f"sprockets {seed}")
        self._revisions = itertools.count(1)
        for name in namespaces:
            kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})

    def objects(self) -> list[Object]:
        return self._kube.list(KIND, namespace="")

    def touch_all(self) -> None:
        for namespace, name in itertools.product(self._namespaces, NAMES):
            self._put(namespace, name)

    def keep_editing(self, until: threading.Event) -> None:
        while not until.wait(EDIT_INTERVAL):
            namespace = self._chance.choice(self._namespaces)
            with contextlib.suppress(ApiError):  # The server is down, or the object is gone.
                if self._chance.random() < 0.1:
                    self._kube.delete(KIND, self._chance.choice(NAMES), namespace=namespace)
                for name in self._chance.sample(NAMES, 2):  # Together, so that they contend.
                    self._put(namespace, name)

    def _put(self, namespace: str, name: str) -> None:
        spec = {"revision": next(self._revisions), "group": self._chance.choice("ab")}
        head = {"apiVersion": "example.com/v1", "kind": "Sprocket"}
        self._kube.apply(head | {"metadata": {"name": name, "namespace": namespace}, "spec": spec})


def check_lasting(runs: Sequence[StepRecord], sprockets: Sequence[Object]) -> Iterator[Violation]:
    """At the end. That none overlap is judged with every other run."""
    running = [run for run in runs if run.outcome == "running" and run.lasts]
    wanted = {("task", "", 0)} | {
        ("daemon", one["metadata"]["uid"], one["spec"]["revision"]) for one in sprockets
    }
    found = {(run.step, run.uid, run.revision): run for run in running}
    for step, uid, revision in sorted(wanted - found.keys()):
        yield Violation("not running", f"{step} {uid}", f"none runs with revision {revision}")
    for state in sorted(found.keys() - wanted):
        yield Violation("still running", f"{state[0]} {found[state].key}", "its object has changed")
