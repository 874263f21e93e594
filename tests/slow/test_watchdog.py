import os
import signal
import subprocess
import sys
import time

import pytest
from support.processes import is_gone

from reconciler.process.watchdog import Watchdog
from reconciler.testing import eventually

PARENT = """
import os, pathlib, subprocess, sys
from reconciler.process.watchdog import Watchdog

watchdog = Watchdog(remove=pathlib.Path(sys.argv[1]))
leader = subprocess.Popen(
    ["sh", "-c", "sleep 60 & echo $!; wait"], stdout=subprocess.PIPE, start_new_session=True
)
watchdog.guard(leader.pid)
member = int(leader.stdout.readline())
if sys.argv[2] == "no fork" or os.fork():
    print(watchdog.pid, leader.pid, member, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def watchdog():
    watchdog = Watchdog()
    yield watchdog
    watchdog.close()


@pytest.fixture
def guarded_child(watchdog):
    children = []

    def start():
        children.append(subprocess.Popen(["sleep", "60"], start_new_session=True))
        watchdog.guard(children[-1].pid)
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.wait()


@pytest.mark.parametrize("fork", ["no fork", "a fork holds the pipe"])
def test_killed_parent_leaves_no_process_and_no_directory(tmp_path, fork):
    directory = tmp_path / "private"
    (directory / "inner").mkdir(parents=True)
    command = [sys.executable, "-c", PARENT, directory, fork]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        pids = [int(pid) for pid in parent.stdout.readline().split()]
        assert [is_gone(pid) for pid in pids] == [False] * 3
        parent.kill()
        eventually(lambda: all(map(is_gone, pids)))
    assert not directory.exists()


def test_close_kills_guarded_groups_and_spares_released_ones(watchdog, guarded_child):
    guarded, released = guarded_child(), guarded_child()
    watchdog.release(released.pid)
    watchdog.close()
    released.terminate()
    assert (guarded.wait(10), released.wait(10)) == (-signal.SIGKILL, -signal.SIGTERM)
    assert not watchdog.alive


def test_latest_deadline_fires_once_and_can_be_set_again(watchdog, guarded_child):
    first = guarded_child()
    watchdog.set_deadline(time.monotonic() + 600)
    deadline = time.monotonic() + 0.2
    watchdog.set_deadline(deadline)
    assert first.wait(10) == -signal.SIGKILL
    assert time.monotonic() >= deadline
    watchdog.release(first.pid)

    second = guarded_child()
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(0.2)
    watchdog.set_deadline(time.monotonic())
    assert second.wait(10) == -signal.SIGKILL


def test_polite_signals_do_not_stop_it_even_as_it_starts(watchdog, guarded_child):
    pid = watchdog.pid
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        os.kill(pid, number)
    child = guarded_child()
    watchdog.set_deadline(time.monotonic())
    assert child.wait(10) == -signal.SIGKILL
    assert (watchdog.alive, watchdog.pid) == (True, pid)


def test_replacement_has_the_same_groups_and_deadline(watchdog, guarded_child):
    child = guarded_child()
    os.kill(watchdog.pid, signal.SIGSTOP)  # So that only its replacement can act.
    watchdog.set_deadline(time.monotonic())
    os.kill(watchdog.pid, signal.SIGKILL)
    eventually(lambda: not watchdog.alive)
    watchdog.ensure_running()
    assert child.wait(10) == -signal.SIGKILL


def test_stopped_watchdog_is_replaced_rather_than_blocking_its_caller(watchdog, guarded_child):
    child, stopped = guarded_child(), watchdog.pid
    os.kill(stopped, signal.SIGSTOP)
    for _ in range(10_000):
        watchdog.set_deadline(time.monotonic() + 600)
    assert watchdog.pid != stopped
    assert child.poll() is None
