"""A dispatcher that has too few file descriptors."""

import os
import re
import resource
import signal
import subprocess

import psutil
import pytest
from support.command import RECONCILER
from support.processes import worker_pids

from cluster.containment.containment_tools import OBEDIENT, converge, create
from reconciler.testing import eventually

NONE_TO_SPARE = 12  # All below this are in use from the start.

on_linux = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It needs prlimit.")


def set_limit(operator, soft):
    hard = resource.prlimit(operator.pid, resource.RLIMIT_NOFILE)[1]
    return resource.prlimit(operator.pid, resource.RLIMIT_NOFILE, (soft, hard))[0]


def open_descriptors(operator):
    return set(map(int, os.listdir(f"/proc/{operator.pid}/fd")))


def leave(operator, spare):
    used = open_descriptors(operator)
    set_limit(operator, [number for number in range(1000) if number not in used][spare])


@on_linux
def test_a_worker_backs_off_and_the_log_names_the_limit(lab, kube):
    flags = ["--max-worker-memory", "1Gi", "--metrics-bind-address", "127.0.0.1:0"]
    operator = lab.run(OBEDIENT, "--workers", 2, *flags)
    create(kube, "before")
    converge(lab, ["before"])
    workers = worker_pids(operator)
    (watchdog,) = {child.pid for child in psutil.Process(operator.pid).children()} - set(workers)
    plenty = set_limit(operator, NONE_TO_SPARE)
    for pid in (watchdog, *set(workers) - {lab.records()[0]["pid"]}):
        os.kill(pid, signal.SIGKILL)
    operator.wait_for_log(rf"tried again: .* its {NONE_TO_SPARE} file desc.*ulimit -n", count=3)

    set_limit(operator, plenty)
    eventually(lambda: len(psutil.Process(operator.pid).children()) == 3)
    names = [f"after{number}" for number in range(8)]
    for name in names:
        create(kube, name)
    converge(lab, names, attempt=1)
    assert operator.stop() == 0


@on_linux
def test_a_reload_that_fails_at_any_descriptor_leaks_none(lab, kube):
    operator = lab.run(OBEDIENT, "--workers", 1)
    create(kube, "before")
    converge(lab, ["before"])
    held = len(open_descriptors(operator))
    for spare in range(9):
        leave(operator, spare)
        operator.send_signal(signal.SIGHUP)
        operator.wait_for_log("The reload failed.*ulimit -n", count=spare + 1)
        eventually(lambda: len(open_descriptors(operator)) <= held)
    leave(operator, 30)
    operator.send_signal(signal.SIGHUP)
    operator.wait_for_log("Reloaded")
    eventually(lambda: len(open_descriptors(operator)) <= held + 1)  # One more for discovery.
    assert operator.stop() == 0


@on_linux
def test_a_worker_that_has_started_waits_for_a_descriptor_to_be_connected(lab, kube):
    operator = lab.run(OBEDIENT, "--workers", 1)
    (first,) = worker_pids(operator)
    os.kill(first, signal.SIGKILL)
    eventually(lambda: set(worker_pids(operator)) - {first})
    plenty = set_limit(operator, NONE_TO_SPARE)
    operator.wait_for_log(f"has used all its {NONE_TO_SPARE} file descriptors")
    set_limit(operator, plenty)
    create(kube, "after")
    converge(lab, ["after"], attempt=1)


def test_a_limit_that_is_too_low_to_start_names_one_that_works(lab, kube, control_plane):
    def start(limit):
        flags = [f"--kubeconfig={control_plane.kubeconfig}", "-n", kube.namespace, "--workers", "3"]
        flags += ["--metrics-bind-address", "127.0.0.1:0"]
        limited = ["sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh"]
        return subprocess.Popen(
            [*limited, RECONCILER, "run", lab.write(OBEDIENT), *flags],
            env={**os.environ, "no_proxy": "127.0.0.1"},
            stderr=subprocess.PIPE,
            text=True,
        )

    said = start(16).communicate(timeout=30)[1]
    assert "Traceback" not in said
    enough = re.search(r"limit of 16 file descriptors.*ulimit -n to at least (\d+)", said)[1]
    create(kube, "a")
    operator = start(enough)
    try:
        converge(lab, ["a"], attempt=1)
    finally:
        operator.terminate()
        operator.communicate(timeout=30)
    assert operator.returncode == 0
