"""Judging that no Lease is lost without a fault that explains it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.chaos.disturbances import SLOW_MACHINE, Disturbance
from harness.chaos.log_lines import clock, monotonic, read_log
from harness.chaos.schedule import CUTS_LEASES
from reconciler.testing.run_checks import Violation

AFTERMATH = 5.0  # The renew deadline of 3 s, and time to reconnect and to write the line.
# After this many faults that outlast a Lease, a log without a loss is one that we misread.
SURE_CUTS, SURE_SECONDS = 10, 4.0

_LOSS = re.compile(r"this replica stands by|Lease was not renewed|Lease \S+ is now held by")


@dataclass(frozen=True)
class LeaseLoss:
    replica: str
    place: str  # The log's name and line.
    at: float
    message: str

    def is_explained(self, disturbances: Sequence[Disturbance]) -> bool:
        return any(
            (one.kind in CUTS_LEASES or one.kind == SLOW_MACHINE)
            and one.replica in (None, self.replica)
            and one.start <= self.at <= one.end + AFTERMATH
            for one in disturbances
        )


def find_losses(replica: str, log_name: str, text: str) -> list[LeaseLoss]:
    return [
        LeaseLoss(replica, f"{log_name}:{line.number}", monotonic(line.ts), line.msg)
        for line in read_log(text)
        if line.ts and _LOSS.search(line.msg)
    ]


def check_leases(
    losses: Sequence[LeaseLoss], disturbances: Sequence[Disturbance]
) -> Iterator[Violation]:
    for loss in losses:
        if not loss.is_explained(disturbances):
            detail = f"no fault explains it, at {clock(loss.at)}: {loss.message}"
            yield Violation("Lease lost", loss.place, detail)
    cuts = sum(
        one.kind in CUTS_LEASES and one.end - one.start > SURE_SECONDS for one in disturbances
    )
    if cuts >= SURE_CUTS and not losses:
        detail = f"{cuts} faults outlasted a Lease, but no log tells of a loss. Was it reworded?"
        yield Violation("proved nothing", "this run", detail)
