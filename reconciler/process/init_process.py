"""The duties of a container's first process."""

import os
import signal
from typing import NoReturn

_FORWARDED = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}
_FROM_THE_KERNEL = 0x80  # SI_KERNEL: a terminal's signal, which the child got as well.


def leave_an_init_behind() -> None:
    """As PID 1, return in a child, while this process reaps orphans and forwards signals.

    The dispatcher cannot reap them itself: it would take the exit status of its own children.
    """
    if os.getpid() != 1:
        return
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGCHLD})
    if child := os.fork():
        _serve(child)
    signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _serve(child: int) -> NoReturn:
    while True:
        received = signal.sigwaitinfo({*_FORWARDED, signal.SIGCHLD})
        if received.si_signo != signal.SIGCHLD and received.si_code != _FROM_THE_KERNEL:
            os.kill(child, received.si_signo)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                os._exit(code if code >= 0 else 128 - code)
