"""Daemons and tasks in real workers, and `python my_operator.py`."""

import json
import subprocess
import sys

import psutil
import pytest
from support.objects import widget

from reconciler.testing import eventually
from reconciler.testing.process import environment_with

LASTING = """
    import asyncio, contextlib, os, time
    from reconciler import Requeue

    @contextlib.contextmanager
    def recorded(name, size=0):
        record(at="start", name=name, size=size)
        try:
            yield
        finally:
            time.sleep(0.2)
            record(at="end", name=name, size=size)

    @app.daemon("widgets", labels="watched", on="any")
    def monitor(obj, ctx):
        spec = obj["spec"]
        with recorded(obj["metadata"]["name"], spec["size"]):
            if spec["size"] == "crash":
                os._exit(3)
            while spec["size"] != "return" and not ctx.stopping.wait(0.05):
                ctx.set_status({"at": time.time()})
                ctx.flush_status()
                by_name = obj | {"metadata": {"name": obj["metadata"]["name"]}}
                ctx.patch(by_name, {"metadata": {"annotations": {"at": str(time.time())}}})

    @app.task
    async def poller(ctx):
        with recorded("task"):
            while not is_open("message"):
                await asyncio.sleep(0.02)
            record(woken=await ctx.enqueue("widgets", os.environ.get("KEY", "a/b")))
            await asyncio.Event().wait()

    def clean_up(obj, ctx):
        record(at="finalize", name=obj["metadata"]["name"])

    @app.reconcile("widgets", on="generation", finalize=clean_up)
    def widgets(obj, ctx):
        record(ran=obj["metadata"]["name"])

    app.run()
"""
WATCHED = {"watched": "yes"}


def steps(lab, name):
    return [one["at"] for one in lab.records(name=name)]


def test_a_daemon_follows_its_object_and_ends_before_its_finalizer(lab, kube):
    kube.create(widget("a", {"size": 1}, labels=WATCHED))
    lab.run(LASTING, lab.control, "--threads=1")
    lab.wait_for_records(ran="a")  # Beside the daemon and the task, in the only slot.
    eventually(lambda: kube.get("widgets", "a")["status"])
    stamps = set()
    eventually(lambda: stamps.add(kube.get("widgets", "a")["status"]["at"]) or len(stamps) > 15)
    started = len(lab.records(at="start", name="a"))
    assert started <= 2  # The finalizer is someone else's write. Its own restart nothing.
    assert "It has run for" in lab.command("explain", "monitor", f"{kube.namespace}/a")
    assert json.loads(lab.command("status", "--json"))["controllers"][0]["running"] == 1

    kube.patch("widgets", "a", {"spec": {"size": 2}})
    lab.wait_for_records(at="start", size=2)
    kube.patch("widgets", "a", {"metadata": {"labels": None}})
    lab.wait_for_records(at="end", size=2)
    kube.patch("widgets", "a", {"metadata": {"labels": WATCHED}})
    lab.wait_for_records(2, at="start", size=2)
    kube.delete("widgets", "a")
    lab.wait_for_records(at="finalize")
    assert steps(lab, "a") == ["start", "end"] * (started + 2) + ["finalize"]


