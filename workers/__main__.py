"""A worker's life: import the operator, declare it, serve runs, tear down."""

import sys

import msgspec

from reconciler.api.target import load_operator
from reconciler.errors import SetupError
from reconciler.wire import Boot, BootFailed, Exit

from . import ending
from .forks import exit_if_forked, note_worker
from .last_words import send_last_words_to
from .link import Link
from .logs import send_logs_to
from .runtime import serve
from .siblings import fork_siblings


def main() -> None:
    boot = fork_siblings(msgspec.json.decode(sys.argv.pop(), type=Boot))
    note_worker()
    ending.leave_signals_to_the_dispatcher()
    send_last_words_to(boot.last_words_fd)
    send_logs_to(boot.log_fd, boot.log_level)
    link = Link(boot)
    try:
        # Cached bytecode is checked by the second, so a quick edit could reload as the old code.
        earlier, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        operator = load_operator(boot.target)
        sys.dont_write_bytecode = earlier
        exit_if_forked(None)
        serve(boot, link, operator)
    except SetupError as error:
        exit_if_forked(error.__context__)
        link.send(BootFailed(str(error).encode(errors="backslashreplace").decode()))
        link.wait_for(Exit)  # Ending at once could lose the message.
    link.close()


try:
    main()
except BaseException as failure:
    exit_if_forked(failure)
    ending.end_after_failure(failure)
ending.end_cleanly()
