"""Where the control plane's programs are, installing them on first use."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from reconciler.errors import SetupError
from reconciler.local.packages import installed_prefix

KUBERNETES_VERSION = "1.34.3"
# conda-forge does not build every release for every platform, so the nearest one stands in: a
# later one if there is any. The last entry takes whatever is left that is recent enough.
_OTHER_VERSIONS = (*(f"1.{minor}.*" for minor in (34, 35, 36, 37, 33, 32, 31, 30)), ">=1.29")
_BRING_YOUR_OWN = (
    "To use programs of your own, set KUBEBUILDER_ASSETS to a folder that holds etcd, "
    "kube-apiserver and kubectl."
)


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
    prefix = installed_prefix(
        f"kubernetes-{KUBERNETES_VERSION}",
        _packages(f"=={KUBERNETES_VERSION}"),
        "the local control plane (about 120 MB)",
        _BRING_YOUR_OWN,
        fallbacks=[_packages(version) for version in _OTHER_VERSIONS],
    )
    return _binaries_in(prefix / "bin", cure=f"Delete {prefix} to have it installed again.")


def _packages(version: str) -> list[str]:
    kubernetes = [f"kubernetes-server {version}", f"kubernetes-client {version}"]
    return [*kubernetes, "etcd >=3.4.16", "openssl"]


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
