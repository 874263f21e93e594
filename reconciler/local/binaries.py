"""Where the control plane's programs are, installing them on first use."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from reconciler.errors import SetupError

KUBERNETES_VERSION = "1.34.3"
_PACKAGES = (
    f"kubernetes-server={KUBERNETES_VERSION}",
    f"kubernetes-client={KUBERNETES_VERSION}",
    "etcd",
    "openssl",
)
_BRING_YOUR_OWN = "set KUBEBUILDER_ASSETS to a folder that holds etcd, kube-apiserver and kubectl"


@dataclass(frozen=True)
class Binaries:
    etcd: Path
    api_server: Path
    kubectl: Path
    openssl: Path
    controller_manager: Path | None  # envtest's bundles have none.


def find_binaries() -> Binaries:
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return _binaries_in(
            Path(assets).absolute(),
            cure="Correct KUBEBUILDER_ASSETS, or unset it to have the programs installed for you.",
        )
    prefix = _cache_directory() / f"kubernetes-{KUBERNETES_VERSION}-{platform.machine()}"
    try:
        _ensure_installed(prefix)
    except OSError as error:
        raise SetupError(
            f"Cannot install the local control plane in {prefix}: {error.strerror}. "
            f"Set XDG_CACHE_HOME to a folder that you can write to, or {_BRING_YOUR_OWN}."
        ) from error
    return _binaries_in(prefix / "bin", cure=f"Delete {prefix} to have it installed again.")


def _binaries_in(folder: Path, *, cure: str) -> Binaries:
    def find(name: str) -> Path | None:
        return folder / name if shutil.which(folder / name) else None

    if missing := [name for name in ("etcd", "kube-apiserver", "kubectl") if not find(name)]:
        raise SetupError(f"{folder} has no executable {', '.join(missing)}. {cure}")
    openssl = find("openssl") or shutil.which("openssl")
    if openssl is None:
        raise SetupError("The local control plane needs openssl to make its keys. Put it on PATH.")
    return Binaries(
        etcd=folder / "etcd",
        api_server=folder / "kube-apiserver",
        kubectl=folder / "kubectl",
        openssl=Path(openssl).absolute(),
        controller_manager=find("kube-controller-manager"),
    )


def _cache_directory() -> Path:
    default = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or default).absolute() / "sharded-reconciler"


def _ensure_installed(prefix: Path) -> None:
    complete = prefix / ".complete"  # Written last, so an interrupted install is done again.
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / "install.lock", "w") as lock:
        print(
            f"Installing Kubernetes {KUBERNETES_VERSION} and etcd from conda-forge into {prefix} "
            "(first use only, about 120 MB)...",
            file=sys.stderr,
            flush=True,
        )
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        # In a process of its own, so that rattler's threads and memory do not stay with us.
        installer = subprocess.run(
            [sys.executable, "-P", "-m", "reconciler.local.installer", str(prefix), *_PACKAGES],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            pass_fds=[lock.fileno()],  # It keeps the lock even if we are killed.
        )
        if installer.returncode != 0:
            raise SetupError(
                f"Cannot install the local control plane: {installer.stderr.strip()[-1000:]}\n"
                f"Check that this machine can reach conda-forge, or {_BRING_YOUR_OWN}."
            )
        complete.touch()
