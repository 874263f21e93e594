"""Looking at the processes that a test has started."""

import contextlib

import psutil


def descendant_pids(pid):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]


def worker_pids(operator):
    pids = []
    for child in psutil.Process(operator.pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "reconciler.workers" in child.cmdline():
                pids.append(child.pid)
    return sorted(pids)


def is_gone(pid):
    """A zombie counts: in a container, nobody may be there to reap an orphan."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
