"""How the chaos test judges an operator whose handlers crash, flood and have children."""

import json
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from support.paths import ROOT

from harness.chaos import disturbances
from harness.chaos.checker import check_gadgets, check_log, check_pruning
from harness.chaos.disturbances import SLOW_MACHINE, Disturbance, watch_machine
from harness.chaos.journal import Journal
from harness.chaos.leases import LeaseLoss, check_leases, find_losses
from harness.chaos.log_lines import monotonic
from harness.chaos.memory import RETURN_SECONDS, MemoryWatch, check_memory
from harness.chaos.progress import STARVED_SECONDS, calm_spells, check_progress
from harness.chaos.records import EXIT_STATUS, StepRecord
from harness.chaos.schedule import CACHE_FLOOD, CRASHES, ENDS_RUNS, plan

KEY = "default/a"
LOST = "A Lease was not renewed within 3 s. The workers are killed, and this replica stands by."
EXITED = {"msg": f"Worker 0 exited with status {EXIT_STATUS}, with 2 runs in it."}
SEGFAULTED = {"msg": "Worker 0 was killed by SIGSEGV, with 2 runs in it."}
FATAL = {"msg": "Fatal Python error: Segmentation fault"}

CRASHER = """
import sys
from pathlib import Path
from harness.chaos.gadget_handlers import crash
from harness.chaos.records import StepRecorder

obj = {"metadata": {"uid": "one", "resourceVersion": "5"}, "spec": {"revision": 1}}
recorder = StepRecorder(Path(sys.argv[1]))
with recorder.run("crash", "default/a", obj, None, done=True) as run:
    recorder.crashing(run, sys.argv[2])
    crash(sys.argv[2])
"""


def run(end=1, outcome="done", key=KEY, **fields):
    return StepRecord("slow", key, "one", 5, 1, 100, end - 1, end, outcome, **fields)


def loss(at):
    return LeaseLoss("replica-0", "replica-0.1.log:1", at, LOST)


def kinds(violations):
    return [violation.kind for violation in violations]


def log(*entries):
    return "\n".join(map(json.dumps, entries))


@pytest.mark.parametrize("seed", range(5))
def test_a_long_plan_has_calm_spells_with_a_lasting_crash_and_a_flood(seed):
    faults = plan(seed, 1200)
    harsh = [Disturbance(f.kind, None, f.at, f.at + f.seconds) for f in faults]
    spells = calm_spells(harsh, [], 0, 1200)
    assert len(spells) == 4
    for start, end in spells:
        crashes = [fault for fault in faults if fault.kind in CRASHES and fault.at < start + 30]
        assert any(fault.at + fault.seconds > start + STARVED_SECONDS for fault in crashes)
        assert any(
            start - 20 < f.at < end - RETURN_SECONDS for f in faults if f.kind == CACHE_FLOOD
        )
    assert {fault.kind for fault in faults if fault.at > 900} >= ENDS_RUNS - {"restart API server"}


@pytest.mark.parametrize(
    ("how", "status"),
    [("exit", EXIT_STATUS), ("segfault", -signal.SIGSEGV), ("SIGKILL", -signal.SIGKILL)],
)
def test_a_handler_records_its_crash_and_dies_of_it(tmp_path, how, status):
    journal = Journal(tmp_path / "records")
    worker = subprocess.run([sys.executable, "-c", CRASHER, journal.folder, how], cwd=ROOT)
    assert worker.returncode == status
    [crashed] = journal.runs()
    assert (crashed.outcome, crashed.crash) == ("crashed", how)
    assert crashed.dispatcher == psutil.Process().pid
    assert journal.runs_of(KEY) == [crashed]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([run(60), run(140)], []),
        ([], ["starved"]),
        ([run(100), run(150)], ["starved"]),
        ([run(10), run(150)], ["starved"]),
        ([run(50), run(100), run(300)], ["starved"]),
        ([run(60), run(140, "killed"), run(150, "failed")], ["starved"]),
        ([run(60), run(140, key="default/b")], ["starved"]),
    ],
)
def test_a_healthy_key_must_keep_finishing(runs, expected):
    assert kinds(check_progress(runs, [KEY], [(0, 200)])) == expected


@pytest.mark.parametrize(
    ("happened", "losses", "expected"),
    [
        ([], [], [(0, 200)]),
        ([("kill worker", None, 50, 50)], [], [(50, 200)]),
        ([("partition", "replica-0", 95, 105)], [], [(0, 95), (105, 200)]),
        ([("freeze worker", None, 80, 120), ("kill worker", None, 85, 85)], [], []),
        ([("kill worker", None, 400, 400)], [], [(0, 200)]),
        ([("stop dispatcher", "replica-0", 20)], [], []),  # It never ended.
        ([(SLOW_MACHINE, None, 48, 50)], [], [(0, 200)]),
        ([(SLOW_MACHINE, None, 48, 50)], [loss(50)], [(50, 200)]),
        ([], [loss(50)], [(0, 200)]),
    ],
)
def test_only_what_ends_runs_from_outside_breaks_a_calm_spell(happened, losses, expected):
    assert calm_spells([Disturbance(*one) for one in happened], losses, 0, 200) == expected


@pytest.mark.parametrize(
    ("happened", "expected"),
    [
        (("partition", "replica-0", 96, 104), []),
        (("freeze dispatcher", "replica-0", 90, 99), []),
        (("restart API server", None, 97, 110), []),
        ((SLOW_MACHINE, None, 97, 99), []),
        (None, ["Lease lost"]),
        (("partition", "replica-1", 96, 104), ["Lease lost"]),
        (("partition", "replica-0", 80, 90), ["Lease lost"]),
        (("partition", "replica-0", 101, 110), ["Lease lost"]),
        (("freeze worker", None, 96, 104), ["Lease lost"]),
    ],
)
def test_a_lost_lease_needs_a_fault_that_explains_it(happened, expected):
    assert (
        kinds(check_leases([loss(100)], [Disturbance(*happened)] if happened else [])) == expected
    )


