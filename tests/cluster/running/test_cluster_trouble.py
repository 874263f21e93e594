"""What is wrong with the cluster is reported, and what can pass is retried. No token gets out."""

import socket

import psutil
import pytest
from support.command import run_command
from support.objects import config_map, crd, custom_object
from support.operators import RECORDER
from support.processes import descendant_pids

from reconciler.local.credentials import write_kubeconfig
from reconciler.testing import eventually


def the_one_line(operator):
    assert operator.wait(timeout=60) == 1
    (line,) = [line for line in operator.log.splitlines() if " INFO " not in line]
    assert line.startswith("Error: ")
    return line


@pytest.mark.parametrize("content", [None, "users: [{token: hunter2hunter2"])
def test_a_missing_or_broken_kubeconfig_gets_one_line(lab, tmp_path, content):
    kubeconfig = tmp_path / "config"
    if content:
        kubeconfig.write_text(content)
    line = the_one_line(lab.run(RECORDER, kubeconfig=kubeconfig, wait=False))
    assert str(kubeconfig) in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("flags", "says"),
    [(["--controllers", "gizmos"], "Choose from: widgets"), (["--concurrency", "x=1"], "neither")],
)
def test_a_flag_that_does_not_fit_the_operator_gets_one_line(lab, flags, says):
    assert says in the_one_line(lab.run(RECORDER, *flags, wait=False))


def test_a_selector_that_the_server_refuses_gets_one_line(lab):
    source = RECORDER.replace('("widgets")', '("widgets", fields="spec.size=1")')
    line = the_one_line(lab.run(source, wait=False))
    assert "spec.size" in line and "Mend labels= or fields=" in line


def test_a_manifest_that_the_local_cluster_refuses_is_named(lab):
    manifest = lab.write("{apiVersion: v1, kind: ConfigMap, metadata: {name: No_Good}}", "a.yaml")
    flags = ("--local", "--apply", manifest)
    result = run_command("run", lab.write(RECORDER), *flags, cwd=lab.directory)
    *_, cause, cure = result.stderr.splitlines()
    assert "No_Good" in cause and "Correct its manifest" in cure
    assert result.returncode == 1


def test_an_unreachable_server_is_reported_once_and_retried(lab, control_plane, tmp_path):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))  # Ours, and closed until it listens.
        address = f"127.0.0.1:{port.getsockname()[1]}"
        kubeconfig = write_kubeconfig(
            tmp_path / "config",
            server=f"https://{address}",
            ca_file=control_plane.ca_file,
            user={"token": "unused"},
        )
        operator = lab.run(RECORDER, kubeconfig=kubeconfig, wait=False)
        operator.wait_for_log(f"{address}.*Retrying", timeout=60)
        port.listen()
        port.settimeout(30)
        with port.accept()[0]:
            assert len(operator.log.splitlines()) == 1
            assert operator.stop() == 0


def test_an_unknown_kind_is_reported_with_the_closest_names_and_awaited(
    lab, kube, namespace, control_plane
):
    group = f"{namespace}.example.com"
    source = RECORDER.replace('"widgets"', f'"sprockets.{group}"')
    operator = lab.run(
        f"{source}\n    app.reconcile('confgmaps', name='typo')(widgets)", wait=False
    )
    operator.wait_for_log("confgmaps.*configmaps.*Waiting for it", timeout=60)
    operator.wait_for_log("sprockets.*Waiting for it")
    control_plane.apply_objects([crd("Sprocket", group=group)])
    kube.create(custom_object("Sprocket", "a", group=group))
    lab.wait_for_records(name="a")
    assert operator.stop() == 0
    assert "Traceback" not in operator.log


CHATTY = """
    import subprocess, sys

    @app.reconcile("configmaps", labels="chatty")
    def chatty(obj, ctx):
        from kubernetes.client import CoreV1Api

        secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"a": "open-sesame"}}
        ctx.apply({**secret, "metadata": {"name": "s"}})
        CoreV1Api(ctx.api_client).read_namespaced_secret("s", obj["metadata"]["namespace"])
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        record(child=child.pid)
        if ctx.attempt == 1:
            ctx.create({**secret, "metadata": {"name": "Not_Valid"}})
"""


def test_no_token_or_secret_reaches_a_log_an_argument_or_an_environment(
    lab, kube, proxy, control_plane
):
    proxy.on("watch", "configmaps", times=1).answer(401)
    kube.create(config_map("a", labels={"chatty": "yes"}))
    operator = lab.run(CHATTY, "--log-level", "debug", kubeconfig=proxy.kubeconfig)
    child = lab.wait_for_records(2)[-1]["child"]
    proxy.watch("configmaps")
    operator.wait_for_log("Not_Valid")

    def exposed():
        try:
            pids = [operator.pid, *descendant_pids(operator.pid)]
            return {pid: psutil.Process(pid).as_dict(["cmdline", "environ"]) for pid in pids}
        except psutil.NoSuchProcess:  # A login has just ended.
            return None

    processes = eventually(exposed)
    assert processes[child]["environ"]
    assert operator.stop() == 0
    assert " DEBUG " in operator.log
    for secret in (control_plane.token, "open-sesame", "b3Blbi1zZXNhbWU"):
        assert secret not in f"{operator.log} {processes}"
