"""A child that a handler forks is a copy of the worker, and must never act as one."""

import os
import sys
import traceback

_forked = False


def note_worker() -> None:
    """This process is a worker, so any later fork of it is not."""

    def note_fork() -> None:
        global _forked
        _forked = True

    os.register_at_fork(after_in_child=note_fork)


def is_forked() -> bool:
    return _forked


def exit_if_forked(error: BaseException | None) -> None:
    """Call this where the user's code returns to ours. The child ends as a program would."""
    if not is_forked():
        return
    status = 1
    try:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            status = error.code or 0
        elif isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        elif error:
            traceback.print_exception(error)
        else:
            status = 0
    finally:
        os._exit(status)  # The worker's exit handlers are not the child's to run.


def refuse_if_forked() -> None:
    """It shares the worker's connections, and has no thread that would read an answer."""
    if is_forked():
        raise ValueError(
            "ctx cannot be used in a forked process. Return the result to the handler, "
            "and use ctx there."
        )
