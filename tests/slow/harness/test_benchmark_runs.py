"""Tiny runs of our own side keep the benchmark working. They judge no speed."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from xml.etree import ElementTree

import pytest
from support.paths import ROOT

from harness.benchmark.chart import HEADLINES
from harness.benchmark.contenders import OURS

pytestmark = pytest.mark.release

# git and pip are left out: the commit is whatever the given interpreter has.
WITH_A_COMMIT = """
from harness import commits
from harness.benchmark import command
command.find_commit = lambda revision: revision
commits.install = lambda commit: {python!r}
command.main()
"""
# Ends that commit's `reconciler/__init__.py`.
TELLTALE = """
import sys
with open({log!r}, "a") as log:
    print(*sys.orig_argv[1:5], file=log)
"""


def test_every_workload_gives_its_figures_as_a_table_json_and_a_chart(tmp_path):
    files = ["--json", "results.json", "--chart", "chart.svg"]  # In the caller's folder.
    tiny = ["--runtimes", OURS, "--runs", "1", "--scale", "0.01"]
    printed = subprocess.check_output(
        [sys.executable, ROOT / "harness", "benchmark", *tiny, *files],
        cwd=tmp_path,
        text=True,
    )
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert {figure.title for figure in HEADLINES} < {result["title"] for result in results}
    assert all(result["title"] in printed and len(result["runs"][OURS]) == 1 for result in results)
    bars = [
        one
        for one in ElementTree.parse(tmp_path / "chart.svg").getroot()
        if one.get("height") == "15"
    ]
    assert len(bars) == len(HEADLINES)


def beside_a_commit(tmp_path, ending, *options):
    """The commit is a copy of the package with this ending, in an environment of its own."""
    venv.create(tmp_path / "commit", symlinks=True)
    [packages] = tmp_path.glob("commit/lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "reconciler", packages / "reconciler")
    shutil.copytree(ROOT / "workers", packages / "reconciler/workers")
    with (packages / "reconciler/__init__.py").open("a") as file:
        file.write(ending)
    program = WITH_A_COMMIT.format(python=str(tmp_path / "commit/bin/python"))
    tiny = ["--runtimes", OURS, "--commit", "abc1234", "--runs", "1", "--scale", "0.01"]
    command = [sys.executable, "-c", program, *tiny, *options]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_a_commit_runs_its_own_code_and_every_figure_has_its_ratio(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # It must not lead the commit to the checkout.
    log, report = tmp_path / "programs", tmp_path / "results.json"
    options = ["--only", "replay,listing", "--json", report]
    done = beside_a_commit(tmp_path, TELLTALE.format(log=str(log)), *options)
    assert done.returncode == 0, done.stderr
    programs = log.read_text()
    assert programs.count("-m reconciler run") == programs.count("-m reconciler.workers") == 2
    assert "-m reconciler trigger" in programs
    results = json.loads(report.read_text())["results"]
    assert len(results) == 2
    for result in results:
        ratio = result["medians"][OURS] / result["medians"]["abc1234"]
        assert result["ratios"] == {"abc1234": ratio}
        assert f"{ratio:.2f}x" in done.stdout


def test_a_commit_that_cannot_run_is_named_with_its_log(tmp_path):
    done = beside_a_commit(tmp_path, 'raise SystemExit("Out of order")', "--only", "replay")
    assert done.returncode == 1
    assert "replay failed on abc1234. The runtime exited" in done.stderr
    assert "Out of order" in done.stderr and "Traceback" not in done.stderr
