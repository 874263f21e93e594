import json
import os
import re
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from support.command import run_command
from support.etcd import restore_etcd, save_etcd
from support.objects import config_map, crd, custom_object, gadget, names, widget
from support.processes import descendant_pids, is_gone

from cluster.stages.test_readiness import workload
from reconciler.errors import Conflict, NotFound, SetupError
from reconciler.local import control_plane as control_plane_module
from reconciler.local.binaries import find_binaries
from reconciler.local.control_plane import LocalControlPlane
from reconciler.local.manifests import read_manifests
from reconciler.testing import OperatorProcess, eventually


def test_cluster_command_applies_a_folder_and_leaves_nothing_after_sigkill(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(custom_object("Kite", "red", namespace="park")))
    park = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "park"}}
    (tmp_path / "b.yaml").write_text(yaml.safe_dump_all([crd("Kite"), None, park]))
    cluster = OperatorProcess(["cluster", "--apply", str(tmp_path)], log_file=tmp_path / "log")
    try:
        suggestion = shlex.split(cluster.wait_for_log("^Try: (.*)\n", timeout=300)[1])
        kubectl = [*suggestion[:3], f"--cache-dir={tmp_path / 'cache'}"]
        listed = subprocess.check_output([*kubectl, "get", "kites", "-n", "park", "-o", "name"])
        assert listed == b"kite.example.com/red\n"
        directory = Path(suggestion[2]).parent
        assert directory.stat().st_mode & 0o777 == 0o700
        children = descendant_pids(cluster.pid)
        assert len(children) >= 3
        cluster.send_signal(signal.SIGKILL)
        eventually(lambda: all(map(is_gone, children)))
        assert not directory.exists()
    finally:
        cluster.kill()


def test_moves_off_a_taken_port_restores_a_backup_and_stops_clean(monkeypatch):
    with socket.socket() as squatter:
        squatter.bind(("127.0.0.1", 0))
        taken = squatter.getsockname()[1]
        ports, free_port = [taken], control_plane_module._free_port
        monkeypatch.setattr(
            control_plane_module, "_free_port", lambda: ports.pop() if ports else free_port()
        )
        others = set(descendant_pids(os.getpid()))
        with LocalControlPlane() as plane:
            assert not plane.server.endswith(f":{taken}")
            plane.client.create(config_map("before"))
            backup = save_etcd(plane)
            plane.client.create(config_map("after"))
            restore_etcd(plane, backup)
            assert names(plane.client.list("configmaps")) == ["before"]
    assert set(descendant_pids(os.getpid())) <= others
    assert not plane.directory.exists()


def test_restart_keeps_objects_and_garbage_collection(control_plane, kube):
    uid = kube.create(widget("owner"))["metadata"]["uid"]
    owner = {"apiVersion": "example.com/v1", "kind": "Widget", "name": "owner", "uid": uid}
    kube.create(config_map("child", ownerReferences=[owner]))
    control_plane.restart_api_server()
    assert names(kube.list("cm")) == ["child"]
    kube.delete("widgets", "owner")
    eventually(lambda: not kube.list("cm"))


@pytest.mark.parametrize(("kind", "build"), [("Widget", widget), ("Gadget", gadget)])
def test_client_writes_reads_and_reports_failures(kube, kind, build):
    kube.create(build("a", {"size": 1}))
    kube.apply(build("b", labels={"tier": "web"}))
    kube.patch(kind, "a", {"spec": {"colour": "red"}})
    kube.patch(kind, "a", [{"op": "remove", "path": "/spec/size"}])
    kube.patch_status(kind, "a", {"ready": True})
    stored = kube.get(kind, "a")
    assert (stored["spec"], stored["status"]) == ({"colour": "red"}, {"ready": True})
    assert names(kube.list(kind, labels="tier=web")) == ["b"]
    with pytest.raises(Conflict):
        kube.create(build("a"))
    kube.delete(kind, "a")
    with pytest.raises(NotFound):
        kube.get(kind, "a")


def test_client_deletes_a_job_at_once_and_with_its_dependents(kube):
    uid = kube.create(workload("Job"))["metadata"]["uid"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": uid}
    kube.create(config_map("child", ownerReferences=[owner]))
    kube.delete("jobs", "a")
    assert not kube.list("jobs")
    eventually(lambda: not kube.list("cm"))


def test_rejected_object_is_named(control_plane):
    with pytest.raises(SetupError, match=r"Cannot apply ConfigMap lost: .*nowhere"):
        control_plane.apply_objects([config_map("lost", namespace="nowhere")])


@pytest.mark.parametrize(
    ("text", "complaint"), [("a: [", "is not valid YAML"), ("kind: Pod", "Give it apiVersion")]
)
def test_bad_manifest_is_named(tmp_path, text, complaint):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(SetupError, match=rf"bad\.yaml.*{complaint}"):
        read_manifests([tmp_path])


def test_incomplete_kubebuilder_assets_are_explained(tmp_path):
    result = run_command("cluster", cwd=tmp_path, env={"KUBEBUILDER_ASSETS": str(tmp_path)})
    assert result.returncode == 1
    assert re.fullmatch(r"Error: .* no executable etcd.*KUBEBUILDER_ASSETS.*\n", result.stderr)


def test_program_that_exits_is_reported_with_its_log(tmp_path, monkeypatch):
    openssl = find_binaries().openssl
    (tmp_path / "openssl").symlink_to(openssl)
    for name in ("etcd", "kube-apiserver", "kubectl"):
        (tmp_path / name).write_text("#!/bin/sh\necho out of luck; exit 3\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    plane = LocalControlPlane()
    with pytest.raises(SetupError, match=r"exited\..*\nout of luck"):
        plane.start()
    assert not plane.directory.exists()
