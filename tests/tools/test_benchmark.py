"""A tiny run of our own side keeps the benchmark working. It judges no speed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from click.testing import CliRunner

from harness.benchmark.bench import Figure
from harness.benchmark.chart import HEADLINES
from harness.benchmark.command import main
from harness.benchmark.report import Result, rounded
from harness.benchmark.runtimes import OURS


def test_every_workload_gives_its_figures_as_a_table_json_and_a_chart(tmp_path):
    files = ["--json", tmp_path / "results.json", "--chart", tmp_path / "chart.svg"]
    tiny = ["--runtimes", OURS, "--runs", "1", "--scale", "0.01"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "harness.benchmark", *tiny, *files],
        cwd=Path(__file__).parents[2],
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


def test_the_lead_is_over_the_better_peer_and_shows_a_loss():
    values = {OURS: [9, 10, 50], "slow": [2], "fast": [5]}
    assert Result(Figure("Rate", "", more_is_better=True), values).lead == 2
    assert Result(Figure("Cost", ""), values).lead == 0.2
    assert Result(Figure("Alone", ""), {OURS: [1]}).lead is None
    assert list(map(rounded, [0, 0.20049, 18.34, 25_749])) == ["0", "0.200", "18.3", "25,700"]


def test_a_wrong_call_is_refused_before_anything_is_installed(tmp_path):
    for arguments, message in {
        ("--only", "cpus"): "Choose from: cpu, replay",
        ("--json", str(tmp_path / "absent" / "a.json")): "a folder that exists",
    }.items():
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 2
        assert message in result.output
