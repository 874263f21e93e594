"""What a container asks of us, and the compose file's services, run without an engine."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import urllib.request

import psutil
import pytest
from support.command import RECONCILER, run_command
from support.objects import widget
from support.paths import ROOT

from cluster.operations.oncall import SOURCE
from reconciler.local.packages import installed_prefix
from reconciler.testing import eventually
from reconciler.testing.process import OperatorProcess


@pytest.fixture(scope="module")
def tools():
    return installed_prefix("test-tools", ["prometheus", "docker-compose"], "test tools") / "bin"


def compose_services(tools, **variables):
    command = [tools / "docker-compose", "--profile", "load", "config", "--format", "json"]
    env = {"HOME": str(tools), **variables}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=env))["services"]


def test_compose_publishes_only_on_loopback_and_builds_stages_that_exist(tools):
    services = compose_services(tools)
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"]
    assert services["loadtest"]["profiles"] == ["load"]
    dockerfile = (ROOT / "Dockerfile").read_text()
    assert f" AS {services['operator']['build']['target']}\n" in dockerfile
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    copied = {
        name for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.M) for name in line.split()
    }
    assert copied == kept
    assert all((ROOT / name).exists() for name in copied)


def test_each_service_runs_and_prometheus_scrapes_the_operator(
    tools, tmp_path, monkeypatch, request
):
    services, kubeconfig = compose_services(tools, WORKERS="3"), tmp_path / "kubeconfig"
    monkeypatch.chdir(ROOT)

    def outside(words):
        words = [word.replace("/cluster/", f"{tmp_path}/") for word in words]
        return [re.sub(r":808\d$", ":0", word) for word in words]

    def start(name):
        process = OperatorProcess(outside(services[name]["command"]), log_file=tmp_path / name)
        request.addfinalizer(process.kill)
        return process

    plane = start("control-plane")
    health_check = outside(services["control-plane"]["healthcheck"]["test"][1:])
    eventually(lambda: subprocess.call(health_check) == 0, timeout=120)
    operator = start("operator")
    address = operator.wait_for_log(r"/metrics on (\S+)\.", timeout=60)[1]

    shutil.copytree(ROOT / "monitoring", tmp_path / "monitoring")
    config = tmp_path / "monitoring" / "prometheus.yml"
    config.write_text(config.read_text().replace("127.0.0.1:8080", address))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        web = f"127.0.0.1:{probe.getsockname()[1]}"
    prometheus = subprocess.Popen(
        [tools / "prometheus", f"--config.file={config}", f"--web.listen-address={web}"],
        cwd=tmp_path,
    )
    request.addfinalizer(lambda: (prometheus.kill(), prometheus.wait()))

    load = outside(services["loadtest"]["entrypoint"])[1:]
    assert services["loadtest"]["command"] == ["--workers", "1,3"]
    small = ["--objects", "5", "--edits-per-second", "0"]
    subprocess.run([sys.executable, *load, *services["loadtest"]["command"], *small], check=True)

    def query(expression):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{web}/api/v1/query?query={expression}") as response:
                return [float(one["value"][1]) for one in json.load(response)["data"]["result"]]
        except OSError:
            return []

    eventually(lambda: sum(query("controller_runtime_reconcile_total")) >= 1, timeout=60)
    assert query("reconciler_worker_slots") == [16, 16, 16]
    rules = (ROOT / "monitoring" / "alerts.yml").read_text()
    assert all(map(query, set(re.findall(r"reconciler_(?!shards)\w+", rules))))
    assert operator.stop() == plane.stop() == 0
    assert not kubeconfig.exists()


def test_cluster_never_overwrites_a_kubeconfig_of_the_users(tmp_path):
    (tmp_path / "config").write_text("precious")
    for path, message in {"config": "config exists", "absent/config": "writable folder"}.items():
        result = run_command("cluster", "--write-kubeconfig", path, cwd=tmp_path)
        assert result.returncode == 1
        assert message in result.stderr
    assert (tmp_path / "config").read_text() == "precious"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has PID namespaces.")
def test_as_pid_1_on_a_read_only_root_it_reaps_orphans_and_stops_cleanly(
    lab, kube, control_plane, temp
):
    source = (
        SOURCE
        + """
        import subprocess
        subprocess.run("sleep 0.01 &", shell=True, capture_output=True)  # Leaves an orphan.
        record(name="after", writable=os.access(os.path.expanduser("~"), os.W_OK))
    """
    )
    writable = " && ".join(f"mount --bind {one} {one}" for one in (temp, lab.directory))
    script = f'{writable} && mount -o remount,bind,ro / && exec "$@"'
    namespaces = ["unshare", "--user", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]
    run = [RECONCILER, "run", lab.write(source), "--kubeconfig", control_plane.kubeconfig]
    with subprocess.Popen(
        [*namespaces, "sh", "-c", script, "sh", *run, "-n", kube.namespace, "--workers", "2"],
        env={**os.environ, "TMPDIR": str(temp), "HOME": "/"},
    ) as container:
        try:
            for name in "abc":
                kube.create(widget(name, {}))
            lab.wait_for_records(3, name="after", writable=False, timeout=60)
            [first] = psutil.Process(container.pid).children()
            eventually(lambda: len(first.children()) == 1)  # A zombie would count.
            status = run_command("status", cwd=temp, env={"TMPDIR": str(temp)})
            assert status.stdout.startswith("test: ready")
            first.terminate()
            assert container.wait(60) == 0
        finally:
            container.kill()
    assert list(temp.iterdir()) == []
