"""How the benchmark takes turns and reports, on readings that are given."""

import json
import math
import re

import pytest
from click.testing import CliRunner

from harness.benchmark import command, comparisons, growth
from harness.benchmark.bench import YES_OR_NO, Figure
from harness.benchmark.command import main
from harness.benchmark.contenders import OURS, Contender
from harness.benchmark.report import Measurement, as_json, print_tables, rounded

RATE, COST = Figure("Rate", "a second", more_is_better=True), Figure("Cost", "ms")


def test_the_lead_is_over_the_better_peer_and_shows_a_loss():
    values = {OURS: [9, 10, 50], "kopf": [2], "cloudcoil": [5], "abc1234": [7]}
    assert Measurement(RATE, values).lead == 2
    assert Measurement(COST, values).lead == 0.2
    assert Measurement(COST, {OURS: [1], "abc1234": [2]}).lead is None
    assert list(map(rounded, [0, 0.20049, 18.34, 25_749])) == ["0", "0.200", "18.3", "25,700"]


def test_a_wrong_call_is_refused_before_anything_is_installed(tmp_path):
    for arguments, message in {
        ("--only", "cpus"): "Choose from: cpu, replay",
        ("--json", str(tmp_path / "absent" / "a.json")): "a folder that exists",
    }.items():
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 2
        assert message in result.output


@pytest.mark.parametrize("revision", ["no-such-commit", "--all", ""])
def test_a_commit_that_git_lacks_is_refused_before_anything_is_installed(monkeypatch, revision):
    monkeypatch.setattr(command, "prepare", pytest.fail)
    result = CliRunner().invoke(main, [f"--commit={revision}"])
    assert result.exit_code == 1
    assert f"The git history lacks commit {revision!r}." in result.output


@pytest.mark.parametrize(
    ("figure", "theirs", "expected"),
    [
        (RATE, [4, 5, 6], "2.00x, better"),
        (COST, [4, 5, 6], "2.00x, worse"),
        (RATE, [19, 20, 21], "0.50x, worse"),
        (COST, [19, 20, 21], "0.50x, better"),
        (COST, [4, 5, 9], "2.00x, spreads overlap"),
        (COST, [4, 6], "2.00x"),
        (COST, [0, 0, 0], "-"),
    ],
)
def test_the_ratio_to_a_commit_is_judged_only_where_the_spreads_lie_apart(figure, theirs, expected):
    assert (
        Measurement(figure, {OURS: [9, 10, 11], "abc1234": theirs}).against("abc1234") == expected
    )


def test_contenders_take_turns_and_only_ours_do_the_work_of_growth(monkeypatch):
    turns = []

    def workload(bench, contender):
        turns.append(contender.name)
        return {COST: len(turns)}

    contenders = [Contender(name, "1", "python") for name in (OURS, "kopf", "abc1234")]
    compared, alone = next(iter(comparisons.WORKLOADS)), next(iter(growth.WORKLOADS))
    monkeypatch.setattr(command, "WORKLOADS", {compared: workload, alone: workload})
    [result] = command.measure(None, [compared], contenders, runs=3)
    assert result.values == {OURS: [1, 6, 7], "kopf": [2, 5, 8], "abc1234": [3, 4, 9]}
    [result] = command.measure(None, [alone], contenders, runs=1)
    assert list(result.values) == [OURS, "abc1234"]


def test_a_commit_has_its_columns_also_where_the_peers_have_no_figure(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    ours = {OURS: [100, 200, 300], "abc1234": [400, 500, 600]}
    results = [Measurement(RATE, ours | {"kopf": [100]}), Measurement(COST, ours)]
    print_tables(results, [OURS, "kopf", "cloudcoil", "abc1234"])
    lines = filter(None, map(str.strip, capsys.readouterr().out.splitlines()))
    title, checkout, commit = "Median (least to most)", "200 (100 to 300)", "500 (400 to 600)"
    assert [re.split(r"  +", line) for line in lines] == [
        [title, OURS, "kopf", "cloudcoil", "abc1234", "Our lead", "Checkout / abc1234"],
        ["Rate, a second", checkout, "100 (100 to 100)", "-", commit, "2.00x", "0.40x, worse"],
        [title, OURS, "abc1234", "Checkout / abc1234"],
        ["Cost, ms", checkout, commit, "0.40x, better"],
    ]


def test_unfinished_work_and_a_lost_lease_are_shown_as_such_with_no_ratio(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    results = [
        Measurement(COST, {OURS: [100, 200, math.inf], "abc1234": [math.inf] * 3}),
        Measurement(Figure("Kept", YES_OR_NO), {OURS: [True] * 3, "abc1234": [True, False, True]}),
    ]
    print_tables(results, [OURS, "abc1234"])
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [re.split(r"  +", line.strip()) for line in lines] == [
        ["Cost, ms", "200 (100 to unfinished)", "unfinished", "-"],
        ["Kept, yes or no", "yes in 3 of 3", "yes in 2 of 3", "-"],
    ]
    cost, _ = json.loads(json.dumps(as_json(results), allow_nan=False))
    assert cost["runs"][OURS] == [100, 200, None]
    assert cost["medians"] == {OURS: 200, "abc1234": None}
