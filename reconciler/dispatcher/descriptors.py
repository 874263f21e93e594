"""Too few file descriptors: finding that out before the start, and naming the cure."""

import contextlib
import errno
import os
import resource

from reconciler.errors import SetupError
from reconciler.text import count

PER_WORKER = 6  # Three pipes, two connections, and the signal of a ZeroMQ socket.
TO_START = 36  # The loop, ZeroMQ, the listeners, the login, a spawn and the first requests.


def require_descriptors(workers: int) -> None:
    """Without them, ZeroMQ and the loop may abort the process while they are set up."""
    needed, opened = TO_START + PER_WORKER * workers, 0
    with contextlib.ExitStack() as held:
        try:
            while opened < needed:
                held.callback(os.close, os.open(os.devnull, os.O_RDONLY))
                opened += 1
        except OSError as error:
            if error.errno != errno.EMFILE:
                raise SetupError(explain(error)) from None
            raise SetupError(
                f"The limit of {_limit()} file descriptors is too low for "
                f"{count(workers, 'worker')}. Raise it with ulimit -n to at least "
                f"{_limit() - opened + needed}, plus one for each watch."
            ) from None


def explain(error: OSError) -> str:
    if error.errno == errno.EMFILE:
        return (
            f"The dispatcher has too few of its {_limit()} file descriptors left. "
            "Raise the limit with ulimit -n."
        )
    if error.errno == errno.ENFILE:
        return "The machine has no file descriptors left. Raise fs.file-max with sysctl."
    return f"{error}."


def _limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
