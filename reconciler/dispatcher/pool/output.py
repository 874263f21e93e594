"""What one worker logs or writes to its stderr, on its way to the log.

A record costs its worker about as much as it costs us, so a loop of them is only slowed down. A
subprocess writes lines a hundred times faster than they can be rendered, so stderr is rationed.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator

import msgspec

from reconciler import wire
from reconciler.dispatcher import clock
from reconciler.dispatcher.logs import LogWriter, log
from reconciler.dispatcher.pool.line_pipe import MAX_LINE_BYTES
from reconciler.text import count

MAX_RECORD_BYTES = 2**20  # The longest message and traceback, with every character escaped.

BURST_LINES = 20_000
LINES_PER_SECOND = 1000
LINES_PER_RUN = 100  # A busy operator whose logging library writes to stderr is no flood.
BYTES_PER_LINE = 256  # A longer line counts as several.
MUTED_SECONDS = 1
KEPT_LINES = 20  # From the end of a flood, where a program says why it failed.
LINES_PER_STEP = 50

_decode_record = msgspec.json.Decoder(wire.LogRecord).decode


class Output:
    """Passes on a worker's records, and mutes its stderr for a while when that floods."""

    def __init__(self, worker: str, logs: LogWriter) -> None:
        self._worker = worker
        self._logs = logs
        self._allowance: float = BURST_LINES
        self._refilled_at = clock.now()
        self._muted: asyncio.TimerHandle | None = None
        self._unwritten = 0  # Since it was muted, with those that are kept.
        self._kept: deque[bytes] = deque(maxlen=KEPT_LINES)

    def take_records(self, lines: deque[bytes]) -> None:
        for line in _one_step(lines):
            try:
                record = _decode_record(line)
            except (msgspec.MsgspecError, UnicodeDecodeError):  # Cut short by a crash.
                self._write_plain(line[:MAX_LINE_BYTES])
            else:
                record.fields["worker"] = self._worker
                self._logs.write(record)

    def take_stderr(self, lines: deque[bytes]) -> None:
        now = clock.now()
        earned = (now - self._refilled_at) * LINES_PER_SECOND
        self._allowance, self._refilled_at = min(self._allowance + earned, BURST_LINES), now
        if not self._muted and self._allowance <= 0:
            self._muted = asyncio.get_running_loop().call_later(MUTED_SECONDS, self.unmute)
        if self._muted:
            self._unwritten += len(lines)
            self._kept.extend(lines)
            lines.clear()
        for line in _one_step(lines):
            self._write_plain(line)

    def run_ended(self) -> None:
        self._allowance += LINES_PER_RUN

    def unmute(self) -> None:
        if not self._muted:
            return
        self._muted.cancel()
        last = [*_one_step(deque(reversed(self._kept)))]
        if dropped := self._unwritten - len(last):
            self._logs.count_dropped(dropped)
            message = "Worker %s writes too much to stderr, so the log leaves out %s here."
            log.warning(message, self._worker, count(dropped, "line"))
        for line in reversed(last):
            self._write_plain(line)
        self._muted, self._unwritten = None, 0
        self._kept.clear()

    def _write_plain(self, line: bytes) -> None:
        self._allowance -= _weight(line)
        if text := line.decode(errors="backslashreplace").rstrip():
            fields: dict[str, str | int] = {"worker": self._worker}
            self._logs.write(wire.LogRecord(time.time(), logging.WARNING, "stderr", text, fields))


def _weight(line: bytes) -> int:
    return 1 + len(line) // BYTES_PER_LINE


def _one_step(lines: deque[bytes]) -> Iterator[bytes]:
    left = LINES_PER_STEP
    while lines and left > 0:
        line = lines.popleft()
        left -= _weight(line)
        yield line