def test_losses_are_read_from_the_log_with_their_times():
    now = datetime.now(UTC)
    text = log(
        {"ts": (now - timedelta(seconds=9)).isoformat(), "msg": "Released Lease chaos."},
        {"ts": now.isoformat(), "msg": LOST},
        {"ts": now.isoformat(), "msg": "Standing by, with warm caches: no Lease is free yet."},
    )
    assert find_losses("replica-0", "log", text) == [
        LeaseLoss("replica-0", "log:2", monotonic(now), LOST)
    ]


def test_many_long_partitions_without_a_loss_prove_nothing():
    partitions = [Disturbance("partition", "replica-0", at, at + 8) for at in range(0, 200, 20)]
    assert kinds(check_leases([], partitions)) == ["proved nothing"]
    assert kinds(check_leases([], partitions[:3])) == []
    assert kinds(check_leases([loss(4)], partitions)) == []


def test_only_a_slow_probe_is_a_slow_moment(monkeypatch):
    class Server:
        """Also the clock."""

        now, delays = 0.0, iter([0.1, 2.0, 0.9])

        def in_namespace(self, namespace):
            return self

        def monotonic(self):
            return self.now

        def apply(self, lease):
            self.now += disturbances.PROBE_INTERVAL + (delay := next(self.delays))
            if delay == 0.9:
                over.set()

    server, over, found = Server(), threading.Event(), []
    monkeypatch.setattr(disturbances, "time", server)
    monkeypatch.setattr(disturbances, "PROBE_INTERVAL", 0.001)
    watch_machine(server, found, over)
    assert [(one.kind, round(one.end - one.start)) for one in found] == [(SLOW_MACHINE, 2)]


class Dispatcher:
    """Has these MiB at its readings, and the last for ever. At None it has ended."""

    def __init__(self, sizes):
        self._sizes = list(sizes)

    def is_running(self):
        return self._sizes[0] is not None

    def memory_info(self):
        self.rss = (self._sizes.pop(0) if self._sizes[1:] else self._sizes[0]) << 20
        return self


@pytest.mark.parametrize(
    ("sizes", "judged", "expected", "waited"),
    [
        ([50, 90, 90, 90, 55], 1, [], 3),
        ([50, 90, 55, 90], 1, [], 1),
        ([50, 90], 1, ["memory kept"], RETURN_SECONDS),
        ([50, 200, 65], 1, ["memory kept"], RETURN_SECONDS),
        ([50, 90, 90, None], 0, [], 2),
        ([50, 52], 0, [], 0),
    ],
)
def test_memory_must_return_to_its_level(sizes, judged, expected, waited):
    watch = MemoryWatch({"replica-0.1.log": Dispatcher(sizes)})
    assert next(seconds for seconds in range(999) if watch.is_settled(seconds)) == waited
    assert len(watch.traces) == judged
    assert kinds(check_memory(watch.traces)) == expected


@pytest.mark.parametrize(
    ("entries", "crashes", "expected"),
    [
        ([EXITED, FATAL, SEGFAULTED], ["exit", "segfault"], []),
        ([EXITED, EXITED], ["exit"], ["worker crashed"]),
        ([FATAL, SEGFAULTED], ["exit", "SIGKILL"], ["traceback", "worker crashed"]),
        ([{"msg": "Worker 0 exited with status 1."}], ["exit"], ["worker crashed"]),
        ([{"msg": "Fatal Python error: Aborted"}], ["segfault"], ["traceback"]),
        ([{"msg": "Killed by SIGSEGV.", "key": KEY, "traceback": "File"}], ["segfault"], []),
        ([{"msg": "Failed.", "key": KEY, "traceback": "KeyError"}], ["segfault"], ["traceback"]),
    ],
)
def test_a_crash_in_the_log_is_excused_only_by_a_handlers_record(entries, crashes, expected):
    runs = [run(outcome="crashed", crash=how) for how in crashes]
    assert kinds(check_log("log", log(*entries), runs)) == expected


@pytest.mark.parametrize(
    ("outcome", "revisions", "expected"),
    [
        ("done", {1: 1, 2: 1, 3: 1}, []),
        ("killed", {1: 1, 2: 1, 3: 1}, ["not converged"]),
        ("done", {1: 1, 2: 1}, ["wrong children"]),
        ("done", {0: 0, 1: 1, 2: 1, 3: 1}, ["wrong children"]),
        ("done", {1: 1, 2: 1, 3: 0}, ["wrong children"]),
    ],
)
def test_a_parent_must_end_with_the_children_of_its_last_spec(outcome, revisions, expected):
    metadata = {"namespace": "default", "name": "a", "uid": "one", "labels": {"role": "parent"}}
    children = [
        {
            "metadata": {"name": f"a-{number}", "labels": {"child-of": "a"}},
            "data": {"revision": str(revision)},
        }
        for number, revision in (revisions | {"lasting": 1}).items()
    ]
    parent = {"metadata": metadata, "spec": {"revision": 1}}
    assert kinds(check_gadgets([run(outcome=outcome)], [parent], children)) == expected


def test_only_the_lasting_child_may_not_be_made_twice():
    seen = {(name, uid) for name in ("a-1", "a-lasting") for uid in "xy"} | {("b-lasting", "z")}
    assert kinds(check_pruning(seen)) == ["wrongly pruned"]
