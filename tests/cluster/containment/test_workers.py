"""Workers that grow, cannot boot, will not end, or send nonsense."""

import os
import re
import shutil
import signal

import pytest
from support.processes import is_gone, worker_pids

from cluster.containment.containment_tools import OBEDIENT, converge, create, edit
from reconciler.control.client import call
from reconciler.testing import eventually

LINGERING = """
    import atexit
    threading.Thread(target=threading.Event().wait).start()
    atexit.register(record, at="exit")
    signal.signal(signal.SIGUSR2, lambda number, frame: 1 / 0)
"""


def test_a_worker_above_the_memory_limit_is_drained_and_replaced(lab, kube):
    operator = lab.run(OBEDIENT, "--max-worker-memory", "150Mi")
    create(kube, "greedy", "kept.append(b'x' * 150 * 2**20); gate()")
    (old,) = lab.gate().wait_for_arrivals()
    operator.wait_for_log(r"Worker 0 uses \d+ MiB, more than --max-worker-memory")
    create(kube, "other")
    (other,) = lab.wait_for_records(at="end", name="other")
    assert other["pid"] != old["pid"]

    lab.gate().open()
    converge(lab, ["greedy"], pid=old["pid"])
    eventually(lambda: worker_pids(operator) == [other["pid"]])
    assert operator.stop() == 0
    assert len(lab.records(at="begin", name="greedy")) == 1


def test_a_thread_that_never_ends_holds_up_neither_a_replacement_nor_a_stop(lab, kube):
    operator = lab.run(OBEDIENT + LINGERING)
    (first,) = worker_pids(operator)
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        os.kill(first, number)
    create(kube, "a")
    converge(lab, ["a"], pid=first)

    os.kill(first, signal.SIGUSR2)
    operator.wait_for_log(r"main thread failed.\n(  .*\n)+ +ZeroDivisionError")
    operator.wait_for_log("Worker 0 exited with status 1")
    edit(kube, ["a"], size=1)
    (run,) = lab.wait_for_records(at="end", size=1)
    assert operator.stop() == 0
    assert [record["pid"] for record in lab.records(at="exit")] == [first, run["pid"]]


def test_a_worker_whose_main_thread_died_is_replaced_though_its_exit_hook_hangs(lab, kube):
    operator = lab.run(f"{OBEDIENT}{LINGERING}    atexit.register(gate)\n")
    (first,) = worker_pids(operator)
    os.kill(first, signal.SIGUSR2)
    eventually(lambda: is_gone(first))
    create(kube, "a")
    converge(lab, ["a"])


def test_a_removed_private_folder_stops_the_operator_with_the_cause(start, temp):
    operator = start(OBEDIENT)
    workers = worker_pids(operator)
    (folder,) = temp.iterdir()
    shutil.rmtree(folder)
    assert operator.wait() == 1
    assert re.search(rf"{folder}/\w+ was removed.*TMPDIR", operator.log)
    assert "Traceback" not in operator.log
    assert all(map(is_gone, workers))


def test_values_of_the_wrong_type_fail_their_run_and_nothing_else(lab, kube):
    operator = lab.run(OBEDIENT + "    from reconciler import wire\n")
    link = "ctx._session.host.link"
    create(kube, "track", "obj['metadata']['generation'] = '7'; ctx.track(obj)")
    create(kube, "report", f"{link}.post(wire.UnknownWrite(ctx._session.run, 'no resource'))")
    create(kube, "question", f"record(error={link}.ask_and_wait(0, wire.Resolve(7)).error)")

    converge(lab, ["report", "question"], attempt=1)
    operator.wait_for_log(r"/track .*metadata.generation")
    operator.wait_for_log(r"/report .*sent a UnknownWrite message that cannot be decoded")
    (answer,) = [record for record in lab.records() if "error" in record]
    assert "Expected `str`, got `int`" in answer["error"]
    edit(kube, ["track", "report", "question"], do="", size=1)
    converge(lab, ["track", "report", "question"], size=1)
    assert len({record["pid"] for record in lab.records()}) == 1
    assert operator.stop() == 0


def test_an_ended_run_is_acknowledged_though_its_thread_goes_on_to_a_long_one(
    lab, kube, start, temp
):
    # Freeing the context pauses the thread after the run, as a switch of the GIL would.
    pause = "ctx.stopping.kept = type('Slow', (), {'__del__': lambda _: gate('freed')})()"
    create(kube, "short", pause)
    start(OBEDIENT, "--threads", 2, "--control", temp / "control")
    freed, long = lab.gate("freed"), lab.gate("long")
    freed.wait_for_arrivals()
    create(kube, "long", "gate('long')")
    eventually(lambda: "/long" in str(call(temp / "control", "activity")["slowest"]))
    freed.open()
    long.wait_for_arrivals()
    edit(kube, ["short"], do="", size=1)
    lab.wait_for_records(at="end", name="short", size=1)
    long.open()


@pytest.mark.parametrize(
    "agent", ["", "threading.Thread(target=time.sleep, args=[600], daemon=True).start()"]
)
def test_the_first_workers_are_forks_unless_an_agent_has_started_a_thread(
    lab, kube, tmp_path, agent
):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, threading, time\nPID = os.getpid()\n{agent}"
    )
    source = """
        import os, sitecustomize

        record(started_as=sitecustomize.PID, parent=os.getppid(), group=os.getpgrp())
        app.reconcile("widgets", name="a")(lambda obj, ctx: None)
    """
    operator = lab.run(source, "--workers=3", env={"PYTHONPATH": str(tmp_path)})
    workers = lab.wait_for_records(3)
    assert len({one["started_as"] for one in workers}) == (3 if agent else 1)
    assert all((one["parent"], one["group"]) == (operator.pid, one["pid"]) for one in workers)
    assert operator.stop() == 0
