"""Many series are read outside the dispatcher, with the same result as few."""

import subprocess
import sys

import pytest

from reconciler.dispatcher.observe import metric_files
from reconciler.dispatcher.observe.handler_metrics import HandlerMetrics

COUNT = """
import sys
from prometheus_client import Counter
Counter("taken", "").inc()
seen = Counter("seen", "", ["name"])
for number in range(int(sys.argv[1])):
    seen.labels(f"é{number}").inc()
"""


@pytest.fixture
def metrics(tmp_path):
    (tmp_path / "metrics").mkdir()
    return HandlerMetrics(tmp_path / "metrics")


def count(metrics, series):
    environment = {"PROMETHEUS_MULTIPROC_DIR": str(metrics._folder)}
    subprocess.run([sys.executable, "-c", COUNT, str(series)], env=environment, check=True)


@pytest.mark.parametrize(
    "series, forbidden",
    [(10, (subprocess, "Popen")), (10_000, (metric_files, "fold"))],
    ids=["few need no process", "many are not read here"],
)
def test_counts_are_folded_and_summed(metrics, tmp_path, monkeypatch, series, forbidden):
    count(metrics, series)
    with monkeypatch.context() as patch:
        patch.delattr(*forbidden)
        metrics.fold_ended_processes()
    assert [path.name for path in (tmp_path / "metrics").iterdir()] == ["counter_ended.db"]

    count(metrics, series)
    monkeypatch.delattr(*forbidden)
    page = metrics.read_page(taken=["taken"])
    samples = {line for line in page.text.decode().splitlines() if not line.startswith("#")}
    assert samples == {f'seen_total{{name="é{number}"}} 2.0' for number in range(series)}
    assert page.left_out == ["taken"]


def test_a_reader_that_fails_says_why(metrics, tmp_path):
    (tmp_path / "metrics" / "counter_spoilt.db").write_bytes(b"\x7f" * 2**20)
    with pytest.raises(ChildProcessError, match="corrupted"):
        metrics.read_page(taken=())
