"""Order, coalescing and convergence, from the API server to the handler."""

import os
import signal

from support.objects import widget
from support.operators import RECORDER
from support.order import assert_runs_in_order
from support.processes import is_gone, worker_pids

from reconciler.testing import eventually


def resize(kube, name, size):
    kube.patch("widgets", name, {"spec": {"size": size}})


def wait_for_size(lab, names, size):
    eventually(lambda: {run["name"] for run in lab.records(size=size)} >= set(names), timeout=60)


def test_edited_objects_never_overlap_go_back_or_change_worker(lab, kube):
    operator = lab.run(RECORDER, "--workers", 2)
    names = [f"w{number}" for number in range(40)]
    # In small groups, so that an object's next edit comes while it is running.
    for group in (names[start : start + 4] for start in range(0, 40, 4)):
        for name in group:
            kube.create(widget(name, {"size": 0, "seconds": 0.04}))
        for size in range(1, 16):
            for name in group:
                resize(kube, name, size)
    wait_for_size(lab, names, 15)

    for name in names:
        runs = lab.records(name=name)
        assert_runs_in_order(runs)
        assert len({run["pid"] for run in runs}) == 1
    assert sorted({run["pid"] for run in lab.records()}) == worker_pids(operator)
    assert len(worker_pids(operator)) == 2


def test_a_slow_key_holds_one_slot_and_fifty_edits_meanwhile_make_one_more_run(lab, kube):
    operator = lab.run(RECORDER, "--threads", 2)
    kube.create(widget("slow", {"size": 0, "gate": "gate"}))
    lab.gate().wait_for_arrivals()
    for size in range(1, 51):
        resize(kube, "slow", size)
    others = [f"w{number}" for number in range(10)]
    for name in others:
        kube.create(widget(name, {"size": 0}))
    wait_for_size(lab, others, 0)
    assert len(lab.gate().arrivals) == 1

    lab.gate().open()
    wait_for_size(lab, ["slow"], 50)
    kube.create(widget("sentinel", {"size": 0}))
    wait_for_size(lab, ["sentinel"], 0)
    assert operator.stop() == 0
    assert [run["size"] for run in lab.records(name="slow")] == [0, 50]


def test_a_killed_worker_is_replaced_and_its_work_runs_again(lab, kube):
    operator = lab.run(RECORDER, "--workers", 2, "--threads", 2)
    names = [f"w{number}" for number in range(30)]
    for name in names:
        kube.create(widget(name, {"size": 0, "gate": "gate"}))
    victim = lab.gate().wait_for_arrivals(3)[0]["pid"]
    (survivor,) = set(worker_pids(operator)) - {victim}
    os.kill(victim, signal.SIGKILL)
    operator.wait_for_log(r"Worker \d was killed by SIGKILL")
    lab.gate().open()
    wait_for_size(lab, names, 0)
    for name in names:
        resize(kube, name, 1)
    wait_for_size(lab, names, 1)

    for name in names:
        assert_runs_in_order(lab.records(name=name))
    assert not lab.records(pid=victim)
    assert not is_gone(survivor)
    assert operator.stop() == 0


def test_one_worker_with_one_thread_stays_sequential_after_a_crash(lab, kube):
    operator = lab.run(RECORDER, "--threads", 1)
    kube.create(widget("crashed", {"size": 0, "gate": "gate"}))
    os.kill(lab.gate().wait_for_arrivals()[0]["pid"], signal.SIGKILL)
    kube.create(widget("other", {"size": 0}))
    lab.gate().wait_for_arrivals(2)
    lab.gate().open()
    wait_for_size(lab, ["crashed", "other"], 0)

    assert_runs_in_order(run | {"name": "any"} for run in lab.records())
    assert len({run["pid"] for run in lab.records()}) == len(worker_pids(operator)) == 1


def test_a_restarted_api_server_loses_nothing(lab, kube, control_plane):
    operator = lab.run(RECORDER)
    for name in ("edited", "untouched"):
        kube.create(widget(name, {"size": 0}))
    wait_for_size(lab, ["edited", "untouched"], 0)

    operator.send_signal(signal.SIGSTOP)  # So that the edits surely come before its next watch.
    control_plane.restart_api_server()
    resize(kube, "edited", 1)
    kube.create(widget("new", {"size": 1}))
    operator.send_signal(signal.SIGCONT)
    wait_for_size(lab, ["edited", "new"], 1)
    resize(kube, "new", 2)
    wait_for_size(lab, ["new"], 2)

    assert operator.stop() == 0
    assert len(lab.records(name="untouched")) == 1
    assert "Traceback" not in operator.log
