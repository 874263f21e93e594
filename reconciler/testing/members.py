"""What the `member_cluster` fixture gives."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from reconciler.errors import ApiError
from reconciler.local.client import Client
from reconciler.local.control_plane import LocalControlPlane
from reconciler.manifests.member_secret import labels_in, member_secret


class MemberCluster(Client):
    """An administrator's client of another control plane, in a namespace named as the test's."""

    def __init__(self, plane: LocalControlPlane, namespace: str) -> None:
        vars(self).update(vars(plane.client.in_namespace(namespace)))
        self._plane = plane

    @property
    def kubeconfig(self) -> Path:
        return self._plane.kubeconfig

    def stop(self) -> None:
        """Kill its API server. Its objects stay."""
        self._plane.stop_api_server()

    def start(self) -> None:
        self._plane.start_api_server()


class MemberClusters:
    """The type of the `member_cluster` fixture."""

    def __init__(self, home: Client, cleanup: contextlib.ExitStack) -> None:
        self._home, self._cleanup = home, cleanup

    def __call__(
        self, name: str, labels: str | Mapping[str, str], *, namespace: str | None = None
    ) -> MemberCluster:
        """Without `namespace`, the Secret goes wherever `run_operator` may have its own."""
        wanted, home = labels_in(labels) if isinstance(labels, str) else dict(labels), self._home
        plane = self._cleanup.enter_context(LocalControlPlane())
        plane.client.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home.namespace}}
        )
        for place in [namespace] if namespace else ["default", home.namespace]:
            home.in_namespace(place).apply(member_secret(name, wanted, str(plane.kubeconfig), None))
            self._cleanup.callback(self._remove, name, place)
        return MemberCluster(plane, home.namespace)

    def _remove(self, name: str, namespace: str) -> None:
        with contextlib.suppress(ApiError):
            self._home.delete("secrets", name, namespace=namespace)
