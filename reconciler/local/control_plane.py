"""A throwaway Kubernetes control plane on loopback: real etcd and API server, but no kubelet."""

import secrets
import shlex
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from reconciler.errors import ApiError, SetupError
from reconciler.kube.access import Access
from reconciler.local import component
from reconciler.local.binaries import find_binaries
from reconciler.local.client import Client
from reconciler.local.component import Component
from reconciler.local.conversions import beside_registered_conversion
from reconciler.local.credentials import write_keys, write_kubeconfig
from reconciler.local.manifests import read_manifests
from reconciler.process.watchdog import Watchdog

_READY_TIMEOUT = 120.0  # Seconds. It takes about five on an idle machine.
_PORT_ATTEMPTS = 5
_CRD = "CustomResourceDefinition"
APPLIED_FIRST = (_CRD, "Namespace")


class _PortTaken(SetupError):
    pass


class LocalControlPlane:
    """Its processes and files go with `stop`, or with this process, however that ends.

    The attributes are set by `start`. Every credential here is an administrator's.
    """

    directory: Path  # Private to this user. Holds each program's log, as `<program>.log`.
    kubeconfig: Path
    kubectl: Path
    server: str
    token: str
    ca_file: Path
    client: Client

    def __init__(self) -> None:
        self._cleanup: ExitStack | None = None
        self._running: dict[Path, Component] = {}  # By program.

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Install the programs if need be, and return when the API server is ready."""
        if self._cleanup is not None:
            raise RuntimeError("This control plane is already running. Call stop() first.")
        self._binaries = find_binaries()
        self._cleanup = ExitStack()
        try:
            self._prepare_directory(self._cleanup)
            self._start_etcd()
            self._start_on_free_port(self._cleanup)
        except OSError as error:
            self.stop()
            raise SetupError(
                f"Cannot start the local control plane: {error}. "
                "Check that TMPDIR is writable and that the programs are built for this machine."
            ) from error
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        cleanup, self._cleanup = self._cleanup, None
        if cleanup is not None:
            with cleanup:
                self._kill(*self._running)

    def hint(self) -> str:
        command = [str(self.kubectl), "--kubeconfig", str(self.kubeconfig), "get", "namespaces"]
        folder = shlex.quote(str(self.kubectl.parent))
        exports = f'KUBECONFIG={shlex.quote(str(self.kubeconfig))} PATH="$PATH":{folder}'
        return (
            f"The local control plane is ready at {self.server}\n"
            f"Kubeconfig: {self.kubeconfig}\n"
            f"Try: {shlex.join(command)}\n"
            f"Or, for plain kubectl in another shell: export {exports}"
        )

    def check(self) -> None:
        """Raise SetupError, with the end of its log, if a program has exited by itself."""
        for path, program in self._running.items():
            if program.running:
                continue
            self._kill(path)
            if path == self._binaries.api_server and "address already in use" in program.log_tail:
                raise _PortTaken(
                    f"Another program took port {self._port} from the local API server. Try again."
                )
            raise program.failure("exited")

    def apply(self, paths: Sequence[Path]) -> None:
        """Apply the manifests in these files and folders, as `apply_objects` does."""
        self.apply_objects(read_manifests(paths))

    def apply_objects(self, objects: Sequence[dict[str, Any]]) -> None:
        """Apply namespaces and CRDs, wait until the new kinds are served, then apply the rest."""
        first = [obj for obj in objects if obj["kind"] in APPLIED_FIRST]
        rest = [obj for obj in objects if obj["kind"] not in APPLIED_FIRST]
        crds = [obj for obj in map(self._apply, first) if obj["kind"] == _CRD]
        for crd in crds:
            self._wait_until_served(crd["metadata"]["name"])
        if crds:  # Left alone, the garbage collector takes up to 30 s to learn of a new kind.
            self._restart_controller_manager()
        for obj in rest:
            self._apply(obj)

    def stop_api_server(self) -> None:
        """Kill it, as a crash would. etcd keeps the objects."""
        self._kill(self._binaries.controller_manager, self._binaries.api_server)

    def start_api_server(self) -> None:
        """Bring it back with the same port and credentials, unless it is running."""
        if self._binaries.api_server not in self._running:
            self._launch_api_server()
            self._finish_starting()

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def _prepare_directory(self, cleanup: ExitStack) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="reconciler-cluster-")).absolute()
        self._watchdog = Watchdog(remove=self.directory)
        cleanup.callback(self._watchdog.close)
        self.kubeconfig = self.directory / "kubeconfig"
        self.kubectl = self._binaries.kubectl
        self.token = secrets.token_hex(24)
        self.ca_file = self.directory / "certs" / "apiserver.crt"  # The server writes it.
        write_keys(self.directory, openssl=self._binaries.openssl, token=self.token)

    def _start_etcd(self) -> None:
        for stale_socket in self.directory.glob("*.sock:0"):  # Left by an etcd that was killed.
            stale_socket.unlink()
        self._launch(self._binaries.etcd, component.etcd_arguments(self._binaries.etcd))

    def _start_on_free_port(self, cleanup: ExitStack) -> None:
        # A port is only known to have been free a moment ago.
        for attempt in range(1, _PORT_ATTEMPTS + 1):
            self._port = _free_port()
            self._launch_api_server()
            try:
                # The key is written after the certificate, so by then the certificate is whole.
                self._wait(self.ca_file.with_suffix(".key").exists, what="write its certificate")
                self._connect(cleanup)
                self._finish_starting()
                return
            except _PortTaken:
                if attempt == _PORT_ATTEMPTS:
                    raise

    def _launch_api_server(self) -> None:
        self._launch(self._binaries.api_server, component.api_server_arguments(self._port))

    def _connect(self, cleanup: ExitStack) -> None:
        self.server = f"https://127.0.0.1:{self._port}"
        write_kubeconfig(
            self.kubeconfig, server=self.server, ca_file=self.ca_file, user={"token": self.token}
        )
        bearer, ca_file = f"Bearer {self.token}", str(self.ca_file)
        self.client = Client(Access(server=self.server, authorization=bearer, ca_file=ca_file))
        cleanup.callback(self.client.close)

    def _finish_starting(self) -> None:
        self._wait(self._is_ready, what="become ready")
        self._restart_controller_manager()

    def _restart_controller_manager(self) -> None:
        if program := self._binaries.controller_manager:
            self._kill(program)
            self._launch(program, component.controller_manager_arguments())

    def _launch(self, program: Path, arguments: list[str]) -> None:
        self._running[program] = Component(
            program, arguments, directory=self.directory, watchdog=self._watchdog
        )

    def _kill(self, *programs: Path | None) -> None:
        for program in programs:
            if program in self._running:
                self._running.pop(program).kill()

    def _wait(self, condition: Callable[[], bool], *, what: str) -> None:
        deadline = time.monotonic() + _READY_TIMEOUT
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                api_server = self._running[self._binaries.api_server]
                raise api_server.failure(f"did not {what} within {_READY_TIMEOUT:.0f} s")
            time.sleep(0.05)

    def _is_ready(self) -> bool:
        try:
            self.client.request("GET", "/readyz", retry=False)
            self.client.request("GET", "/api/v1/namespaces/default", retry=False)
        except ApiError:
            return False
        return True

    def _apply(self, obj: dict[str, Any]) -> dict[str, Any]:
        try:
            if obj["kind"] == _CRD:
                obj = beside_registered_conversion(self.client, obj)
            return self.client.apply(obj)
        except (ApiError, SetupError, ValueError) as error:
            raise SetupError(
                f"Cannot apply {obj['kind']} {obj['metadata']['name']}: {error}\n"
                "Correct its manifest, or add the CRD or namespace that it needs."
            ) from error

    def _wait_until_served(self, crd_name: str) -> None:
        def is_served() -> bool:
            crd = self.client.get("customresourcedefinitions.apiextensions.k8s.io", crd_name)
            conditions = crd.get("status", {}).get("conditions") or []
            match {condition["type"]: condition for condition in conditions}:
                case {"NamesAccepted": {"status": "False", "message": message}}:
                    raise SetupError(f"CRD {crd_name} is not served: {message}. Rename it.")
                case {"Established": {"status": "True"}}:
                    group, plural = crd["spec"]["group"], crd["spec"]["names"]["plural"]
                    return all(
                        self.client.serves(f"{plural}.{version['name']}.{group}")
                        for version in crd["spec"]["versions"]
                        if version["served"]
                    )
            return False

        self._wait(is_served, what=f"serve {crd_name}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
