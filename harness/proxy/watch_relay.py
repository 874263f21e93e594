"""One watch passing through the fault proxy."""

import collections
import contextlib
import http.client
import json
import select
import threading
import time

from harness.proxy.rules import error_event

_END = object()
_CUT = object()


def encode_line(line):
    """Bytes go as they are, so a test can send half a line."""
    if isinstance(line, bytes):
        return line
    return (line if isinstance(line, str) else json.dumps(line)).encode() + b"\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


class WatchRelay:
    """What a test injects overtakes the events that a lag or a stall is holding back."""

    def __init__(self, request, delays, *, idle_limit=float("inf"), bookmarks=True):
        self.request = request
        self.closed = False
        self._rule_delays = delays
        self._idle_limit = idle_limit
        self._bookmarks = bookmarks
        self._delay = 0
        self._events = collections.deque()  # With their times of arrival.
        self._unfinished = b""
        self._injected = collections.deque()
        self._changed = threading.Event()
        self._reader = None

    def lag(self, seconds):
        self._delay = seconds
        self._changed.set()

    def stall(self):
        self.lag(float("inf"))

    def resume(self):
        self.lag(0)

    def inject(self, line):
        self._inject(encode_line(line))

    def inject_error(self, code, **status):
        """Send an ERROR event and end the stream, as the server does."""
        self.inject(error_event(code, **status))
        self.end()

    def end(self):
        self.closed = True
        self._inject(_END)

    def cut(self):
        self.closed = True
        self._inject(_CUT)

    def run(self, upstream, client):
        """Relay until either side stops. True if the stream ended cleanly."""
        self._reader = threading.Thread(target=self._read, args=[upstream], daemon=True)
        self._reader.start()
        spoke_at = time.monotonic()
        try:
            while True:
                self._changed.clear()
                item = self._next_due()
                if item is _CUT or time.monotonic() - spoke_at > self._idle_limit:
                    return False
                if item is _END:
                    self.closed = True  # Before the client can see the end, and watch again.
                    client.sendall(chunk(b""))
                    return True
                if item is not None:
                    client.sendall(chunk(item))
                    spoke_at = time.monotonic()
                elif select.select([client], [], [], 0)[0]:  # It only ever speaks to hang up.
                    return False
                else:
                    self._changed.wait(0.02)
        finally:
            self.closed = True

    def wait_for_reader(self):
        if self._reader:
            self._reader.join()

    def _inject(self, item):
        self._injected.append(item)
        self._changed.set()

    def _next_due(self):
        if self._injected:
            return self._injected.popleft()
        delay = self._delay + sum(rule_delay() for rule_delay in self._rule_delays)
        if self._events and self._events[0][0] + delay <= time.monotonic():
            return self._events.popleft()[1]
        return None

    def _read(self, upstream):
        ending = _CUT
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException), upstream:
            while data := upstream.read1(1 << 16):
                self._arrive(data)
            ending = _END
        self._events.append((time.monotonic(), ending))
        self._changed.set()

    def _arrive(self, data):
        # Whole lines only, so that an injected line never lands inside another.
        lines, newline, self._unfinished = (self._unfinished + data).rpartition(b"\n")
        kept = [
            line
            for line in (lines + newline).splitlines(keepends=True)
            if self._bookmarks or not line.startswith(b'{"type":"BOOKMARK"')
        ]
        if kept:
            self._events.append((time.monotonic(), b"".join(kept)))
            self._changed.set()
