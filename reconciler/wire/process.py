"""What passes between the dispatcher and a worker's process outside their messages."""

import msgspec

SHAKE_VARIABLE = "RECONCILER_SHAKE_TRIAL"  # It names a folder. See `wire/trials.py`.


class Boot(msgspec.Struct, kw_only=True):
    """A worker's command line. It holds nothing secret."""

    id: int
    target: str
    directory: str
    log_fd: int
    last_words_fd: int
    log_level: int
    interactive: bool
    parent: int  # The dispatcher's process id.
    stderr_fd: int = 2
    siblings: "list[Boot]" = []  # It forks these, and each writes its id and its process id here.
    siblings_fd: int = -1


# The name of a run's outermost frame is this and its id, so a dump of a stack names the run.
RUN_FRAME = "run-"
# Among the last words, a daemon tells of its naps: one of these, its run's id, and a newline. That
# may come in the middle of a line of a dump, so it begins with a byte that no dump holds.
ASLEEP, AWAKE = b"\0-", b"\0+"


class LogRecord(msgspec.Struct, omit_defaults=True):
    """One line on a worker's log pipe, which unlike a socket loses nothing in a crash."""

    time: float
    level: int
    logger: str
    message: str
    fields: dict[str, str | int] = {}
    traceback: str = ""


def address_to(directory: str, worker: int) -> str:
    return f"ipc://{directory}/w{worker}"


def address_from(directory: str, worker: int) -> str:
    return f"ipc://{directory}/r{worker}"
