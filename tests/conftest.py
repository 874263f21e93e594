"""This project's fixtures, on top of those of the package's plugin."""

import contextlib
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.accounts import Account, create_account_token
from support.certified_plane import CertifiedPlane
from support.command import run_command
from support.fleet import Fleet
from support.lab import Lab
from support.objects import SHARED_CRDS

from harness.proxy.server import FaultProxy


def pytest_configure():
    # `scripts/test &` and nohup ignore these. Children would inherit that, but not a handler.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """The long tests start first, and the quick ones are left to even out the end."""
    rank = {"slow": -1, "unit": 1}
    items.sort(key=lambda item: rank.get(item.nodeid.removeprefix("tests/").partition("/")[0], 0))


@pytest.fixture(scope="session")
def control_plane():
    """The whole of it, where users get only its public part."""
    with CertifiedPlane() as plane:
        plane.apply_objects(SHARED_CRDS)
        yield plane


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch, tmp_path):
    """Code that falls back on the default kubeconfig must not find the developer's cluster."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture(autouse=True)
def _api_server_back_up(request):
    """A test that fails while the shared API server is stopped must not fail those after it."""
    plane = "control_plane" in request.fixturenames and request.getfixturevalue("control_plane")
    yield
    if plane:
        plane.start_api_server()


@pytest.fixture
def temp():
    """A folder that can hold unix sockets, for which `tmp_path` is too long."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def lab(temp, tmp_path_factory, run_operator):  # `temp` is first, so that it outlasts operators.
    return Lab(tmp_path_factory.mktemp("lab"), run_operator)


@pytest.fixture
def fleet(lab, kube, run_operator):
    return Fleet(lab, kube, run_operator)


@pytest.fixture
def kubectl(control_plane, namespace, tmp_path):
    """`kubectl(*arguments)` runs in the test's namespace, must succeed, and gives its output."""
    command = [control_plane.kubectl, "--kubeconfig", control_plane.kubeconfig, "-n", namespace]
    command += ["--cache-dir", tmp_path / "cache"]
    return lambda *words, **how: subprocess.check_output([*command, *words], text=True, **how)


@pytest.fixture
def plan(control_plane, namespace, tmp_path):
    """`plan(target, *flags)` runs `reconciler plan` in the test's namespace."""
    where = [f"--kubeconfig={control_plane.kubeconfig}", "-n", namespace]

    def run(target, *flags, cwd=tmp_path):
        return run_command("plan", target, *where, *flags, cwd=cwd)

    return run


@pytest.fixture
def make_proxy(control_plane, tmp_path):
    with contextlib.ExitStack() as proxies:
        yield lambda: proxies.enter_context(contextlib.closing(FaultProxy(control_plane, tmp_path)))


@pytest.fixture
def proxy(make_proxy):
    return make_proxy()


@pytest.fixture
def service_account(control_plane, kube):
    """`service_account(name)` makes an account, with no permissions, in the test's namespace."""

    def create(name="operator"):
        token = create_account_token(kube, name)
        kubeconfig = control_plane.kubeconfig_for({"token": token}, kube.namespace)
        return Account(kube, name, token, kubeconfig)

    return create
