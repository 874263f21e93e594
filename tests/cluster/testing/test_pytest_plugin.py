"""The plugin as another project meets it: found through its entry point, with no conftest.py."""

import subprocess
import sys

from support.command import write_files

import reconciler.testing
from reconciler.testing import Client, ControlPlane, OperatorProcess


def run_pytest(folder):
    command = [sys.executable, "-m", "pytest", "-q"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=180)


UNRELATED = """
import sys

def test_unrelated(request):
    assert request.config.pluginmanager.has_plugin("reconciler")
    ours = {name for name in sys.modules if name.split(".")[0] == "reconciler"}
    assert ours == {
        "reconciler", "reconciler.errors", "reconciler.testing", "reconciler.testing.plugin",
        "reconciler.version",
    }
    heavy = {"aiohttp", "kubernetes", "msgspec", "psutil", "rattler", "urllib3", "yaml", "zmq"}
    assert not heavy & sys.modules.keys()
"""


def test_a_project_that_uses_no_fixture_imports_next_to_nothing(tmp_path):
    write_files(tmp_path, {"test_unrelated.py": UNRELATED})
    result = run_pytest(tmp_path)
    assert result.returncode == 0, result.stdout
    assert "warning" not in result.stdout


NOISY = """
from reconciler import Operator

app = Operator("noisy")

@app.reconcile("configmaps")
def maps(obj, ctx):
    ctx.log.info("Saw %s", obj["data"]["word"])
"""
MANIFEST = "{apiVersion: v1, kind: Namespace, metadata: {name: from-a-file}}"
FAILING = """
def test_fails(control_plane, kube, run_operator):
    control_plane.apply("namespace.yaml")
    control_plane.restart_api_server()
    assert kube.get("namespaces", "from-a-file") and control_plane.kubectl.exists()
    operator = run_operator("noisy.py")
    data = {"word": "x" * 5}
    kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data})
    operator.wait_for_log("Saw", timeout=60)
    raise RuntimeError("on " + "purpose")
"""


def test_a_failing_test_shows_the_operators_log(tmp_path):
    write_files(tmp_path, {"noisy.py": NOISY, "namespace.yaml": MANIFEST, "test_a.py": FAILING})
    output = run_pytest(tmp_path).stdout
    assert "RuntimeError: on purpose" in output
    assert "Saw xxxxx" in output.partition("Log of operator")[2]


def test_the_public_surface_grows_only_on_purpose():
    def names(thing):
        return " ".join(name for name in dir(thing) if not name.startswith("_"))

    assert names(reconciler.testing) == (
        "Client ControlPlane FakeAsyncContext FakeContext MemberCluster MemberClusters "
        "OperatorProcess RunOperator Shake eventually review round_trip"
    )
    assert names(ControlPlane) == (
        "apply apply_objects client install_crds kubeconfig kubectl restart_api_server"
    )
    assert (
        names(OperatorProcess) == "kill log pid running send_signal settle stop wait wait_for_log"
    )
    assert names(Client) == (
        "apply close create delete get in_namespace list make_failed make_ready patch patch_status "
        "request serves"
    )
