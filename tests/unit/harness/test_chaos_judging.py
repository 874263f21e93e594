"""What the chaos test plans, and what it makes of records and logs."""

import json
import signal
import subprocess
import sys
import time

import psutil
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from support.paths import ROOT

from harness.chaos.checker import check_convergence, check_log, check_order, check_proof
from harness.chaos.command import main
from harness.chaos.journal import Journal
from harness.chaos.lasting import check_lasting
from harness.chaos.records import StepRecord
from harness.chaos.schedule import KINDS, plan
from reconciler.testing import eventually

KILLED_MIDWAY = """
import signal, sys
from pathlib import Path
from harness.chaos.records import StepRecorder

obj = {"metadata": {"uid": "one", "resourceVersion": "5"}, "spec": {"revision": 1}}
with StepRecorder(Path(sys.argv[1])).run("reconcile", "default/a", obj, None, done=True):
    signal.pause()
"""


def run(step="reconcile", start=0, version=5, **fields):
    return replace(
        StepRecord(step, "default/a", "one", version, 1, 100, start, start + 1, "done"), **fields
    )


def live(status=1, **metadata):
    identity = {"namespace": "default", "name": "a", "uid": "one", "resourceVersion": "5"}
    return {
        "metadata": identity | metadata,
        "spec": {"revision": 1},
        "status": {"revision": status},
    }


def kinds(violations):
    return [violation.kind for violation in violations]


def test_the_schedule_follows_from_the_seed_and_has_every_kind():
    assert plan(7, 60) == plan(7, 60) != plan(8, 60)
    for seed in range(50):
        for duration in (1, 30, 600):
            faults = plan(seed, duration)
            assert {fault.kind for fault in faults} == set(KINDS)
            assert all(0 <= fault.at < duration for fault in faults)


def test_a_killed_run_lasts_for_as_long_as_its_process_lived_even_frozen(tmp_path):
    journal = Journal(tmp_path / "records")
    worker = subprocess.Popen([sys.executable, "-c", KILLED_MIDWAY, journal.folder], cwd=ROOT)
    try:
        eventually(journal.runs)
        worker.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)
        while_frozen = time.monotonic()
        assert [one.outcome for one in journal.runs()] == ["running"]
    finally:
        worker.kill()
        worker.wait()
    after_death = time.monotonic()
    [killed] = journal.runs()
    assert killed.outcome == "killed"
    assert kinds(check_order([killed, run(start=while_frozen)])) == ["overlap"]
    assert kinds(check_order([killed, run(start=after_death)])) == []


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([run(), run(start=1), run("finalize", 2, 6), run(start=3, version=7, uid="two")], []),
        ([run(), run("ADDED"), run(key="default/b")], []),
        ([run(), run(start=0.5, pid=101)], ["overlap"]),
        ([run("finalize"), run(start=0.5, version=6, uid="two")], ["overlap"]),
        ([run(outcome="killed"), run(start=1, version=4)], ["went back"]),
        ([run(uid="two"), run("finalize", 1, 4)], ["went back"]),
        ([run("ADDED"), run("MODIFIED", 1, 6, old_version=5), run("ADDED", 2, 6)], []),
        *(([run(step), run(step, 0.5)], ["overlap"]) for step in ("task", "daemon", "grouped")),
        ([run("ADDED"), run("DELETED", 0.5)], ["overlap"]),
        ([run("ADDED", uid="two"), run("DELETED", 1, 4)], ["went back"]),
        ([run("DELETED"), run("ADDED", 1)], ["event out of order"]),
        ([run("ADDED"), run("MODIFIED", 1, 7, old_version=6)], ["event skipped"]),
        ([run("ADDED", outcome="killed"), run("MODIFIED", 1, 6, old_version=5)], ["event skipped"]),
    ],
)
def test_the_checker_catches_disorder(runs, expected):
    assert kinds(check_order(runs)) == expected


@pytest.mark.parametrize(
    ("runs", "objects", "expected"),
    [
        ([run(), run("ADDED")], [live()], []),
        ([run(revision=0), run("ADDED")], [live()], ["not converged"]),
        ([run(outcome="killed"), run("ADDED")], [live()], ["not converged"]),
        ([run(uid="two"), run("finalize", uid="two"), run("ADDED")], [live()], ["not converged"]),
        ([run(), run("ADDED")], [live(status=0)], ["wrong status"]),
        ([run(), run("ADDED", version=4)], [live()], ["event lost"]),
        ([run(), run("finalize")], [], []),
        ([run(), run("finalize", outcome="requeued")], [], ["not finalized"]),
        ([run(), run("finalize")], [live(deletionTimestamp="now")], ["not finalized"]),
    ],
)
def test_the_checker_catches_what_did_not_converge(runs, objects, expected):
    assert kinds(check_convergence(runs, objects, held=[], forced=[])) == expected


def test_a_cleanup_is_owed_for_a_held_finalizer_unless_the_editor_removed_it():
    assert kinds(check_convergence([], [], held=["one"], forced=[])) == ["not finalized"]
    assert kinds(check_convergence([run()], [], held=["one"], forced=["one"])) == []


def test_a_run_that_did_too_little_proves_nothing():
    enough = [run(), run("finalize"), run("MODIFIED")]
    assert kinds(check_proof(enough, faults=1)) == []
    assert kinds(check_proof(enough, faults=0)) == ["proved nothing"]
    assert kinds(check_proof([], faults=1)) == ["proved nothing"] * 3


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("Traceback (most recent call last):", ["traceback"]),
        ({"msg": "Traceback (most recent call last):", "logger": "stderr"}, ["traceback"]),
        ({"msg": "Failed: KeyError", "traceback": "KeyError"}, ["traceback"]),
        ({"msg": "Worker 0 exited with status 1, with 0 runs in it."}, ["worker crashed"]),
        ({"msg": "Worker 0 was killed by SIGSEGV, with 0 runs in it."}, ["worker crashed"]),
        ({"msg": "Worker 0 was killed by SIGKILL, with 0 runs in it."}, []),
        ({"msg": "The run timed out.", "traceback": "It was at:\n  File"}, []),
        ({"msg": "The run timed out.", "traceback": "It was at the same place as before."}, []),
    ],
)
def test_the_checker_catches_failures_in_a_log(entry, expected):
    line = entry if isinstance(entry, str) else json.dumps(entry)
    assert kinds(check_log("replica-0.1.log", line)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--leader-elect --replica-shards 4", "not both"),
        ("--duration 0", "--duration is 0"),
        ("--edits-per-second nan", "not a rate"),
    ],
)
def test_a_wrong_call_is_explained(options, message):
    result = CliRunner().invoke(main, options.split())
    assert result.exit_code == 2
    assert message in result.output


def test_daemons_and_the_task_must_be_running_at_the_end_with_their_last_revision():
    task = run("task", uid="", revision=0, outcome="running")
    current, outdated = (run("daemon", revision=number, outcome="running") for number in (1, 0))
    assert kinds(check_lasting([task, current], [live()])) == []
    assert kinds(check_lasting([current], [live()])) == ["not running"]
    assert kinds(check_lasting([task, outdated], [live()])) == ["not running", "still running"]
