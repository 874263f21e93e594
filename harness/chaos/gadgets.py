"""The objects whose handlers burden the runtime. `workload.py` says what each role does."""

import contextlib
import itertools
import random
import threading
from typing import Any

from harness.chaos.records import CHILD_LABEL, Role
from reconciler.errors import ApiError, NotFound
from reconciler.local.client import Client, Object

KIND = "gadgets.example.com"
EDIT_INTERVAL = 3.0

SLOW = {f"slow-{seconds}": seconds for seconds in range(6, 17, 2)}
PARENTS = [f"parent-{number}" for number in range(3)]
LISTERS = [f"lister-{number}" for number in range(6)]
# Each asks to run again until the healing, so it is always owed a run.
HEALTHY_KEYS = [f"default/{name}" for name in (*SLOW, *PARENTS, *LISTERS)]


class Gadgets:
    """Thread-safe."""

    def __init__(self, kube: Client, seed: int) -> None:
        self._kube = kube
        self._chance = random.Random(f"gadgets {seed}")
        self._revisions = itertools.count(1)
        self.seen_children: set[tuple[str, str]] = set()  # Each is a name and a UID.

    def objects(self) -> list[Object]:
        return self._kube.list(KIND)

    def children(self) -> list[Object]:
        found = self._kube.list("configmaps", labels=CHILD_LABEL)
        self.seen_children |= {(it["metadata"]["name"], it["metadata"]["uid"]) for it in found}
        return found

    def touch_all(self) -> None:
        """Create or edit each of the healthy ones."""
        for name, seconds in SLOW.items():
            self.put(name, "slow", seconds=seconds)
        for name in PARENTS:
            self.put(name, "parent")
        for name in LISTERS:
            self.put(name, "list")

    def keep_editing(self, until: threading.Event) -> None:
        while not until.wait(EDIT_INTERVAL):
            with contextlib.suppress(ApiError):  # The server is down.
                self.put(self._chance.choice(PARENTS), "parent")
                self.children()

    def put(self, name: str, role: Role, **spec: Any) -> None:
        metadata = {"name": name, "labels": {"role": role}}
        gadget = {"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": metadata}
        self._kube.apply(gadget | {"spec": {"revision": next(self._revisions), **spec}})

    def delete(self, name: str) -> None:
        with contextlib.suppress(NotFound):  # The answer to an earlier try was lost.
            self._kube.delete(KIND, name)
