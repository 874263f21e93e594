"""The stacks that a worker dumps as it dies, or when it has frozen, and the runs that they name."""

import re
from collections import deque

from reconciler import wire

MAX_LINES = 12_000  # A dump has at most 100 threads of 100 frames.

_RUN = re.compile(rf'^  File ".*", line \S+ in {wire.RUN_FRAME}(\d+)$', re.MULTILINE)
_NAP = re.compile(rb"(%b|%b)(\d+)$" % (re.escape(wire.ASLEEP), re.escape(wire.AWAKE)))
_OUR_CALLER = r'^  File ".*/workers/threads\.py", line \S+ in _execute\n'
_FROM_RUN_OUTWARDS = re.compile(rf"({_OUR_CALLER})?{_RUN.pattern}(\n  .*)*", re.MULTILINE)


class LastWords:
    def __init__(self) -> None:
        self._lines: deque[bytes] = deque(maxlen=MAX_LINES)
        self._interrupted = b""  # The start of a line that a nap cut into.
        self.asleep: set[int] = set()  # The runs that have said so, and have not woken since.

    def add(self, lines: deque[bytes]) -> None:
        """All at once, since a frozen worker is killed soon after it is asked for its stacks."""
        for line in lines:
            if nap := _NAP.search(line):
                self._interrupted += line[: nap.start()]
                note = self.asleep.add if nap[1] == wire.ASLEEP else self.asleep.discard
                note(int(nap[2]))
            else:
                self._lines.append(self._interrupted + line)
                self._interrupted = b""
        lines.clear()

    def take(self) -> str:
        text = b"\n".join(self._lines).decode(errors="backslashreplace")
        self._lines.clear()
        return text


def runs_in(stacks: str) -> set[int]:
    return set(map(int, _RUN.findall(stacks)))


def last_stack(words: str) -> str:
    """That of the thread which ended the process. Dumps of all threads have another heading."""
    _, heading, stack = words.rpartition("Stack (most recent call first):")
    return heading + stack if heading else ""


def without_our_frames(stacks: str) -> str:
    """Leave out each run's own frame and those that called it, so that two crashes read alike."""
    return _FROM_RUN_OUTWARDS.sub("", stacks)
