"""Reading a replica's JSON log, and converting between its clock and that of the records."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

_EPOCH = time.time() - time.monotonic()


class LogLine(msgspec.Struct):
    msg: str
    ts: datetime | None = None
    key: str = ""
    traceback: str = ""
    number: int = 0


_DECODER = msgspec.json.Decoder(LogLine)


def read_log(text: str) -> Iterator[LogLine]:
    for number, raw in enumerate(text.splitlines(), 1):
        try:
            line = _DECODER.decode(raw)
        except msgspec.DecodeError:  # The interpreter's own output.
            line = LogLine(raw)
        line.number = number
        yield line


def clock(moment: float) -> str:
    """A monotonic time, as the replicas' logs would show it."""
    return datetime.fromtimestamp(_EPOCH + moment, UTC).strftime("%H:%M:%S.%f")[:-3]


def monotonic(ts: datetime) -> float:
    return ts.timestamp() - _EPOCH
