"""The control plane and the objects that all runs of one benchmark share."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ROOT
from harness.benchmark import samples
from harness.benchmark.replay import Replay, serving
from harness.benchmark.subject import Assignment
from reconciler.local.client import Client
from reconciler.local.control_plane import LocalControlPlane


@dataclass(frozen=True)
class Figure:
    title: str
    unit: str
    more_is_better: bool = False


YES_OR_NO = "yes or no"  # A unit, whose readings are True or False.

Readings = dict[Figure, float]  # A time is infinite if we gave up waiting for its end.


class Bench:
    def __init__(self, plane: LocalControlPlane, scale: float) -> None:
        self.plane = plane
        # Contenders run here, and find their operators but not this checkout's `reconciler`.
        self.folder: Path = plane.directory
        (self.folder / "harness").symlink_to(ROOT / "harness")
        self.revisions = itertools.count(2)  # For edits. They rise from run to run.
        self.scale = scale
        self._namespaces: dict[str, Client] = {}
        plane.apply_objects([samples.CRD])
        self.model = samples.create(self.stored("model", 0), 0)

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 2)

    def shortened(self, seconds: float) -> float:
        return seconds * min(self.scale, 1)

    def stored(self, namespace: str, objects: int, first: int = 0) -> Client:
        """A namespace on the real server, filled on first use."""
        if namespace not in self._namespaces:
            indexes = range(first, first + objects)
            client = samples.create_namespace(self.plane.client, namespace, indexes)
            self._namespaces[namespace] = client
        return self._namespaces[namespace]

    def holding(self, namespace: str, objects: Iterable[dict[str, Any]]) -> Client:
        """Like `stored`, for objects of any kind."""
        if namespace not in self._namespaces:
            samples.in_parallel(self.stored(namespace, 0).create, objects)
        return self._namespaces[namespace]

    def assignment(self, namespace: str, objects: int) -> Assignment:
        return Assignment(kubeconfig=self.plane.kubeconfig, namespace=namespace, objects=objects)

    @contextlib.contextmanager
    def replayed(
        self, objects: int, passes: int = 0, kind: type[Replay] = Replay
    ) -> Iterator[tuple[Replay, Assignment]]:
        replay, kubeconfig = kind(self.model, objects, passes), self.folder / "replay.kubeconfig"
        with serving(replay, self.plane, kubeconfig):
            yield (
                replay,
                Assignment(kubeconfig=kubeconfig, namespace=replay.namespace, objects=objects),
            )
