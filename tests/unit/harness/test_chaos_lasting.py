"""The chaos judge finds a daemon, a task or a group that has gone wrong."""

import pytest

from harness.chaos.checker import check_order
from harness.chaos.lasting import check_lasting
from harness.chaos.records import StepRecord

SPROCKETS = [{"metadata": {"uid": "a"}, "spec": {"revision": 2}}]
TASK = StepRecord("task", "task", "", 0, 0, 1, 0, 9)


def daemon(revision):
    return StepRecord("daemon", "ns/a", "a", revision, revision, 1, 0, 9)


def test_each_must_be_running_at_the_end_with_its_last_revision():
    def kinds(*runs):
        return [one.kind for one in check_lasting(runs, SPROCKETS)]

    assert kinds(TASK, daemon(2)) == []
    assert kinds(daemon(2)) == ["not running"]
    assert kinds(TASK, daemon(1)) == ["not running", "still running"]


@pytest.mark.parametrize("step", ["task", "daemon", "grouped"])
def test_two_at_once_are_an_overlap(step):
    runs = [StepRecord(step, "key", "", 0, 0, pid, pid, pid + 2) for pid in (1, 2)]
    assert [one.kind for one in check_order(runs)] == ["overlap"]
