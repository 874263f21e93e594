"""What a shake has found, and how that is told."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from reconciler.testing.shaking.playing import Fault
from reconciler.text import count, printable, some

MOST_DIFFERENCES = 8
_WORDS = {
    "crash-before": "A crash before",
    "crash-after": "A crash after",
    "error": "An error from",
    "lost-answer": "A lost answer to",
}


class Finding(NamedTuple):
    fault: Fault
    origin: str  # The line that made the write.
    step: int  # The first whose outcome differs.
    differences: list[str]


@dataclass
class ShakeReport:
    steps: int  # The deletion is the last of them.
    writes: int
    trials: int
    findings: list[Finding]
    unfired: list[Fault]
    unrepeated: list[Fault]
    random: list[str]  # The fields that differ between clean plays.
    failing: list[str]  # Without any fault.

    def text(self, repeat: str) -> str:
        """`repeat` says how one trial is run alone, with {} for its name."""
        alike: dict[tuple[object, ...], list[Finding]] = {}
        for finding in self.findings:
            alike.setdefault((finding.step, *finding.differences), []).append(finding)
        lines = [line for group in alike.values() for line in self._describe(group, repeat)]
        if self.random:
            lines.append(f"These differ even without a fault: {some(self.random)}.")
        story = f"{count(self.steps - 1, 'step')} and the deletion, {count(self.writes, 'write')}"
        verdict = f"{len(self.findings) or 'none'} of {count(self.trials, 'trial')} went wrong"
        return "\n".join(map(printable, [*lines, *self.notes(), f"{story}: {verdict}."]))

    def notes(self) -> Iterator[str]:
        if self.unfired:
            names = some([one.id for one in self.unfired])
            yield f"These faults never fired, since their write did not come again: {names}."
        if self.unrepeated:
            names = some([one.id for one in self.unrepeated])
            yield f"These trials went wrong once, and not when they were repeated: {names}."
        if self.failing:
            yield f"Keys fail even without a fault: {some(self.failing, 3)}"

    def _describe(self, group: list[Finding], repeat: str) -> Iterator[str]:
        first = group[0]
        fault, write = first.fault, first.fault.write
        if write and fault.kind:
            nth = f" (number {write.nth})" if write.nth > 1 else ""
            what = f"the {write.verb} of {write.resource} {write.key}{nth}"
            yield f"{_WORDS[fault.kind]} {what}, in {self._step(fault.step)}"
            yield f"  written by {first.origin}"
        else:
            yield f"The operator being down during {self._step(fault.step)}"
        yield f"  changes the outcome of {self._step(first.step)}:"
        yield from (f"    {line}" for line in first.differences[:MOST_DIFFERENCES])
        if (more := len(first.differences) - MOST_DIFFERENCES) > 0:
            yield f"    And {more} more."
        if group[1:]:
            yield f"  The same follows from {some([one.fault.id for one in group[1:]], 3)}."
        yield f"  To repeat it alone: {repeat.format(repr(fault.id))}"
        yield ""

    def _step(self, number: int) -> str:
        return "the deletion" if number == self.steps else f"step {number}"
