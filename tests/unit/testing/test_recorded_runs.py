"""Recording runs, and the one judge of their order."""

import msgspec
import pytest
from support.order import assert_runs_in_order

from reconciler.testing.run_checks import (
    busy_seconds,
    find_disorder,
    find_violations,
    worker_shares,
)
from reconciler.testing.run_records import FOLDER_VARIABLE, RecordedRun, RecordFile, recorded


def run(start, end, revision=1, *, key="a", pid=1, succeeded=True):
    return RecordedRun(key, revision, pid, start, end, succeeded)


def kinds(runs, final):
    return [violation.kind for violation in find_violations(runs, final)]


def test_repeats_skipped_revisions_and_parallel_keys_are_in_order():
    runs = [run(2, 3, 5), run(0, 1), run(1, 2), run(0, 3, key="b", pid=2)]
    assert kinds(runs, {"a": 5, "b": 1}) == []


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([run(0, 2, 2), run(1, 3, 2)], ["overlap"]),
        ([run(0, 9, 2), run(1, 2, 2), run(3, 4, 2)], ["overlap", "overlap"]),
        ([run(0, 2, succeeded=False), run(1, 3, 2)], ["overlap"]),
        ([run(0, 1, 2), run(2, 3, 1), run(4, 5, 2)], ["went back"]),
        ([run(0, 1), run(2, 3, 2, pid=2)], ["changed worker"]),
        ([run(0, 1)], ["not converged"]),
        ([run(0, 1, 2, succeeded=False)], ["not converged"]),
        ([], ["not converged"]),
    ],
)
def test_each_kind_of_violation_is_caught(runs, expected):
    assert kinds(runs, {"a": 2}) == expected


def test_keys_may_move_when_workers_are_not_fixed():
    assert list(find_disorder([run(0, 1), run(2, 3, pid=2)], fixed_workers=False)) == []


def test_a_violation_names_its_key_in_json():
    [violation] = find_violations([], {"a": 1})
    assert msgspec.to_builtins(violation) == {
        "kind": "not converged",
        "key": "a",
        "detail": "it is at revision 1; no run succeeded",
    }


def sign(began, time, size=0, pid=1):
    return {"name": "a", "size": size, "pid": pid, "began": began, "time": time}


@pytest.mark.parametrize(
    ("later", "complaint"),
    [
        ([sign(2, 2), sign(0, 3)], "overlap"),
        ([sign(2, 2, pid=2), sign(2, 3, pid=2), sign(0, 4)], "overlap"),
        ([sign(2, 3, size=-1)], "went back"),
    ],
)
def test_a_labs_run_lasts_until_its_last_record(later, complaint):
    killed = [sign(0, 0), sign(0, 1)]
    assert_runs_in_order([*killed, sign(2, 3, size=1, pid=2)])
    with pytest.raises(AssertionError, match=complaint):
        assert_runs_in_order([*killed, *later])


def test_a_lab_without_runs_proves_no_order():
    with pytest.raises(AssertionError, match="No run"):
        assert_runs_in_order([])


def test_time_spans_the_runs_and_an_idle_worker_has_a_share_of_zero():
    runs = [run(10, 15), run(11, 12), run(12, 13), run(13, 14, pid=2)]
    assert busy_seconds(runs) == 5
    assert worker_shares(runs, 3) == [0.75, 0.25, 0]


def test_a_run_that_raises_is_recorded_as_failed(tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(KeyError), recorded("a", 3):
        raise KeyError
    [file] = tmp_path.glob("*.jsonl")
    [failed] = RecordFile(file, RecordedRun).read_new()
    assert (failed.key, failed.revision, failed.succeeded) == ("a", 3, False)


def test_a_half_written_record_is_read_once_it_is_whole(tmp_path):
    file = tmp_path / "1.jsonl"
    reader = RecordFile(file, RecordedRun)
    file.write_text('["a",1,1,0,1]\n["a",2,')
    assert reader.read_new() == [run(0, 1)]
    file.write_text(file.read_text() + "1,2,3]\n")
    assert reader.read_new() == [run(2, 3, 2)]
