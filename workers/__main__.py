"""A worker's life: import the operator, declare it, serve runs, tear down."""

import faulthandler
import os
import signal
import sys

import msgspec

from reconciler.api.target import load_operator
from reconciler.errors import SetupError
from reconciler.wire import Boot, BootFailed, Exit

from .link import Link
from .logs import send_logs_to
from .runtime import serve


def main() -> None:
    boot = msgspec.json.decode(sys.argv.pop(), type=Boot)
    # A service manager signals the whole tree, and draining is the dispatcher's call.
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    send_logs_to(boot.log_fd, boot.log_level)
    link = Link(boot)
    try:
        # Cached bytecode is checked by the second, so a quick edit could reload as the old code.
        earlier, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        operator = load_operator(boot.target)
        sys.dont_write_bytecode = earlier
        serve(boot, link, operator)
    except SetupError as error:
        link.send(BootFailed(str(error)))
        link.wait_for(Exit)  # Ending at once could lose the message.
    link.close()


main()
