"""One running program of the control plane, and the arguments that each is started with."""

import os
import platform
import subprocess
from pathlib import Path

from reconciler.errors import SetupError
from reconciler.process.watchdog import Watchdog

# Unix sockets in the private working directory: a loopback port would be open to every local user.
_ETCD_URL = "unix://etcd.sock:0"
_PEER_URL = "unix://peer.sock:0"
_GO_TUNING = ("GOGC", "GOMAXPROCS")


class Component:
    """A process of the control plane, with its log."""

    def __init__(
        self, program: Path, arguments: list[str], *, directory: Path, watchdog: Watchdog
    ) -> None:
        self.name = program.name
        self._log = directory / f"{self.name}.log"
        self._watchdog = watchdog
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [program, *arguments],
                cwd=directory,
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # So that Ctrl-C leaves it up while an operator drains.
            )
        watchdog.guard(self._process.pid)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def log_tail(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-10:])

    def failure(self, what_happened: str) -> SetupError:
        return SetupError(
            f"The local {self.name} {what_happened}. Check that the machine has memory and disk "
            f"to spare, and try again. Its log ends:\n{self.log_tail}"
        )

    def kill(self) -> None:
        # The data is throwaway, and a graceful API server waits a minute for open watches.
        self._process.kill()
        self._process.wait()
        self._watchdog.release(self._process.pid)


def _environment() -> dict[str, str]:
    """Next to nothing, because ETCD_*, KUBERNETES_* and proxy variables would redirect them."""
    environment = {"PATH": os.environ.get("PATH", os.defpath)}
    environment |= {name: os.environ[name] for name in _GO_TUNING if name in os.environ}
    if platform.machine() in ("arm64", "aarch64"):
        environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 refuses to start without it.
    return environment


def etcd_arguments(etcd: Path) -> list[str]:
    # Without progress notifications, a watch with no resourceVersion can answer 504.
    progress_flag = "--watch-progress-notify-interval"
    usage = subprocess.run([etcd, "--help"], capture_output=True, text=True, env=_environment())
    if progress_flag not in usage.stdout + usage.stderr:  # Before etcd 3.6.
        progress_flag = "--experimental-watch-progress-notify-interval"
    return [
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        f"{progress_flag}=1s",
        # A lone member has nobody to wait for before it elects itself.
        "--heartbeat-interval=20",
        "--election-timeout=200",
        f"--listen-client-urls={_ETCD_URL}",
        f"--advertise-client-urls={_ETCD_URL}",
        f"--listen-peer-urls={_PEER_URL}",
        f"--initial-advertise-peer-urls={_PEER_URL}",
        f"--initial-cluster=default={_PEER_URL}",
    ]


def api_server_arguments(port: int) -> list[str]:
    return [
        f"--etcd-servers={_ETCD_URL}",
        "--cert-dir=certs",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-account-key-file=sa.key",
        "--service-account-signing-key-file=sa.key",
        "--service-account-issuer=https://localhost",
        "--service-cluster-ip-range=10.0.0.0/16",
        "--disable-admission-plugins=ServiceAccount",
    ]


def controller_manager_arguments() -> list[str]:
    return [
        "--kubeconfig=kubeconfig",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=500",  # At the default of 20, a few tests at once would wait for it.
        "--kube-api-burst=500",
        "--controllers=garbage-collector-controller,namespace-controller,"
        "persistentvolumeclaim-protection-controller",  # Without it, no claim could be deleted.
    ]
