"""One worker process, as the dispatcher sees it."""

import asyncio
import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping

import msgspec
import psutil

from reconciler import wire
from reconciler.core.instructions import StartRun
from reconciler.core.placement import seat_name
from reconciler.dispatcher import clock
from reconciler.dispatcher.pool.last_words import LastWords

MAX_LINE_BYTES = 2**20
READ_SIZE = 2**16

_decode_record = msgspec.json.Decoder(wire.LogRecord).decode


class Worker:
    def __init__(
        self,
        seat: int,
        boot: wire.Boot,
        environment: Mapping[str, str],
        write_log: Callable[[wire.LogRecord], None],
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
        self._write_log = write_log
        self._pipes: list[_LinePipe] = []
        self.last_words = LastWords()
        boot.log_fd = self._pipe(self._record)
        boot.last_words_fd = self._pipe(self.last_words.add)
        # A debugger prompts on stderr, and reads the terminal.
        stderr = None if boot.interactive and os.isatty(0) else self._pipe(self._stray_output)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "reconciler.workers", msgspec.json.encode(boot)],
                stdin=None if boot.interactive else subprocess.DEVNULL,
                stderr=stderr,
                pass_fds=[boot.log_fd, boot.last_words_fd],
                env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
                # Its own group, so that its children end with it. A whole session, because
                # a background group of the terminal's could not read from it.
                start_new_session=True,
            )
        finally:
            for descriptor in filter(None, (boot.log_fd, boot.last_words_fd, stderr)):
                os.close(descriptor)
        self.pid = self._process.pid
        self.usage = psutil.Process(self.pid)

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
        except psutil.Error:
            return 0

    def dump_stacks(self) -> None:
        """Works even while a handler holds the GIL. The stacks arrive in `last_words`."""
        self._process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        """End it and everything that it started."""
        if not self.gone.is_set():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        self.gone.set()
        self.changed.set()

    def _pipe(self, on_line: Callable[[bytes], None]) -> int:
        reader, writer = os.pipe()
        self._pipes.append(_LinePipe(reader, on_line))
        return writer

    def _record(self, line: bytes) -> None:
        try:
            record = _decode_record(line)
        except (msgspec.MsgspecError, UnicodeDecodeError):  # Cut short by a crash.
            self._stray_output(line)
            return
        record.fields["worker"] = self.name
        self._write_log(record)

    def _stray_output(self, line: bytes) -> None:
        if text := line.decode(errors="backslashreplace").rstrip():
            fields: dict[str, str | int] = {"worker": self.name}
            self._write_log(wire.LogRecord(time.time(), logging.WARNING, "stderr", text, fields))


class _LinePipe:
    def __init__(self, descriptor: int, on_line: Callable[[bytes], None]) -> None:
        self._descriptor: int | None = descriptor
        self._on_line = on_line
        self._rest = b""
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    def close(self) -> None:
        # Bounded, because a child that left the group could go on writing.
        for _ in range(4):
            self._read()
        self._release()

    def _read(self) -> None:
        if self._descriptor is None:
            return
        try:
            chunk = os.read(self._descriptor, READ_SIZE)
        except BlockingIOError:
            return
        *lines, self._rest = (self._rest + chunk).split(b"\n")
        if len(self._rest) > MAX_LINE_BYTES:
            lines, self._rest = [*lines, self._rest], b""
        for line in lines:
            self._on_line(line)
        if not chunk:
            self._release()

    def _release(self) -> None:
        if self._descriptor is not None:
            asyncio.get_running_loop().remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None
            if self._rest:
                self._on_line(self._rest)
