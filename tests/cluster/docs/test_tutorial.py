"""The tutorial's files and commands, taken from the page itself."""

import json
import re
import shlex
import subprocess
import sys
import zipfile

import pytest
from support import manual
from support.command import run_command, write_files
from support.helm import Helm
from support.odd_crd import odd_crd
from support.paths import ROOT

from reconciler.testing import OperatorProcess, eventually


def arguments_of(subcommand):
    shown = manual.commands(manual.TUTORIAL)
    return next(words[1:] for words in shown if words[:2] == ["reconciler", subcommand])


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    assert run_command(*arguments_of("new"), cwd=tmp_path).returncode == 0
    monkeypatch.chdir(tmp_path / "websites")
    return tmp_path / "websites"


@pytest.fixture
def project(fresh):
    write_files(fresh, manual.files(manual.TUTORIAL))
    return fresh


def run_tool(*words):
    done = subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_new_project_passes_its_checks_as_written(fresh, monkeypatch):
    run_tool("ruff", "check")
    run_tool("ruff", "format", "--check")
    # Generated classes join it here, since a start of mypy takes longer than all that it checks.
    (fresh / "crd.json").write_text(json.dumps(odd_crd()))
    assert run_command("classes", "crd.json", "-o", "websites/odd.py", cwd=fresh).returncode == 0
    monkeypatch.setenv("MYPYPATH", str(ROOT))  # It cannot follow an editable installation.
    run_tool("mypy", f"--cache-dir={ROOT / '.mypy_cache'}")  # The linters have filled it.
    assert "3 passed" in run_tool("pytest", "-q")


def test_its_wheel_is_the_whole_runtime(fresh):
    [wheel] = fresh.glob("wheels/*.whl")
    assert f"{{root:uri}}/wheels/{wheel.name}" in (fresh / "pyproject.toml").read_text()
    run_tool("pip", "install", "--no-deps", "--no-index", "--target=site", str(wheel))
    assert (fresh / "site/bin/reconciler").exists()
    names = zipfile.ZipFile(wheel).namelist()
    assert {"reconciler/workers/loop.py", "reconciler/py.typed"} <= set(names)
    assert "reconciler/scaffold/files/Dockerfile.template" in names


def test_the_edited_project_passes_its_unit_tests_and_has_a_chart(project):
    assert "2 passed" in run_tool("pytest", "-q", "--ignore=tests/test_cluster.py")
    assert run_command(*arguments_of("manifests"), cwd=project).returncode == 0
    Helm(project)("lint", "--strict", "chart")


def test_its_sample_becomes_ready(project):
    operator = OperatorProcess(arguments_of("run"), log_file=project / "log")
    try:
        kubectl = shlex.split(operator.wait_for_log(r"^Try: (.*) get namespaces$", timeout=90)[1])
        command = [*kubectl, f"--cache-dir={project / 'cache'}", "get", "websites,configmaps"]
        table = r"sample +True .*configmap/sample"
        eventually(
            lambda: re.search(table, subprocess.getoutput(shlex.join(command)), re.S), timeout=60
        )
        assert operator.stop() == 0
        assert "ERROR" not in operator.log
    finally:
        operator.kill()
