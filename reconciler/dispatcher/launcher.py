"""Starting workers' processes. The first start before the rest of the dispatcher is imported."""

import contextlib
import itertools
import os
import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import NamedTuple

import msgspec

from reconciler.dispatcher.settings import Settings
from reconciler.process.watchdog import Watchdog
from reconciler.wire import Boot


class Launched(NamedTuple):
    id: int
    process: subprocess.Popen[bytes]
    # Our ends of its pipes.
    log: int
    last_words: int
    stderr: int | None


class Launcher:
    """Starts the worker program with its pipes, and has the watchdog guard it."""

    def __init__(self, settings: Settings, directory: Path, watchdog: Watchdog) -> None:
        self.environment = {"PYTHONUNBUFFERED": "1"}
        self._settings = settings
        self._directory = directory
        self._watchdog = watchdog
        self._ids = itertools.count(1)
        self._early: deque[Launched] = deque()

    def start_early(self) -> None:
        with contextlib.suppress(OSError):  # `take` meets it again, and its caller explains it.
            while len(self._early) < self._settings.workers:
                self._early.append(self._launch())

    def take(self) -> Launched:
        """A process that the watchdog guards. Raises OSError, and then holds nothing."""
        return self._early.popleft() if self._early else self._launch()

    def discard(self, launched: Launched) -> None:
        launched.process.kill()
        launched.process.wait()
        self._watchdog.release(launched.process.pid)
        for descriptor in filter(None, (launched.log, launched.last_words, launched.stderr)):
            os.close(descriptor)

    def _launch(self) -> Launched:
        settings = self._settings
        with contextlib.ExitStack() as its_ends, contextlib.ExitStack() as on_failure:

            def pipe() -> tuple[int, int]:
                ours, its = os.pipe()
                on_failure.callback(os.close, ours)
                its_ends.callback(os.close, its)
                return ours, its

            log, last_words = pipe(), pipe()
            # A debugger prompts on stderr, and reads the terminal.
            stderr = (None, None) if settings.sequential and os.isatty(0) else pipe()
            boot = Boot(
                id=next(self._ids),
                target=settings.target,
                directory=str(self._directory),
                log_fd=log[1],
                last_words_fd=last_words[1],
                log_level=settings.log_level,
                interactive=settings.sequential,
            )
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "reconciler.workers", msgspec.json.encode(boot)],
                stdin=None if boot.interactive else subprocess.DEVNULL,
                stderr=stderr[1],
                pass_fds=[boot.log_fd, boot.last_words_fd],
                env=os.environ | self.environment,
                # Its own group, so that its children end with it. A whole session, because
                # a background group of the terminal's could not read from it.
                start_new_session=True,
            )
            on_failure.pop_all()
        self._watchdog.guard(process.pid)
        return Launched(boot.id, process, log[0], last_words[0], stderr[0])
