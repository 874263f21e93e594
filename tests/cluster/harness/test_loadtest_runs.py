"""Whole load tests, on the tests' own control plane."""

import json
import re
import signal
import subprocess
import sys

import pytest
from support.paths import ROOT

from reconciler.testing import eventually

COMMAND = [sys.executable, "-m", "harness.loadtest"]

# Its records are those of a runtime that breaks each promise.
DISORDERLY = """
from reconciler import Operator
from reconciler.testing.run_records import RecordedRun, record

app = Operator("disorderly")

@app.reconcile("configmaps", labels="trial")
def lie(obj, ctx):
    record(RecordedRun(ctx.key, -1, 1, start=1, end=3))
    record(RecordedRun(ctx.key, -2, 2, start=2, end=4))
"""


def loadtest(cluster, options, command=COMMAND):
    arguments = [*command, f"--kubeconfig={cluster.kubeconfig}", *options.split()]
    return subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, timeout=240)


def assert_namespace_is_removed(control_plane, stderr):
    name = re.search(r"Using namespace (\S+)", stderr)[1]
    left = control_plane.client.list("namespaces", fields=f"metadata.name={name}")
    assert all(namespace["status"]["phase"] == "Terminating" for namespace in left)


def test_a_drain_runs_each_object_once_and_compares_worker_counts(control_plane):
    done = loadtest(control_plane, "--objects 30 --edits-per-second 0 --cpu 2ms --json")
    assert done.returncode == 0, done.stderr
    one, two = json.loads(done.stdout)["trials"]
    assert two["speed_up"] == two["reconciles_per_second"] / one["reconciles_per_second"]
    for workers, trial in enumerate([one, two], 1):
        assert (trial["reconciles"], trial["edits"], trial["violations"]) == (30, 0, [])
        assert len(trial["shares"]) == workers and all(trial["shares"])
        roles = [process["role"] for process in trial["processes"] if process["peak_rss_bytes"]]
        assert (roles.count("dispatcher"), roles.count("worker")) == (1, workers)
    assert_namespace_is_removed(control_plane, done.stderr)


@pytest.mark.release
def test_edits_converge_and_their_latency_is_reported(control_plane):
    options = "--objects 4 --edits-per-second 40 --duration 1s --workers 2 --write --json"
    done = loadtest(control_plane, options)
    assert done.returncode == 0, done.stderr
    [trial] = json.loads(done.stdout)["trials"]
    assert 0 < trial["reconciles"] <= trial["edits"] <= 40
    assert 0 < trial["p50_seconds"] <= trial["p99_seconds"]


@pytest.mark.release
def test_violations_are_named_and_make_the_script_fail(control_plane, tmp_path):
    operator = tmp_path / "disorderly.py"
    operator.write_text(DISORDERLY)
    program = (
        "from harness.loadtest import command, trial;"
        f"trial.OPERATOR = {str(operator)!r}; command.main()"
    )
    options = "--objects 1 --edits-per-second 0 --workers 1 --cpu 0 --patience 100ms"
    done = loadtest(control_plane, options, [sys.executable, "-c", program])
    assert done.returncode == 1
    for kind in ("overlap", "went back", "changed worker", "not converged"):
        assert f"trial-1-0: {kind}:" in done.stdout, done.stderr


@pytest.mark.release
def test_an_interrupted_load_test_removes_its_namespace(control_plane, tmp_path):
    log = tmp_path / "log"
    arguments = [*COMMAND, f"--kubeconfig={control_plane.kubeconfig}", "--duration=1h", "--cpu=0"]
    with log.open("w") as file, subprocess.Popen(arguments, cwd=ROOT, stderr=file) as process:
        try:
            eventually(lambda: "Trial 1" in log.read_text(), timeout=60)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 1
        finally:
            process.kill()
    assert_namespace_is_removed(control_plane, log.read_text())
