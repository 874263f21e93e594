"""A worker's output is read in bounded lines, and a flood is dropped before it is rendered."""

import asyncio
import os
import threading
from collections import deque
from unittest.mock import Mock

import msgspec
import pytest

from reconciler import wire
from reconciler.core.pacing.jobs import finish
from reconciler.dispatcher.logs import MAX_BUFFERED_BYTES, LogWriter
from reconciler.dispatcher.pool import output as rules
from reconciler.dispatcher.pool.line_pipe import CUT, LinePipe
from reconciler.dispatcher.pool.output import Output
from reconciler.dispatcher.turns import Turns
from reconciler.testing import eventually


class Log:
    def __init__(self):
        self.lines, self.dropped = [], 0

    def write(self, record):
        self.lines.append(record.message)

    def count_dropped(self, lines):
        self.dropped += lines


def feed(time, take, lines):
    def in_steps(waiting):
        while before := len(waiting):
            take(waiting)
            assert len(waiting) < before

    time.call(in_steps, deque(lines))


def numbers(count):
    return [b"%d" % number for number in range(count)]


def test_a_flood_is_counted_and_its_beginning_and_end_are_kept(time, caplog):
    output = Output("0", log := Log())
    feed(time, output.take_stderr, numbers(100_000))
    time.advance(rules.MUTED_SECONDS + 0.1)
    assert log.lines[: rules.BURST_LINES] == list(map(str, range(rules.BURST_LINES)))
    assert log.lines[-rules.KEPT_LINES :] == list(map(str, range(99_980, 100_000)))
    assert len(log.lines) == 100_000 - log.dropped < rules.BURST_LINES + 200
    assert [f"{log.dropped:,} lines" in message for message in caplog.messages] == [True]

    feed(time, output.take_stderr, [b"later"])
    assert log.lines[-1] == "later"


def test_long_lines_use_up_the_ration_sooner(time):
    output = Output("0", log := Log())
    feed(time, output.take_stderr, [b"x" * 60_000] * 1000)
    assert len(log.lines) < 100


def test_a_busy_operator_loses_neither_records_nor_what_its_runs_write_to_stderr(time):
    output = Output("0", log := Log())
    record = msgspec.json.encode(wire.LogRecord(0, 20, "library", "said"))
    feed(time, output.take_records, [record] * 30_000)
    for _ in range(500):
        feed(time, output.take_stderr, numbers(rules.LINES_PER_RUN))
        output.run_ended()
    assert len(log.lines) == 30_000 + 500 * rules.LINES_PER_RUN


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (b"a\n\nb", [b"a", b"", b"b"]),
        (b"a\n0123456789\nb\n", [b"a", b"0123456789", b"b"]),
        (b"a\n0123456789x\nb\n", [b"a", b"0123456789" + CUT, b"b"]),
        (b"0123456789" * 9 + b"\nb", [b"0123456789" + CUT, b"b"]),
        (b"0123456789" * 9, [b"0123456789" + CUT]),
    ],
)
def test_what_is_left_in_a_pipe_is_read_in_full_and_long_lines_are_cut(written, expected):
    async def main():
        reader, writer = os.pipe()
        seen = []
        pipe = LinePipe(reader, Turns(), lambda lines: seen.append(lines.popleft()), longest=10)
        os.write(writer, written)
        finish(pipe.read_to_end())  # With the writer open, as a child may hold it.
        os.close(writer)
        return seen

    assert asyncio.run(main()) == expected


def test_a_full_log_renders_no_more_of_workers_lines_but_has_room_for_ours(caplog):
    logs, is_read = LogWriter("text"), threading.Event()
    logs._render = Mock(return_value=bytes(2**16))
    logs._write_whole = lambda _: is_read.wait()
    for _ in range(1000):
        logs.write(wire.LogRecord(0, 20, "library", "said"))
    rendered = logs._render.call_count
    assert rendered == 1000 - logs.dropped < MAX_BUFFERED_BYTES / 2**16
    logs.emit(Mock(exc_info=None))
    assert logs._render.call_count == rendered + 1
    is_read.set()
    eventually(lambda: f"{logs.dropped} log lines were dropped" in caplog.text)
