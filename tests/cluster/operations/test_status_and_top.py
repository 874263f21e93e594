"""`reconciler status` and `top`, with no flags and in a terminal."""

import contextlib
import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios

import msgspec
from rich.console import Console, Group
from support.command import RECONCILER, run_command
from support.objects import widget

from reconciler.cli.views.top import Frame
from reconciler.control.client import call
from reconciler.control.reports import Activity
from reconciler.testing import eventually


@contextlib.contextmanager
def in_terminal(*arguments, env):
    """Gives the process, and a function that returns all that it has drawn at 80 by 24."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    os.set_blocking(ours, False)
    env = {"TERM": "xterm", "LANG": "C.UTF-8", **env}
    process = subprocess.Popen(
        [RECONCILER, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env
    )
    drawn = bytearray()

    def screen():
        with contextlib.suppress(BlockingIOError):
            while True:
                drawn.extend(os.read(ours, 65536))
        return drawn.decode(errors="replace")

    try:
        yield process, screen
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def lines_of(drawn):
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", drawn.replace("\x1b[H", "\n")).splitlines()


def test_commands_find_the_dispatcher_and_fit_80_columns(observe, lab, kube, temp):
    env = {"TMPDIR": str(temp)}
    observed = observe("--workers", 2, "--threads", 2, env=env)
    kube.create(widget("slow", {"gate": "gate"}))
    kube.create(widget("hot", {"requeue": 0.1}))
    kube.create(widget("bad", {"fail": "\x1b]0;title\x07[/red]" + "long " * 50}))
    lab.wait_for_records(1, name="bad", attempt=3)
    lab.wait_for_records(3, name="hot")
    lab.gate().wait_for_arrivals()

    report = observed.status()
    assert (report["operator"], report["ready"], report["leases"]) == ("test", True, [])
    [controller], [watch] = report["controllers"], report["watches"]
    assert (controller["kind"], controller["failing"]) == ("widgets.example.com", 1)
    assert (watch["state"], watch["objects"], watch["relists"]) == ("watching", 3, 0)
    assert {run["pid"] for run in lab.records()} <= {one["pid"] for one in report["workers"]}

    for arguments in (["status"], ["explain", "widgets", f"{kube.namespace}/bad"]):
        with in_terminal(*arguments, env=env) as (process, screen):
            eventually(lambda process=process: screen() and process.poll() is not None)
            assert process.returncode == 0
            assert "\x1b]" not in screen()
            assert max(map(len, lines_of(screen()))) <= 80

    with in_terminal("top", env=env) as (process, screen):
        eventually(lambda: screen().count("HOTTEST") >= 2)
        process.send_signal(signal.SIGINT)
        eventually(lambda: screen() and process.poll() == 0)
        assert "\x1b]" not in screen()
        assert "\x1b[?1049l" in screen()  # The terminal is given back.
        assert max(map(len, lines_of(screen()))) <= 80

    frame = run_command("top", cwd=temp, env=env).stdout
    assert re.search(r"SLOWEST\n.* widgets \S+/slow  running\n", frame)
    assert re.search(r"HOTTEST\n.* widgets \S+/hot\n", frame)
    assert re.search(r"FAILING\n.* widgets \S+/bad  RuntimeError: \\x1b]0;title", frame)

    crowd = msgspec.convert(call(observed.control, "activity"), Activity)
    crowd.status.workers *= 16
    name = crowd.status.controllers[0].name = "widgets" * 8
    crowd.waited[name] = crowd.worked[name] = crowd.worked["widgets"]
    crowd.status.controllers *= 12
    console = Console(width=80)
    lines = console.render_lines(Group(*Frame(crowd, crowd, width=80).parts(height=24)))
    assert len(lines) <= 24
    assert "/bad" in "".join(segment.text for segment in lines[-1])
