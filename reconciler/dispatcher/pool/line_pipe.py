"""Reading a pipe as lines of bounded length, within the loop's budget."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Generator

from reconciler.dispatcher.turns import Turns

MAX_LINE_BYTES = 2**16
READ_SIZE = 2**16
LAST_READS = 16  # The largest pipe. A child that left the worker's group could write for ever.
CUT = b" [...]"

# Removes the first lines, at least one, and as many as it can deal with in one step.
TakeLines = Callable[[deque[bytes]], None]


class LinePipe:
    """It holds one read and one unfinished line. The rest waits in the pipe, and so its writer."""

    def __init__(
        self, descriptor: int, turns: Turns, take: TakeLines, longest: int = MAX_LINE_BYTES
    ) -> None:
        self._descriptor: int | None = descriptor
        self._take = take
        self._longest = longest
        self._lines: deque[bytes] = deque()
        self._unfinished = b""
        self._is_skipping = False  # The rest of a line that was cut.
        self._loop = asyncio.get_running_loop()
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, turns.take, self._step)

    def read_to_end(self) -> Generator[None, None, None]:
        """Hand over what the writer left behind, and close."""
        for _ in range(LAST_READS):
            if not self._read():
                break
            yield from self._hand_over()
        self.close()
        yield from self._hand_over()

    def close(self) -> None:
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None
            if self._unfinished:
                self._lines.append(self._unfinished)

    def _hand_over(self) -> Generator[None, None, None]:
        while self._lines:
            self._take(self._lines)
            yield

    def _step(self) -> bool:
        if not self._lines:
            self._read()
        if self._lines:
            self._take(self._lines)
        return bool(self._lines)

    def _read(self) -> bool:
        if self._descriptor is None:
            return False
        try:
            chunk = os.read(self._descriptor, min(READ_SIZE, self._longest))
        except BlockingIOError:
            return False
        if chunk:
            self._split(chunk)
        else:
            self.close()
        return bool(chunk)

    def _split(self, chunk: bytes) -> None:
        if self._is_skipping:
            _, newline, chunk = chunk.partition(b"\n")
            self._is_skipping = not newline
        lines = chunk.split(b"\n")
        lines[0] = self._unfinished + lines[0]
        if len(lines[0]) > self._longest:  # No other can be, since no read is.
            lines[0] = lines[0][: self._longest] + CUT
            if len(lines) == 1:
                self._is_skipping = True
                lines.append(b"")
        self._unfinished = lines.pop()
        self._lines.extend(lines)
