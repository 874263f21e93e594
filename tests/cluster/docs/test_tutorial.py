"""The tutorial's files and commands, taken from the page itself."""

import shlex
import subprocess
import sys

import pytest
import yaml
from support import manual
from support.command import run_command, write_files

from reconciler.testing import OperatorProcess, eventually


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = manual.files(manual.TUTORIAL)
    assert files.keys() == {"website.py", "blog.yaml", "test_website.py", "Dockerfile"}
    write_files(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def arguments_of(subcommand):
    shown = manual.commands(manual.TUTORIAL)
    return next(words[1:] for words in shown if words[:2] == ["reconciler", subcommand])


def test_its_tests_pass(project):
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stdout
    assert "2 passed" in result.stdout


def test_it_runs_locally_with_its_sample(project):
    operator = OperatorProcess(arguments_of("run"), log_file=project / "log")
    try:
        kubectl = shlex.split(operator.wait_for_log(r"^Try: (.*) get namespaces$", timeout=90)[1])
        command = [*kubectl, f"--cache-dir={project / 'cache'}", "get", "deployment", "blog"]
        eventually(lambda: subprocess.run(command, capture_output=True).returncode == 0, timeout=60)
        assert operator.stop() == 0
        assert "ERROR" not in operator.log
    finally:
        operator.kill()


def test_it_works_with_only_the_rights_in_its_manifests(
    project, control_plane, kube, service_account, run_operator
):
    account = service_account("websites")
    result = run_command(*arguments_of("manifests"), "-n", kube.namespace, cwd=project)
    assert result.returncode == 0, result.stderr
    objects = list(yaml.safe_load_all(result.stdout))
    control_plane.apply_objects(objects)
    (deployment,) = kube.list("deployments")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    run_operator(*container["args"][1:], kubeconfig=account.kubeconfig, scoped=False)

    kind = "websites.tutorial.example.com"
    kube.create(yaml.safe_load((project / "blog.yaml").read_text()))
    status = eventually(lambda: kube.get(kind, "blog")["status"], timeout=60)
    assert status["conditions"][0]["reason"] == "Starting"
    kube.delete(kind, "blog")
    eventually(lambda: not kube.list(kind))
    for obj in objects:
        if obj["kind"] in ("CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding"):
            kube.delete(obj["kind"], obj["metadata"]["name"])
