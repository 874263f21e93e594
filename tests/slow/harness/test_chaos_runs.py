"""Whole chaos runs, each on a control plane of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support.paths import ROOT
from support.processes import is_gone

from harness.chaos.schedule import KINDS, plan
from reconciler.testing import eventually

pytestmark = pytest.mark.release

# It logs a traceback and ends its dispatcher in the first run after the healing.
TREACHEROUS = """
import os, signal
from harness.chaos import workload
from harness.chaos.workload import app

def work(*arguments, honest=workload.work):
    if workload.healed.exists() and not (once := workload.healed.with_name("once")).exists():
        once.touch()
        arguments[1].log.error("Broken", exc_info=KeyError("x"))
        os.kill(os.getppid(), signal.SIGTERM)
    return honest(*arguments)

workload.work = work
"""
PATCHED_COMMAND = """
from harness.chaos import command, replica, trial
replica.WORKLOAD = {workload!r}
trial.plan = lambda seed, duration: []
command.main()
"""


class Chaos:
    def __init__(self, tmp_path, scratch, options, program):
        self.scratch = Path(scratch)
        self._output = tmp_path / "output"
        env = {**os.environ, "TMPDIR": scratch}
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, *program, *options.split()],
                cwd=ROOT,
                env=env,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return self._output.read_text()

    def processes(self):
        """All that it started, also orphans: they inherit its TMPDIR."""
        return [
            process.pid
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("TMPDIR") == str(self.scratch)
            and not is_gone(process.pid)
        ]

    def finish(self):
        status = self.process.wait(timeout=400)
        assert self.processes() == []
        return status


@pytest.fixture
def chaos(tmp_path):
    with contextlib.ExitStack() as cleanup:
        scratch = tempfile.mkdtemp()  # Not under tmp_path, which is too long for a socket.

        def start(options, program=("-m", "harness.chaos")):
            started = Chaos(tmp_path, scratch, options, program)
            cleanup.callback(started.process.wait)
            cleanup.callback(started.process.terminate)
            return started

        yield start
    with contextlib.suppress(OSError):  # The evidence of a failure stays.
        os.rmdir(scratch)


def test_a_short_run_has_every_fault_and_no_violation(chaos):
    started = chaos("--duration 30 --seed 1")
    assert started.finish() == 0, started.output
    runs = ["reconcile", "finalize", "event", "slow", "parent", "list", "crashed"]
    for kind in [*KINDS, "edit", "delete", "create", *runs]:
        assert re.search(rf"^  {kind} +[1-9]", started.output, re.MULTILINE), started.output
    assert "Violations: 0" in started.output
    assert list(started.scratch.iterdir()) == []


def test_ctrl_c_with_a_frozen_leader_leaves_nothing_behind(chaos):
    seed = next(seed for seed in range(999) if plan(seed, 600)[0].kind == "freeze dispatcher")
    started = chaos(f"--duration 600 --seed {seed} --leader-elect --replicas 1")
    eventually(lambda: "freeze dispatcher" in started.output, timeout=240)
    assert len(started.processes()) > 5
    started.process.send_signal(signal.SIGINT)
    assert started.finish() == 1
    assert "Traceback" not in started.output
    assert list(started.scratch.iterdir()) == []


def test_a_failing_run_exits_with_1_and_keeps_its_evidence(chaos, tmp_path):
    workload = tmp_path / "treacherous.py"
    workload.write_text(TREACHEROUS)
    (tmp_path / "harness").symlink_to(ROOT / "harness")  # For the workload to import.
    program = ["-c", PATCHED_COMMAND.format(workload=str(workload))]
    started = chaos("--duration 1 --seed 1 --leader-elect --replicas 1 --objects 2", program)
    assert started.finish() == 1
    [folder] = started.scratch.iterdir()
    assert f"The logs and records are in {folder}" in started.output
    for expected in ("exited: by itself", "traceback: Broken", "proved nothing: it had no fault"):
        assert expected in started.output
        assert expected in (folder / "violations.txt").read_text()
    assert "default/widget-1" in (folder / "runs.txt").read_text()
    assert "Broken" in (folder / "replica-0.1.log").read_text()
    shutil.rmtree(folder)
