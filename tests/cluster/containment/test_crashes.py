"""A handler that kills its process costs only its own key."""

import re
import time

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
from reconciler.core.scheduling.queue import backoff
from reconciler.testing import eventually

# `spec.do` is an expression here, whose value is awaited.
OBEDIENT_ASYNC = """
    import asyncio, os

    @app.reconcile("widgets")
    async def widgets(obj, ctx):
        facts = dict(name=obj["metadata"]["name"], attempt=ctx.attempt)
        record(at="begin", **facts)
        await eval(obj["spec"]["do"])
        record(at="end", **facts)
"""

EVENTS = """
    import os

    @app.events("widgets", retries=0)
    def widgets(event, ctx):
        spec = event.object["spec"]
        if spec.get("fatal"):
            os._exit(3)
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


@pytest.mark.parametrize("source", [OBEDIENT, OBEDIENT_ASYNC], ids=["blocking", "async"])
def test_a_key_that_exits_among_long_runs_is_named_at_its_first_death(lab, kube, source):
    pause = "gate()" if source is OBEDIENT else "asyncio.to_thread(gate)"
    operator = lab.run(source, "--workers", 1, "--threads", 16)
    names = create_many(kube, 4, pause)
    lab.gate().wait_for_arrivals(4)
    create(kube, "bad", "os._exit(3)")
    operator.wait_for_log(r"/bad attempt=1 worker=0\] Its process exited with status 3")
    operator.wait_for_log(r"/bad attempt=2 worker=spare-1\]")
    lab.gate().wait_for_arrivals(8)
    lab.gate().open()
    converge(lab, names, attempt=1)
    assert len(lab.gate().arrivals) == 8

    event = eventually(lambda: kube.list("events.events.k8s.io"))[0]
    said = event["type"], event["reason"], event["regarding"]["name"], event["note"]
    assert said == ("Warning", "ReconcileCrashed", "bad", "Its process exited with status 3.")


def test_a_key_that_writes_to_its_object_and_exits_backs_off(lab, kube, command, start):
    do = "ctx.patch(obj, {'spec': {'size': spec['size'] + 1}}); os._exit(1)"
    # Ordinary failures first, which raise the backoff to seconds without the cost of a process.
    create(kube, "bad", f"assert ctx.attempt > 10; {do}")
    operator = start(OBEDIENT)
    operator.wait_for_log(r"/bad attempt=12 .*exited with status 1")
    eventually(lambda: kube.get("widgets", "bad")["spec"]["size"] == 2)
    create(kube, "later")  # Its event follows the echo on the same watch.
    converge(lab, ["later"])
    explanation = command("explain", "widgets", f"{kube.namespace}/bad").stdout
    assert "crashed or hung one" in explanation and "exited with status 1" in explanation
    (last,) = lab.records(name="bad", attempt=12)
    is_due = time.monotonic() > last["began"] + backoff(12)  # Only on a very slow machine.
    assert explanation.splitlines()[0].endswith("backing off") or is_due


def test_without_retries_an_event_gets_a_second_crash_and_is_then_promised_no_retry(lab, kube):
    operator = lab.run(EVENTS)
    kube.create(widget("fatal", {"size": 0, "fatal": True}))
    edit(kube, ["fatal"], size=1, fatal=False)
    assert [run["size"] for run in lab.wait_for_records(name="fatal")] == [1]
    first, last = re.findall(r"/fatal attempt=.*", operator.log)
    assert "exited with status 3. The key is retried" in first
    assert re.search(r"attempt=2 .*status 3. Its retries are used up", last)
    assert "is retried" not in last
