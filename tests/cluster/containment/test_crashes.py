"""A handler that kills its process costs only its own key."""

import os
import re
import signal

import pytest
from support.objects import widget
from support.processes import is_gone

from cluster.containment.containment_tools import (
    OBEDIENT,
    assert_in_order,
    converge,
    create,
    create_many,
    edit,
)
from reconciler.testing import eventually

EVENTS = """
    import os
    from probe import gate, record
    from reconciler import Operator

    app = Operator("test")

    @app.events("widgets", retries=0)
    def widgets(event, ctx):
        spec = event.object["spec"]
        if spec.get("fatal"):
            os._exit(3)
        gate()
        record(name=event.object["metadata"]["name"], size=spec["size"])
"""


@pytest.mark.parametrize(
    ("do", "flags", "report"),
    [
        ("os.abort()", [], "Its process was killed by SIGABRT"),
        ("pow(7, 10**10)", ["--timeout", 2], "timed out after 2 s. It did not stop"),
    ],
    ids=["abort", "pow"],
)
def test_forty_neighbours_converge_and_the_key_recovers_once_mended(lab, kube, do, flags, report):
    operator = lab.run(OBEDIENT, "--workers", 2, *flags)
    create(kube, "bad", do)
    names = create_many(kube, 40, "time.sleep(0.02)")
    for size in (1, 2, 3):
        edit(kube, names, size=size)
        converge(lab, names, size=size)
    operator.wait_for_log(rf"/bad attempt=2 worker=spare-1\] .*{report}", timeout=60)
    assert 'File "<string>", line 1 in <module>' in operator.log

    edit(kube, ["bad"], do="", size=1)
    converge(lab, ["bad"], size=1)
    edit(kube, [*names, "bad"], size=4)
    converge(lab, [*names, "bad"], size=4)
    assert_in_order(lab, [*names, "bad"])
    assert {run["attempt"] for run in lab.records() if run["name"] != "bad"} == {1}
    assert len({run["pid"] for run in lab.records(size=4)}) == 2  # It is back in its own worker.
    assert operator.stop() == 0


def test_a_segfault_repeats_its_neighbours_without_penalty_and_ends_its_children(lab, kube):
    operator = lab.run(OBEDIENT)
    create(kube, "parent", "record(child=subprocess.Popen(['sleep', '600']).pid); gate()")
    names = ["parent", *create_many(kube, 3, "gate()")]
    lab.gate().wait_for_arrivals(4)
    (child,) = [run["child"] for run in lab.records() if "child" in run]
    create(kube, "bad", "ctypes.string_at(0)")
    operator.wait_for_log("Worker 0 was killed by SIGSEGV, with 5 runs in it")
    eventually(lambda: is_gone(child))
    lab.gate().open()

    converge(lab, names)
    operator.wait_for_log(r"/bad attempt=1 \S+ Its process was killed by SIGSEGV")
    for name in names:
        assert [run["attempt"] for run in lab.records(at="begin", name=name)] == [1, 1]
    assert not re.search(r"key=\S+/(w\d|parent)", operator.log)


def test_suspects_do_not_starve_behind_one_that_holds_their_spare(lab, kube):
    operator = lab.run(OBEDIENT)
    create(kube, "slow", "gate('slow')")
    lab.gate("slow").wait_for_arrivals()
    names = create_many(kube, 3, "gate()")
    os.kill(lab.gate().wait_for_arrivals(3)[0]["pid"], signal.SIGKILL)
    spare = lab.gate("slow").wait_for_arrivals(2)[1]["pid"]
    lab.gate().open()

    converge(lab, names, attempt=1)
    assert "3 waiting keys go back to their own workers" in operator.log
    assert not lab.records(at="end", pid=spare)
    lab.gate("slow").open()
    converge(lab, ["slow"], pid=spare)


def test_without_retries_a_kill_loses_no_event_and_a_dropped_one_is_promised_no_retry(lab, kube):
    operator = lab.run(EVENTS)
    for names in (["alone"], ["one", "other"]):
        lab.gate().close()
        arrivals = len(lab.gate().arrivals) + len(names)
        for name in names:
            kube.create(widget(name, {"size": 0}))
        victim = lab.gate().wait_for_arrivals(arrivals)[-1]["pid"]
        edit(kube, names, size=1)
        os.kill(victim, signal.SIGKILL)
        eventually(lambda victim=victim: is_gone(victim))
        lab.gate().open()
        for name in names:
            assert [run["size"] for run in lab.wait_for_records(2, name=name)] == [0, 1]
    assert "gave up" not in operator.log

    kube.create(widget("fatal", {"size": 0, "fatal": True}))
    edit(kube, ["fatal"], size=1, fatal=False)
    assert [run["size"] for run in lab.wait_for_records(name="fatal")] == [1]
    first, last = re.findall(r"/fatal attempt=.*", operator.log)
    assert "exited with status 3. The key is retried" in first
    assert re.search(r"attempt=2 .*status 3. Its retries are used up", last)
    assert "is retried" not in last


def test_suspects_do_not_wait_for_a_spare_that_cannot_start(lab, kube):
    lifespan = """
    import logging

    @app.lifespan
    def life():
        logging.warning("Process %d boots.", os.getpid())
        gate(str(os.getpid()))
        yield
    """
    operator = lab.run(OBEDIENT + lifespan, wait=False)

    def booting(worker, count=1):
        return operator.wait_for_log(rf"worker={worker}\] Process (\d+) boots", count=count)[1]

    lab.gate(booting("0")).open()
    names = create_many(kube, 2, "gate()")
    os.kill(lab.gate().wait_for_arrivals(2)[0]["pid"], signal.SIGKILL)
    os.kill(int(booting("spare-0")), signal.SIGKILL)
    lab.gate(home := booting("0", count=2)).open()
    lab.gate().open()
    converge(lab, names, attempt=1, pid=int(home))
    assert "Worker spare-0 cannot start" in operator.log
