"""What waits to be sent to one worker, until it has taken what was sent before.

A message that waits here shares its objects with the cache. Once encoded, it is a copy.
"""

from collections import deque
from itertools import islice

from reconciler import wire

WINDOW_BYTES = 2 * 2**20  # No frame leaves while this much is on its way.
FRAME_BYTES = 2**20
LARGE_BYTES = 2**16
LISTS_AT_ONCE = 4  # The worker holds a list's parts until it has them all.


class Outbox:
    """Messages leave in order, except that a large answer may be overtaken by later messages.

    That changes nothing for the worker, since only the caller that asked waits for an answer.
    """

    def __init__(self) -> None:
        self._ordered: deque[tuple[wire.ToWorker, int]] = deque()  # Each with its size.
        self._large: deque[wire.Answer] = deque()
        self._lists: dict[int, deque[wire.Answer]] = {}  # Until the last part has left.
        self._sent = 0
        self._taken = 0

    def add(self, message: wire.ToWorker) -> None:
        size = 0
        if isinstance(message, wire.Run):
            size = message.size
        elif isinstance(message, wire.Answer):
            if message.more or message.id in self._lists:
                self._lists.setdefault(message.id, deque()).append(message)
                return
            size = message.size
            if size > LARGE_BYTES:
                self._large.append(message)
                return
        self._ordered.append((message, size))

    def note(self, receipt: wire.Receipt) -> None:
        self._taken = receipt.total

    def next_frame(self) -> bytes | None:
        """It has some of each sort of message, so that none waits for all of another."""
        if self._sent - self._taken >= WINDOW_BYTES:
            return None
        messages: list[wire.ToWorker] = []
        room = FRAME_BYTES
        while self._ordered and room > 0:
            message, size = self._ordered.popleft()
            messages.append(message)
            room -= size
        if self._large:
            messages.append(self._large.popleft())
        if self._lists and (part := self._next_part()):
            messages.append(part)
        if not messages:
            return None
        frame = wire.encode(messages)
        self._sent += len(frame)
        return frame

    def _next_part(self) -> wire.Answer | None:
        for parts in islice(self._lists.values(), LISTS_AT_ONCE):
            if parts:
                part = parts.popleft()
                if not part.more:
                    del self._lists[part.id]
                return part
        return None
