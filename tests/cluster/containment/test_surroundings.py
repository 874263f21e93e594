"""Processes that handlers start, and a dispatcher that is started or run in odd conditions."""

import os
import signal
import subprocess
import time

from support.command import RECONCILER
from support.objects import widget
from support.processes import worker_pids

from cluster.containment.containment_tools import OBEDIENT, converge, create
from cluster.operations.oncall import observe
from reconciler.testing import eventually

POOLS = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    from dataclasses import dataclass

    @dataclass
    class Square:
        area: int

    def square(side):
        return Square(side * side)

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        for method in ("spawn", "forkserver", "fork"):
            with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                record(method=method, right=pool.submit(square, 7).result() == Square(49))
"""

FORKS = """
    import os, sys

    def in_a_child(name, do):
        if (child := os.fork()) == 0:
            do()
            return True
        record(name=name, status=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

    def each_way(kind, read):
        ways = dict(exits=lambda: sys.exit(0), fails=lambda: sys.exit(7), returns=int, reads=read)
        return any(in_a_child(f"{kind} {name}", do) for name, do in ways.items())

    in_a_child("import", sys.exit)

    @app.reconcile("widgets")
    def blocking(obj, ctx):
        each_way("blocking", lambda: ctx.list("widgets"))

    @app.reconcile("widgets")
    async def awaiting(obj, ctx):
        each_way("async", lambda: ctx.list("widgets").send(None))
"""


def test_process_pools_work_in_a_file_named_operator_py(lab, kube, run_operator):
    kube.create(widget("a", {}))
    run_operator(lab.write(POOLS, "operator.py"), "--workers", 1)
    assert [run["right"] for run in lab.wait_for_records(3)] == [True] * 3


def test_a_forked_child_ends_as_a_program_would_and_never_acts_as_a_worker(lab, kube):
    kube.create(widget("a", {}))
    operator = lab.run(FORKS, "--workers", 1)
    ways = {"exits": 0, "fails": 7, "returns": 0, "reads": 1}
    expected = {f"{kind} {way}": ways[way] for kind in ("blocking", "async") for way in ways}
    statuses = {run["name"]: run["status"] for run in lab.wait_for_records(9)}
    assert statuses == {"import": 0, **expected}
    operator.wait_for_log("ctx cannot be used in a forked process", count=2)
    assert len(worker_pids(operator)) == 1
    assert operator.stop() == 0


def test_it_runs_and_stops_cleanly_with_its_standard_streams_closed(lab, kube, control_plane):
    create(kube, "a", "print('to nobody'); subprocess.run(['echo'], check=True)")
    flags = [f"--kubeconfig={control_plane.kubeconfig}", "-n", kube.namespace, "--workers", "1"]
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    environment = {**os.environ, "no_proxy": "127.0.0.1"}
    process = subprocess.Popen(
        [*closed, RECONCILER, "run", lab.write(OBEDIENT), *flags], env=environment
    )
    try:
        converge(lab, ["a"], attempt=1)
        process.terminate()
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()


def test_a_late_loop_shows_in_the_log_and_in_a_metric(lab, kube, temp):
    observed = observe(lab, temp / "control", OBEDIENT, "--workers", 1)
    # Only the passing of time can make a loop late, or bring it to rest before that.
    time.sleep(1.5)
    create(kube, "a", "os.kill(os.getppid(), signal.SIGSTOP); time.sleep(1.5); record(at='late')")
    lab.wait_for_records(at="late")
    observed.operator.send_signal(signal.SIGCONT)
    observed.operator.wait_for_log(r"The dispatcher's loop ran \d+\.\d s late")
    assert eventually(lambda: observed.total("reconciler_loop_lateness_seconds_sum") > 1)
