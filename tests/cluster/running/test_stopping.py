"""How an operator ends, and what it leaves behind."""

import os
import signal

import pytest
from support.objects import widget
from support.operators import RECORDER
from support.processes import descendant_pids, is_gone, worker_pids

from reconciler.testing import eventually

PARENT = """
    import re, subprocess, sys

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        record(child=child.pid)
        re.match("(a*)*b", "a" * 100)  # Never ends, and never lets go of the GIL.
"""


def wait_until_gone(pids):
    eventually(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda one: one.name)
def test_a_signal_lets_the_current_run_finish_and_starts_no_other(lab, kube, temp, number):
    kube.create(widget("a", {"gate": "gate"}))
    kube.create(widget("b", {"gate": "gate"}))
    operator = lab.run(RECORDER, "--threads", 1, env={"TMPDIR": str(temp)})
    lab.gate().wait_for_arrivals()
    family = descendant_pids(operator.pid)
    operator.send_signal(number)
    if number == signal.SIGTERM:  # A service manager sends it to every process.
        for pid in family:
            os.kill(pid, number)
    operator.wait_for_log("Stopping")
    lab.gate().open()

    assert operator.wait() == 0
    assert len(lab.records()) == len(lab.gate().arrivals) == 1
    assert all(map(is_gone, family))
    assert not list(temp.iterdir())


def test_a_run_that_outlasts_the_shutdown_timeout_is_named_and_killed(lab, kube, namespace):
    kube.create(widget("stuck"))
    operator = lab.run(PARENT, "--shutdown-timeout", "300ms")
    (run,) = lab.wait_for_records()
    assert operator.stop(timeout=20) == 1
    assert f"still running {namespace}/stuck" in operator.log
    wait_until_gone([run["pid"], run["child"]])


def test_a_second_signal_stops_at_once(lab, kube):
    kube.create(widget("stuck"))
    operator = lab.run(PARENT, "--shutdown-timeout", "1h")
    (run,) = lab.wait_for_records()
    operator.send_signal(signal.SIGINT)
    operator.wait_for_log("Signal again")
    operator.send_signal(signal.SIGINT)
    assert operator.wait() == 1
    assert "Traceback" not in operator.log
    wait_until_gone([run["pid"], run["child"]])


@pytest.mark.parametrize(
    "source",
    [
        "from probe import gate\ngate()",
        f"{RECORDER}\n    @app.lifespan\n    def connect():\n        gate()\n        yield",
    ],
    ids=["import", "lifespan"],
)
def test_a_signal_during_a_start_that_hangs_is_a_clean_stop(lab, source):
    operator = lab.run(source, "--shutdown-timeout", "300ms", wait=False)
    (worker,) = lab.gate().wait_for_arrivals()
    assert operator.stop() == 0
    assert is_gone(worker["pid"])
    assert "Traceback" not in operator.log


def test_a_killed_dispatcher_leaves_no_worker_child_or_folder(lab, kube, temp):
    kube.create(widget("stuck"))
    operator = lab.run(PARENT, "--workers", 2, env={"TMPDIR": str(temp)})
    (run,) = lab.wait_for_records()
    family = descendant_pids(operator.pid)
    assert {run["child"], *worker_pids(operator)} <= set(family)
    (folder,) = temp.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700

    operator.kill()
    wait_until_gone(family)
    assert not list(temp.iterdir())
