"""Following the dispatchers' memory through a flood of the cache, and judging that it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import psutil

from reconciler.testing.run_checks import Violation

# An unused index may stay for 60 s, and freed memory for 30 s more.
RETURN_SECONDS = 100.0
ALLOWANCE = 10 * 2**20  # About a third of the flood. A dispatcher also grows as it warms up.


@dataclass
class MemoryTrace:
    """One dispatcher's resident bytes."""

    dispatcher: str
    level: int  # Before the flood.
    peak: int
    last: int
    waited: float = 0.0  # From when the objects were gone to the last sample.

    @property
    def rose(self) -> bool:
        return self.peak > self.level + ALLOWANCE

    @property
    def is_high(self) -> bool:
        return self.last > self.level + ALLOWANCE

    def __str__(self) -> str:
        return (
            f"{self.level >> 20} MiB before the flood, {self.peak >> 20} at most, "
            f"and {self.last >> 20} when it had been gone for {self.waited:.0f} s"
        )


class MemoryWatch:
    """Made before the flood. A dispatcher that ends before its verdict is left out."""

    def __init__(self, dispatchers: Mapping[str, psutil.Process]) -> None:
        self._returned: list[MemoryTrace] = []
        self._followed = {
            process: MemoryTrace(name, level, level, level)
            for name, process in dispatchers.items()
            if (level := _resident(process))
        }

    @property
    def traces(self) -> list[MemoryTrace]:
        """Of those that the flood reached. The others show nothing."""
        return self._returned + [trace for trace in self._followed.values() if trace.rose]

    def sample(self) -> None:
        for process, trace in list(self._followed.items()):
            if size := _resident(process):
                trace.last, trace.peak = size, max(size, trace.peak)
            else:
                del self._followed[process]

    def is_settled(self, waited: float) -> bool:
        """Take a sample, `waited` seconds after the objects were gone."""
        self.sample()
        for process, trace in list(self._followed.items()):
            trace.waited = waited
            if trace.rose and not trace.is_high:
                self._returned.append(self._followed.pop(process))
        return waited >= RETURN_SECONDS or not any(one.rose for one in self._followed.values())


def check_memory(traces: Sequence[MemoryTrace]) -> Iterator[Violation]:
    for trace in traces:
        if trace.is_high:
            yield Violation("memory kept", trace.dispatcher, str(trace))


def _resident(process: psutil.Process) -> int:
    """0 once it has ended."""
    try:
        return int(process.memory_info().rss) if process.is_running() else 0
    except psutil.NoSuchProcess:
        return 0
