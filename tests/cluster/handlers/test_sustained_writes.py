"""Status writes in bulk. STATUS_PATCHES=50000 makes a soak test."""

import os
import shutil
from pathlib import Path

import psutil
from support.objects import widget
from support.processes import worker_pids

from reconciler.testing import eventually

PATCHES = int(os.environ.get("STATUS_PATCHES", 1200))
OBJECTS, WORKERS, THREADS = 20, 2, 2

COUNTER = """
    from reconciler import Requeue

    def advance(obj, ctx):
        count = obj.get("status", {}).get("count", 0)
        if count < obj["spec"]["until"]:
            ctx.set_status({"count": count + 1})
            return Requeue()

    @app.reconcile("widgets", labels="!async")
    def blocking(obj, ctx):
        return advance(obj, ctx)

    @app.reconcile("widgets", labels="async")
    async def awaiting(obj, ctx):
        return advance(obj, ctx)
"""


def test_files_connections_and_retained_objects_level_off(lab, kube, tmp_path):
    shutil.copy(Path(__file__).with_name("census.py"), tmp_path / "sitecustomize.py")
    for number in range(OBJECTS):
        kube.create(widget(f"w{number}", {"until": 0}, labels={"async": ""} if number % 2 else {}))
    flags = ("--workers", WORKERS, "--threads", THREADS)
    operator = lab.run(COUNTER, *flags, env={"PYTHONPATH": str(tmp_path)})

    def count_to(until):
        for number in range(OBJECTS):
            kube.patch("widgets", f"w{number}", {"spec": {"until": until}})
        eventually(
            lambda: all(one["status"]["count"] == until for one in kube.list("widgets")),
            timeout=60 + until,
        )
        # A write is kept until every watch of its kind has passed it: spare them the bookmark.
        for name in ("w0", "w1"):
            kube.patch("widgets", name, {"spec": {"sentinel": until}})

    def census(pid):
        request, process = tmp_path / f"{pid}.request", psutil.Process(pid)
        request.touch()
        eventually(lambda: not request.exists())
        return {
            "files": process.num_fds(),
            "connections": len(process.net_connections("tcp")),
            "retained": int(request.with_suffix(".count").read_text()),
            "resident KiB": process.memory_info().rss >> 10,
        }

    count_to(10)
    pids = [operator.pid, *worker_pids(operator)]
    before = {pid: census(pid) for pid in pids}
    count_to(10 + PATCHES // OBJECTS)

    def levelled_off(pid):
        after = census(pid)
        # The pools may not have been full. One object kept for each patch exceeds the margin.
        for name, margin in (
            ("files", 4 * THREADS),
            ("connections", 2 * THREADS),
            ("retained", 300),
        ):
            assert after[name] <= before[pid][name] + margin, (before[pid], after)
        return after

    for pid in pids:
        assert before[pid]["retained"] > OBJECTS
        print(before[pid], "->", eventually(lambda pid=pid: levelled_off(pid)))
    assert worker_pids(operator) == pids[1:]
