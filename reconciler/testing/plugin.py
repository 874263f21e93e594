"""The pytest fixtures. Nothing heavy is imported or started until a test asks for it."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from reconciler.errors import ApiError, SetupError

if TYPE_CHECKING:
    from reconciler.local.client import Client
    from reconciler.testing.cluster import ControlPlane
    from reconciler.testing.members import MemberClusters
    from reconciler.testing.process import OperatorProcess, RunOperator
    from reconciler.testing.shaking.fixture import Shake

_OPERATORS: pytest.StashKey[list[OperatorProcess]] = pytest.StashKey()


@pytest.fixture(scope="session")
def control_plane() -> Iterator[ControlPlane]:
    """A real API server on loopback, shared by the tests of one pytest process."""
    from reconciler.local.control_plane import LocalControlPlane
    from reconciler.testing.cluster import ControlPlane

    plane = LocalControlPlane()
    try:
        plane.start()
    except SetupError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    yield ControlPlane(plane)
    plane.stop()


@pytest.fixture
def namespace(control_plane: ControlPlane) -> Iterator[str]:
    """The name of a fresh namespace, whose deletion begins when the test ends."""
    created = control_plane.client.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}}
    )
    name = created["metadata"]["name"]
    yield name
    with contextlib.suppress(ApiError):  # The test may have deleted it, or stopped the server.
        control_plane.client.delete("namespaces", name)


@pytest.fixture
def kube(control_plane: ControlPlane, namespace: str) -> Client:
    """An administrator's client, whose default namespace is the test's."""
    return control_plane.client.in_namespace(namespace)


@pytest.fixture
def ready_workloads(control_plane: ControlPlane) -> Iterator[None]:
    """While the test runs, workloads become ready a second after each change."""
    from reconciler.local.ready_workloads import ReadyWorkloads

    with ReadyWorkloads(control_plane.client):
        yield


@pytest.fixture
def run_operator(
    request: pytest.FixtureRequest,
    control_plane: ControlPlane,
    namespace: str,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[RunOperator]:
    """`run_operator(target, *flags, env=None, kubeconfig=None, scoped=True, rbac=False)`.

    It watches only the test's namespace, unless flags or `env` choose or `scoped` is false.
    With `rbac`, it has only the permissions that `reconciler manifests` would give it.
    """
    from reconciler.testing.process import FOR_TESTS, OperatorProcess, remove_hooks

    started = request.node.stash.setdefault(_OPERATORS, [])
    accounts = contextlib.ExitStack()

    def run(
        target: str | Path,
        *flags: object,
        env: Mapping[str, str] | None = None,
        kubeconfig: Path | None = None,
        scoped: bool = True,
        rbac: bool = False,
    ) -> OperatorProcess:
        folder, env = tmp_path_factory.mktemp("operator"), {**FOR_TESTS, **(env or {})}
        if rbac:
            if kubeconfig:
                raise ValueError("rbac=True makes a kubeconfig of its own. Drop kubeconfig=.")
            from reconciler.testing.permissions import generated_account

            admin = control_plane.client.in_namespace(namespace)
            account = generated_account(admin, control_plane.kubeconfig, folder, target, flags, env)
            kubeconfig = accounts.enter_context(account)
        options = [f"--kubeconfig={kubeconfig or control_plane.kubeconfig}", *map(str, flags)]
        flags_choose = any(option.startswith(("-n", "--namespace")) for option in options)
        env_chooses = any(name.startswith("RECONCILER_NAMESPACE") for name in env or ())
        if scoped and not (flags_choose or env_chooses):
            options += ["-n", namespace]
        log_file = folder / "operator.log"
        process = OperatorProcess(["run", str(target), *options], log_file=log_file, env=env)
        started.append(process)
        return process

    yield run
    for process in started:
        process.kill()  # A drain could take as long as the handler that a test left hanging.
    accounts.close()
    if started:
        remove_hooks(control_plane.client)


@pytest.fixture
def member_cluster(kube: Client) -> Iterator[MemberClusters]:
    """`member_cluster(name, labels)` starts another control plane, and adds its Secret."""
    from reconciler.testing.members import MemberClusters

    with contextlib.ExitStack() as cleanup:
        yield MemberClusters(kube, cleanup)


@pytest.fixture
def shake(request: pytest.FixtureRequest, control_plane: ControlPlane) -> Shake:
    """`shake(target, story)` plays the story with a fault at each of the operator's writes."""
    from reconciler.testing.shaking.fixture import Shake

    return Shake(control_plane, request.config)


# The older kind of wrapper, since this loads into whichever pytest is installed beside it.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        for process in item.stash.get(_OPERATORS, []):
            report.sections.append((f"Log of operator {process.pid}", process.log))
