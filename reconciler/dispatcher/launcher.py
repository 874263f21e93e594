"""Starting workers' processes. The first start before the rest of the dispatcher is imported."""

import contextlib
import itertools
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from reconciler.dispatcher.adoption import AdoptedProcess, adopt_orphans
from reconciler.dispatcher.settings import Settings
from reconciler.process.watchdog import Watchdog
from reconciler.wire import Boot


class Launched(NamedTuple):
    id: int
    process: subprocess.Popen[bytes] | AdoptedProcess
    # Our ends of its pipes.
    log: int
    last_words: int
    stderr: int | None


class _Pipes(NamedTuple):
    """Those of a worker that has no process yet."""

    boot: Boot
    log: int
    last_words: int
    stderr: int | None


class Launcher:
    """Starts the worker program with its pipes, and has the watchdog guard it."""

    def __init__(self, settings: Settings, directory: Path, watchdog: Watchdog) -> None:
        self.environment = {"PYTHONUNBUFFERED": "1"}
        # Forks order a set alike. So must a later worker, or its declarations could differ.
        if os.environ.get("PYTHONHASHSEED", "random") == "random":
            self.environment["PYTHONHASHSEED"] = str(int.from_bytes(os.urandom(4)) or 1)
        self._settings = settings
        self._directory = directory
        self._watchdog = watchdog
        self._ids = itertools.count(1)
        self._early: deque[Launched] = deque()
        self._siblings: list[_Pipes] = []  # They are being forked, and report on this pipe.
        self._reports = -1

    def start_early(self) -> None:
        workers = self._settings.workers
        with contextlib.suppress(OSError):  # `take` meets it again, and its caller explains it.
            if workers > 1 and adopt_orphans(True):
                self._early.append(self._launch(siblings=workers - 1))
            while len(self._early) + len(self._siblings) < workers:
                self._early.append(self._launch())
        if workers > 1 and not self._siblings:
            adopt_orphans(False)

    def take(self) -> Launched:
        """A process that the watchdog guards. Raises OSError, and then holds nothing."""
        if self._siblings:
            self._adopt_siblings()
        return self._early.popleft() if self._early else self._launch()

    def discard(self, launched: Launched) -> None:
        launched.process.kill()
        launched.process.wait()
        self._watchdog.release(launched.process.pid)
        for descriptor in filter(None, (launched.log, launched.last_words, launched.stderr)):
            os.close(descriptor)

    def _adopt_siblings(self) -> None:
        """It waits for the runtime's import, which began before ours and runs no user code."""
        with os.fdopen(self._reports) as reports:
            pids = {int(id_): int(pid) for id_, pid in map(str.split, reports)}
        adopt_orphans(False)
        for boot, log, last_words, stderr in self._siblings:
            if pid := pids.get(boot.id):
                self._watchdog.guard(pid)
                self._early.append(Launched(boot.id, AdoptedProcess(pid), log, last_words, stderr))
            else:
                for descriptor in filter(None, (log, last_words, stderr)):
                    os.close(descriptor)
        self._siblings = []

    def _launch(self, siblings: int = 0) -> Launched:
        with contextlib.ExitStack() as its_ends, contextlib.ExitStack() as on_failure:
            passed: list[int] = []

            def pipe() -> tuple[int, int]:
                ours, its = os.pipe()
                on_failure.callback(os.close, ours)
                its_ends.callback(os.close, its)
                passed.append(its)
                return ours, its

            first, *others = (self._pipes(pipe) for _ in range(1 + siblings))
            boot = first.boot
            if others:
                self._reports, boot.siblings_fd = pipe()
                boot.siblings = [one.boot for one in others]
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "reconciler.workers", msgspec.json.encode(boot)],
                stdin=None if boot.interactive else subprocess.DEVNULL,
                stderr=boot.stderr_fd,
                pass_fds=[it for it in passed if it != boot.stderr_fd],
                env=os.environ | self.environment,
                # Its own group, so that its children end with it. A whole session, because
                # a background group of the terminal's could not read from it.
                start_new_session=True,
            )
            on_failure.pop_all()
        self._siblings += others
        self._watchdog.guard(process.pid)
        return Launched(boot.id, process, first.log, first.last_words, first.stderr)

    def _pipes(self, pipe: Callable[[], tuple[int, int]]) -> _Pipes:
        settings, log, last_words = self._settings, pipe(), pipe()
        # A debugger prompts on stderr, and reads the terminal.
        stderr = (None, 2) if settings.sequential and os.isatty(0) else pipe()
        boot = Boot(
            id=next(self._ids),
            target=settings.target,
            directory=str(self._directory),
            log_fd=log[1],
            last_words_fd=last_words[1],
            log_level=settings.log_level,
            interactive=settings.sequential,
            parent=os.getpid(),
            stderr_fd=stderr[1],
        )
        return _Pipes(boot, log[0], last_words[0], stderr[0])
