"""Looking at the processes that a test has started."""

import psutil

from harness.usage import workers_of


def descendant_pids(pid):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]


def worker_pids(operator):
    return sorted(worker.pid for worker in workers_of(psutil.Process(operator.pid)))


def is_gone(pid):
    """A zombie counts: in a container, nobody may be there to reap an orphan."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
