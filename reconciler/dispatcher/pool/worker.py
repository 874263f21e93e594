"""One worker process, as the dispatcher sees it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Generator, Mapping

import msgspec
import psutil

from reconciler import wire
from reconciler.core.instructions import StartRun
from reconciler.core.placement import seat_name
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import LogWriter
from reconciler.dispatcher.pool.last_words import LastWords
from reconciler.dispatcher.pool.line_pipe import MAX_LINE_BYTES, LinePipe, TakeLines
from reconciler.dispatcher.pool.output import MAX_RECORD_BYTES, Output
from reconciler.dispatcher.turns import Turns


class Worker:
    def __init__(
        self,
        seat: int,
        boot: wire.Boot,
        environment: Mapping[str, str],
        logs: LogWriter,
        turns: Turns,
    ) -> None:
        self.id = boot.id
        self.seat = seat
        self.name = seat_name(seat)
        self.declared: wire.Declared | None = None
        self.boot_error: str | None = None
        self.ready = False
        self.leaving = False  # It gets no more runs, and exits when it has none.
        self.told_to_exit_at: float | None = None
        self.killed = False  # By us, for no fault of any run.
        self.debugging = False
        self.runs: dict[int, StartRun] = {}
        self.finished_runs = 0
        self.busy_at = self.born_at = clock.now()
        self.changed = asyncio.Event()  # Set at each step of its boot.
        self.gone = asyncio.Event()
        self.output = Output(self.name, logs)
        self.last_words = LastWords()
        self._pipes: list[LinePipe] = []
        with contextlib.ExitStack() as its_ends, contextlib.ExitStack() as on_failure:

            def pipe(take: TakeLines, longest: int = MAX_LINE_BYTES) -> int:
                reader, writer = os.pipe()
                its_ends.callback(os.close, writer)
                self._pipes.append(LinePipe(reader, turns, take, longest))
                on_failure.callback(self._pipes[-1].close)
                return writer

            boot.log_fd = pipe(self.output.take_records, MAX_RECORD_BYTES)
            boot.last_words_fd = pipe(self.last_words.add)
            # A debugger prompts on stderr, and reads the terminal.
            stderr = None if boot.interactive and os.isatty(0) else pipe(self.output.take_stderr)
            self._process = on_failure.enter_context(_launch(boot, stderr, environment))
            on_failure.callback(self._process.kill)
            self.pid = self._process.pid
            self.usage = psutil.Process(self.pid)
            on_failure.pop_all()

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

    def memory(self) -> int:
        try:
            return self.usage.memory_info().rss
        except (psutil.Error, OSError):  # Reading it takes a file descriptor.
            return 0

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


def _launch(
    boot: wire.Boot, stderr: int | None, environment: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "reconciler.workers", msgspec.json.encode(boot)],
        stdin=None if boot.interactive else subprocess.DEVNULL,
        stderr=stderr,
        pass_fds=[boot.log_fd, boot.last_words_fd],
        env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
        # Its own group, so that its children end with it. A whole session, because
        # a background group of the terminal's could not read from it.
        start_new_session=True,
    )
