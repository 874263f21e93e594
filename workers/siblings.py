"""Starting the first workers as forks of one process, which has imported only the runtime.

They then share its memory, and the cost of its imports. Each is forked twice, so that the
dispatcher adopts it, and can wait for it like any other worker.
"""

import gc
import os
import threading
import time

from reconciler.wire import Boot


def fork_siblings(first: Boot) -> Boot:
    """It returns in each of the processes, with that one's own command line."""
    if threading.active_count() > 1:
        # An agent such as a profiler has started one before us, and a fork would lack it.
        # The dispatcher hears of no sibling, and starts each by itself.
        for descriptor in (it for boot in first.siblings for it in _descriptors_of(boot)):
            os.close(descriptor)
        if first.siblings:
            os.close(first.siblings_fd)
        return first
    gc.freeze()  # A collection would write to every object, and so copy every page.
    for boot in first.siblings:
        if between := os.fork():
            os.waitpid(between, 0)
            for descriptor in _descriptors_of(boot):
                os.close(descriptor)
        elif os.fork():
            os._exit(0)
        else:
            return _become(boot, first)
    if first.siblings:
        os.close(first.siblings_fd)
    return first


def _become(boot: Boot, first: Boot) -> Boot:
    os.setsid()
    os.dup2(boot.stderr_fd, 2)
    later = first.siblings[first.siblings.index(boot) + 1 :]
    for descriptor in (first.log_fd, first.last_words_fd, boot.stderr_fd):
        os.close(descriptor)
    for descriptor in (it for other in later for it in _descriptors_of(other)):
        os.close(descriptor)
    deadline = time.monotonic() + 10
    while os.getppid() != boot.parent:
        if time.monotonic() > deadline:
            os._exit(1)  # The dispatcher has died.
        time.sleep(0.001)
    os.write(first.siblings_fd, b"%d %d\n" % (boot.id, os.getpid()))
    os.close(first.siblings_fd)
    return boot


def _descriptors_of(boot: Boot) -> tuple[int, ...]:
    return boot.log_fd, boot.last_words_fd, boot.stderr_fd
