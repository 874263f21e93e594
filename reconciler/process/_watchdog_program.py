"""The process behind `Watchdog`. It runs under `python -I -S`, so only the standard library exists.

Arguments: the parent's pid, and a directory to remove or "". Commands come on stdin, one a line.
It never writes: a full log pipe must not be able to delay a kill.
"""

import contextlib
import os
import select
import signal
import sys
import time

# The pipe tells of the parent's death at once, unless a fork of the parent holds it open.
PARENT_CHECK_INTERVAL = 5.0


def kill(groups: set[int]) -> None:
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def serve(parent: int, groups: set[int]) -> None:
    """Keep `groups` current and enforce the deadline, until the parent is done."""
    deadline: float | None = None
    spared: set[int] = set()  # By the deadline.
    partial_line = b""
    while True:
        wait = PARENT_CHECK_INTERVAL
        if deadline is not None:
            wait = max(0.0, min(wait, deadline - time.monotonic()))
        if select.select([0], [], [], wait)[0]:
            received = os.read(0, 65536)
            if not received:
                return
            *lines, partial_line = (partial_line + received).split(b"\n")
            for line in lines:
                match line.decode().split():
                    case ["guard", group]:
                        groups.add(int(group))
                    case ["release", group]:
                        groups.discard(int(group))
                        spared.discard(int(group))
                    case ["spare", group]:
                        spared.add(int(group))
                    case ["deadline", moment]:
                        deadline = None if moment == "None" else float(moment)
                    case ["close"]:
                        return
        elif os.getppid() != parent:
            return
        if deadline is not None and time.monotonic() >= deadline:
            kill(groups - spared)
            deadline = None


def remove(directory: str) -> None:
    import shutil  # Needed only at the end, so it costs no memory until then.

    for _ in range(50):  # A process that is being killed may still finish creating a file.
        shutil.rmtree(directory, ignore_errors=True)
        if not os.path.lexists(directory):
            return
        time.sleep(0.02)


def main(parent: str, directory: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    try:
        serve(int(parent), groups)
    finally:
        kill(groups)
        if directory:
            remove(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
