"""What the `control_plane` fixture gives: the part of the local control plane that is public."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconciler.api.operator import registry_of

if TYPE_CHECKING:
    from reconciler.api.operator import Operator
    from reconciler.local.client import Client
    from reconciler.local.control_plane import LocalControlPlane


class ControlPlane:
    """A real API server on loopback. Made by the fixture, which also stops it."""

    def __init__(self, plane: "LocalControlPlane") -> None:
        self._plane = plane

    @property
    def kubeconfig(self) -> Path:
        """An administrator's."""
        return self._plane.kubeconfig

    @property
    def kubectl(self) -> Path | None:
        """The program, unless the folder that KUBEBUILDER_ASSETS names lacks it."""
        return self._plane.kubectl

    @property
    def client(self) -> "Client":
        """An administrator's, for fixtures that outlive one test and its `kube`."""
        return self._plane.client

    def apply(self, paths: str | Path | Iterable[str | Path]) -> None:
        """Apply manifest files or folders, and wait until the CRDs among them are served."""
        several = [paths] if isinstance(paths, str | Path) else paths
        self._plane.apply([Path(path) for path in several])

    def apply_objects(self, objects: Iterable[dict[str, Any]]) -> None:
        """Like `apply`, for objects."""
        self._plane.apply_objects(list(objects))

    def install_crds(self, operator: "Operator") -> None:
        """Apply the CRDs of the operator's typed resources, and wait until they are served."""
        self._plane.apply_objects(registry_of(operator).crds())

    def restart_api_server(self) -> None:
        """Break every watch and connection, and return once it serves again."""
        self._plane.restart_api_server()
