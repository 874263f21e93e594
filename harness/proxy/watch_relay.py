"""One watch passing through the fault proxy."""

import collections
import contextlib
import enum
import http.client
import json
import select
import socket
import threading
import time
from collections.abc import Callable

from harness.proxy.rules import Line, SeenRequest, error_event


class _Ending(enum.Enum):
    CLEAN = enum.auto()
    CUT = enum.auto()


def encode_line(line: Line) -> bytes:
    """Bytes go as they are, so a test can send half a line."""
    if isinstance(line, bytes):
        return line
    return (line if isinstance(line, str) else json.dumps(line)).encode() + b"\n"


def chunk(data: bytes) -> bytes:
    """In HTTP's chunked encoding. An empty one ends the stream."""
    return b"%x\r\n%s\r\n" % (len(data), data)


class WatchRelay:
    """What a test injects overtakes the events that a lag or a stall is holding back."""

    def __init__(self, request: SeenRequest, delays: list[Callable[[], float]]) -> None:
        self.request = request
        self.closed = False
        self._rule_delays = delays
        self._delay = 0.0
        # With their times of arrival.
        self._events: collections.deque[tuple[float, bytes | _Ending]] = collections.deque()
        self._unfinished = b""
        self._injected: collections.deque[bytes | _Ending] = collections.deque()
        self._changed = threading.Event()
        self._reader: threading.Thread | None = None

    def lag(self, seconds: float) -> None:
        self._delay = seconds
        self._changed.set()

    def stall(self) -> None:
        self.lag(float("inf"))

    def resume(self) -> None:
        self.lag(0)

    def inject(self, line: Line) -> None:
        self._inject(encode_line(line))

    def inject_error(self, code: int, **status: str) -> None:
        """Send an ERROR event and end the stream, as the server does."""
        self.inject(error_event(code, **status))
        self.end()

    def end(self) -> None:
        self.closed = True
        self._inject(_Ending.CLEAN)

    def cut(self) -> None:
        self.closed = True
        self._inject(_Ending.CUT)

    def run(self, upstream: http.client.HTTPResponse, client: socket.socket) -> bool:
        """Relay until either side stops. True if the stream ended cleanly."""
        self._reader = threading.Thread(target=self._read, args=[upstream], daemon=True)
        self._reader.start()
        try:
            while True:
                self._changed.clear()
                item = self._next_due()
                if item is _Ending.CUT:
                    return False
                if item is _Ending.CLEAN:
                    self.closed = True  # Before the client can see the end, and watch again.
                    client.sendall(chunk(b""))
                    return True
                if item is not None:
                    client.sendall(chunk(item))
                elif select.select([client], [], [], 0)[0]:  # It only ever speaks to hang up.
                    return False
                else:
                    self._changed.wait(0.02)
        finally:
            self.closed = True

    def wait_for_reader(self) -> None:
        if self._reader:
            self._reader.join()

    def _inject(self, item: bytes | _Ending) -> None:
        self._injected.append(item)
        self._changed.set()

    def _next_due(self) -> bytes | _Ending | None:
        if self._injected:
            return self._injected.popleft()
        delay = self._delay + sum(rule_delay() for rule_delay in self._rule_delays)
        if self._events and self._events[0][0] + delay <= time.monotonic():
            return self._events.popleft()[1]
        return None

    def _read(self, upstream: http.client.HTTPResponse) -> None:
        ending = _Ending.CUT
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException), upstream:
            while data := upstream.read1(1 << 16):
                self._arrive(data)
            ending = _Ending.CLEAN
        self._events.append((time.monotonic(), ending))
        self._changed.set()

    def _arrive(self, data: bytes) -> None:
        # Whole lines only, so that an injected line never lands inside another.
        lines, newline, self._unfinished = (self._unfinished + data).rpartition(b"\n")
        if newline:
            self._events.append((time.monotonic(), lines + newline))
            self._changed.set()
