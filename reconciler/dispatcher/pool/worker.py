"""One worker process, as the dispatcher sees it."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Generator
from typing import NamedTuple

from reconciler import wire
from reconciler.core.instructions import StartRun
from reconciler.core.scheduling.placement import seat_name
from reconciler.dispatcher import clock
from reconciler.dispatcher.launcher import Launched
from reconciler.dispatcher.logs import LogWriter
from reconciler.dispatcher.pool.last_words import LastWords
from reconciler.dispatcher.pool.line_pipe import LinePipe
from reconciler.dispatcher.pool.output import MAX_RECORD_BYTES, Output
from reconciler.dispatcher.turns import Turns


class WorkerUsage(NamedTuple):
    cpu_seconds: float = 0
    memory: int = 0


class Worker:
    def __init__(
        self, seat: int, launched: Launched, logs: LogWriter, turns: Turns, name: str | None = None
    ) -> None:
        self.id = launched.id
        self.pid = launched.process.pid
        self.seat = seat
        self.name = name or seat_name(seat)
        self.declared: wire.Declared | None = None
        self.boot_error: str | None = None
        self.ready = False
        self.leaving = False  # It gets no more runs, and exits when it has none.
        self.told_to_exit_at: float | None = None
        self.killed = False  # By us, for no fault of any run.
        self.debugging = False
        self.runs: dict[int, StartRun] = {}
        # Once false, the check for timeouts skips its runs, which may be thousands of daemons.
        self.may_time_out = False
        self.finished_runs = 0
        self.busy_at = self.born_at = clock.now()
        self.changed = asyncio.Event()  # Set at each step of its boot.
        self.gone = asyncio.Event()
        self.output = Output(self.name, logs)
        self.last_words = LastWords()
        self._process = launched.process
        self._pipes = [
            LinePipe(launched.log, turns, self.output.take_records, MAX_RECORD_BYTES),
            LinePipe(launched.last_words, turns, self.last_words.add),
        ]
        if launched.stderr is not None:
            self._pipes.append(LinePipe(launched.stderr, turns, self.output.take_stderr))

    @property
    def has_ended(self) -> bool:
        """Reaps it, if so."""
        return self._process.poll() is not None

    @property
    def failed(self) -> bool:
        return bool(self._process.returncode)

    @property
    def fate(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"exited with status {code}"
        with contextlib.suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
        return f"was killed by signal {-code}"

    def usage(self) -> WorkerUsage:
        """Zero if it cannot be read, for that takes a file descriptor."""
        with contextlib.suppress(OSError):
            import psutil  # Most operators are never asked.

            with contextlib.suppress(psutil.Error):
                process = psutil.Process(self.pid)
                return WorkerUsage(sum(process.cpu_times()[:2]), process.memory_info().rss)
        return WorkerUsage()

    def dump_stacks(self) -> None:
        """Works even while a handler holds the GIL. The stacks arrive in `last_words`."""
        self._process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        """End it and everything that it started."""
        if not self.gone.is_set():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def read_to_end(self) -> Generator[None, None, None]:
        """Take what it left in its pipes, and close them."""
        for pipe in self._pipes:
            yield from pipe.read_to_end()
        self.output.unmute()
