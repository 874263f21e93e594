"""The one writer of log lines. It never blocks its caller, and no text can forge a line."""

import contextlib
import logging
import os
import re
import select
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from reconciler.text import UNSAFE, printable
from reconciler.wire import LogRecord

LogFormat = Literal["text", "json"]

MAX_BUFFERED_BYTES = 4 * 2**20
RESERVED_BYTES = 2**18  # Of those, for our own lines, which a worker's flood must not crowd out.

_COLOURS = {logging.DEBUG: "2", logging.WARNING: "33", logging.ERROR: "31", logging.CRITICAL: "31"}

log = logging.getLogger("reconciler")


class LogWriter(logging.Handler):
    """Queues the lines of the dispatcher and its workers for a thread that writes them."""

    def __init__(self, log_format: LogFormat, descriptor: int = 2) -> None:
        super().__init__()
        self.dropped = 0
        self._descriptor = descriptor
        self._render = _json_line if log_format == "json" else self._text_line
        self._colour = os.isatty(descriptor) and not os.environ.get("NO_COLOR")
        self._lines: deque[bytes] = deque()
        self._buffered = 0  # Includes what is being written.
        self._reported = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._write_for_ever, name="logs", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else ""
        fields = getattr(record, "run_fields", {})
        trace = trace or getattr(record, "trace", "")
        message = record.getMessage()
        line = LogRecord(record.created, record.levelno, record.name, message, fields, trace)
        self._add(line, MAX_BUFFERED_BYTES)

    def write(self, record: LogRecord) -> None:
        """A worker's line."""
        self._add(record, MAX_BUFFERED_BYTES - RESERVED_BYTES)

    def count_dropped(self, lines: int) -> None:
        """For a caller that reports the loss itself."""
        with self._changed:
            self.dropped += lines
            self._reported += lines

    def _add(self, record: LogRecord, limit: int) -> None:
        with self._changed:
            if self._buffered >= limit:
                self.dropped += 1
                return
            line = self._render(record)
            self._lines.append(line)
            self._buffered += len(line)
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._buffered, timeout=1)

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                lines, self._lines = self._lines, deque()
            for batch in _batches(lines):
                with contextlib.suppress(OSError):  # Nobody reads any more.
                    self._write_whole(batch)
            with self._changed:
                self._buffered -= sum(map(len, lines))
                lost, self._reported = self.dropped - self._reported, self.dropped
                self._changed.notify_all()
            if lost:
                log.warning("%d log lines were dropped, because the log was not being read.", lost)

    def _write_whole(self, line: bytes) -> None:
        while line:
            try:
                line = line[os.write(self._descriptor, line) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])

    def _text_line(self, record: LogRecord) -> bytes:
        clock = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.time))
        level = self._paint(f"{logging.getLevelName(record.level):7}", _COLOURS.get(record.level))
        fields = " ".join(f"{name}={_word(value)}" for name, value in record.fields.items())
        parts = (
            clock,
            level,
            fields and self._paint(f"[{fields}]", "2"),
            printable(record.message),
        )
        # Indented, so that no line of a traceback can pass for a record.
        trace = [f"    {printable(line)}" for line in record.traceback.split("\n") if line]
        return "\n".join([" ".join(filter(None, parts)), *trace, ""]).encode()

    def _paint(self, text: str, colour: str | None) -> str:
        return f"\x1b[{colour}m{text}\x1b[0m" if colour and self._colour else text


def start_logging(log_format: LogFormat, level: int) -> LogWriter:
    writer = LogWriter(log_format)
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[writer], force=True)
    logging.captureWarnings(True)
    log.setLevel(level)
    return writer


def _batches(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Each write waits for the GIL, so they are few. What a handler prints can split none."""
    batch = b""
    for line in lines:
        if len(batch) + len(line) > select.PIPE_BUF:
            yield batch
            batch = b""
        batch += line
    yield batch


def _word(value: str | int) -> str:
    text = printable(str(value))
    return msgspec.json.encode(text).decode() if re.search(r'[\s"\]=]', text) else text


def _json_line(record: LogRecord) -> bytes:
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.time))
    line = {
        "ts": f"{moment}.{int(record.time % 1 * 1000):03d}Z",
        "level": logging.getLevelName(record.level).lower(),
        "logger": record.logger,
        "msg": record.message.encode(errors="backslashreplace").decode(),
        **record.fields,
    }
    if record.traceback:
        line["traceback"] = record.traceback.encode(errors="backslashreplace").decode()
    text = msgspec.json.encode(line).decode()
    return (UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n").encode()
