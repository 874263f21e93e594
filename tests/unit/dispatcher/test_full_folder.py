"""With no room for files, the handlers' counts are kept and the cause is named."""

import shutil
import subprocess
import sys
from collections import namedtuple

from reconciler.dispatcher.observe.handler_metrics import HandlerMetrics
from reconciler.dispatcher.upkeep import _shortages

COUNT = """
from prometheus_client import Counter
seen = Counter("seen", "", ["name"])
for number in range(2000):
    seen.labels("é" * (number % 9) + str(number)).inc()
"""


def test_the_counts_of_ended_workers_are_folded_only_when_there_is_room(tmp_path):
    folder = tmp_path / "metrics"
    folder.mkdir()
    metrics, environment = HandlerMetrics(folder), {"PROMETHEUS_MULTIPROC_DIR": str(folder)}

    def count_and_scrape():
        subprocess.run([sys.executable, "-c", COUNT], env=environment, check=True)
        lines = metrics.read_page(taken=()).text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(b"seen_total"))

    assert count_and_scrape() == 2000
    (folder / "counter_ended.new").symlink_to("/dev/full")
    assert count_and_scrape() == 4000
    assert len(list(folder.iterdir())) == 2
    (folder / "counter_4194305.db").touch()  # Its worker died before it could give it a size.
    assert count_and_scrape() == 6000
    (totals,) = folder.iterdir()
    # A hole in the file would mean a write through the map to space that was never taken.
    assert totals.stat().st_blocks * 512 >= totals.stat().st_size


def test_a_full_folder_is_named(tmp_path, monkeypatch):
    assert _shortages(tmp_path / ".") == {}
    full = namedtuple("usage", "total free")(2**20, 0)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: full)
    assert f"{tmp_path} is full" in _shortages(tmp_path / "private")["space"]