def test_none_overlaps_through_a_resize_a_reload_and_a_stop(lab, kube):
    names = [f"w{number}" for number in range(6)]
    operator = lab.run(LASTING, lab.control, env={"KEY": f"{kube.namespace}/w0"})
    for name in names:
        kube.create(widget(name, {"size": 1}, labels=WATCHED, finalizers=["test/finalizer"]))
    lab.wait_for_records(ran="w0")
    lab.gate("message").open()
    lab.wait_for_records(2, ran="w0")
    for words in (["scale", "3"], ["reload"], ["scale", "1"]):
        lab.command(*words)
        eventually(lambda: all(steps(lab, name)[-1:] == ["start"] for name in [*names, "task"]))
    assert operator.stop() == 0
    for name in [*names, "task"]:
        taken = steps(lab, name)
        assert len(taken) >= 4 and taken == ["start", "end"] * (len(taken) // 2)
    assert "ERROR" not in operator.log.upper()


def test_one_that_crashes_is_blamed_and_one_that_returns_stays_ended(lab, kube):
    operator = lab.run(LASTING)
    kube.create(widget("return", {"size": "return"}, labels=WATCHED, finalizers=["test/finalizer"]))
    lab.wait_for_records(at="end", name="return")
    kube.create(widget("crash", {"size": "crash"}, labels=WATCHED))
    operator.wait_for_log(r"crash.*exited with status 3.*process of its own")
    kube.patch("widgets", "crash", {"spec": {"size": 1}})
    lab.wait_for_records(at="start", name="crash", size=1)
    assert steps(lab, "return") == ["start", "end"]


SILENT = """
    import asyncio, os, signal

    # Many short waits give the neighbours their turns, however busy the machine is.
    TURNS = range(30)

    async def awaiting(obj, ctx):
        record(name=obj["metadata"]["name"], is_edited=obj["metadata"]["generation"] > 1)
        if obj["spec"]["size"]:
            for _ in TURNS:
                await asyncio.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            record(ended=obj["metadata"]["name"])
            raise

    def waiting(obj, ctx):
        record(name=obj["metadata"]["name"], is_edited=obj["metadata"]["generation"] > 1)
        if obj["spec"]["size"]:
            for _ in TURNS:
                ctx.stopping.wait(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        ctx.stopping.wait()
        record(ended=obj["metadata"]["name"])

    app.daemon("widgets")(globals()[os.environ["HOW"]])
"""


@pytest.mark.parametrize("how", ["awaiting", "waiting"])
def test_one_that_kills_without_a_word_is_told_from_its_sleeping_neighbours(lab, kube, how):
    for name in [*"abcdefgh", "guilty"]:
        kube.create(widget(name, {"size": int(name == "guilty")}))
    operator = lab.run(SILENT, env={"HOW": how})
    operator.wait_for_log(r"guilty.*SIGKILL.*process of its own")
    search = operator.log.partition("process of its own")[0]
    assert search.count(" in it.") < 5  # Halving alone would take at least five deaths.
    kube.patch("widgets", "a", {"spec": {"colour": "red"}})
    lab.wait_for_records(name="a", is_edited=True)
    kube.delete("widgets", "a")
    lab.wait_for_records(ended="a")


def test_a_task_moves_with_the_lease(fleet, lab):
    leader = fleet.leader("a", source=LASTING)
    fleet.standby("b", source=LASTING)
    assert steps(lab, "task") == ["start"]
    assert leader.stop() == 0
    eventually(lambda: steps(lab, "task") == ["start", "end", "start"])


def test_with_shards_only_a_task_on_each_replica_may_enqueue(fleet, lab):
    lab.gate("message").open()
    replica = fleet.start("a", "--replica-shards=2", source=LASTING)
    replica.wait_for_log("Declare it with each_replica=True")
    repeating = LASTING.replace("await asyncio.Event().wait()", "return Requeue(0.1)")
    lab.write(repeating.replace("@app.task", "@app.task(each_replica=True)"))
    assert replica.stop() == 0
    for name in "bc":
        fleet.start(name, "--replica-shards=2")
    eventually(lambda: {one["woken"] for one in lab.records() if "woken" in one} == {True, False})


@pytest.mark.parametrize("through_a_launcher", [False, True])
def test_python_becomes_the_dispatcher(lab, kube, control_plane, through_a_launcher):
    script = lab.write(LASTING)
    if through_a_launcher:
        script = lab.write("import operator_under_test as it; it.app.run()", "launcher")
    flags = ["--workers=2", f"--kubeconfig={control_plane.kubeconfig}", "-n", kube.namespace]
    command = [sys.executable, script, *flags]
    with subprocess.Popen(command, env=environment_with(None)) as process:
        try:
            lab.wait_for_records(name="task")
            assert psutil.Process(process.pid).cmdline()[2:5] == ["-m", "reconciler", "run"]
        finally:
            process.terminate()
    assert process.returncode == 0
