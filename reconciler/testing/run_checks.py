"""Judging order, convergence and speed from recorded runs.

The demo, the harness and our own tests share this. It is not public.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from reconciler.testing.run_records import RecordedRun


class Violation(msgspec.Struct, frozen=True):
    kind: str
    subject: str = msgspec.field(name="key")  # What is at fault, which is most often a key.
    detail: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.kind}: {self.detail}"


def find_disorder(runs: Iterable[RecordedRun], *, fixed_workers: bool) -> Iterator[Violation]:
    """Without `fixed_workers` a key may move, as it does when workers are replaced or resized."""
    for key, (first, *rest) in runs_by_key(runs).items():
        busy_until, newest, pid = first.end, first.revision, first.pid
        for run in rest:
            if run.start < busy_until:
                early = (busy_until - run.start) * 1000
                yield Violation("overlap", key, f"a run began {early:.3g} ms before another ended")
            if run.revision < newest:
                yield Violation("went back", key, f"revision {run.revision} ran after {newest}")
            if fixed_workers and run.pid != pid:
                yield Violation("changed worker", key, f"from process {pid} to {run.pid}")
            busy_until, newest, pid = max(busy_until, run.end), max(newest, run.revision), run.pid


def find_violations(
    runs: Sequence[RecordedRun], final_revisions: Mapping[str, int]
) -> list[Violation]:
    """Of order and of convergence, in an operator whose workers stayed the same."""
    found, by_key = list(find_disorder(runs, fixed_workers=True)), runs_by_key(runs)
    for key, final in final_revisions.items():
        newest = max((run.revision for run in by_key.get(key, []) if run.succeeded), default=None)
        if newest is None or newest < final:
            outcome = "no run succeeded" if newest is None else f"the last success saw {newest}"
            found.append(Violation("not converged", key, f"it is at revision {final}; {outcome}"))
    return found


def runs_by_key(runs: Iterable[RecordedRun]) -> dict[str, list[RecordedRun]]:
    """Each key's runs, in the order that they started."""
    by_key = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start):
        by_key[run.key].append(run)
    return dict(by_key)


def busy_seconds(runs: Sequence[RecordedRun]) -> float:
    """From the first start to the last end, which leaves the operator's start-up out."""
    return max(run.end for run in runs) - min(run.start for run in runs) if runs else 0.0


def worker_shares(runs: Sequence[RecordedRun], workers: int) -> list[float]:
    """Each worker's fraction of the runs, with a zero for each that ran nothing."""
    counts = Counter(run.pid for run in runs)
    return [counts[pid] / len(runs) for pid in sorted(counts)] + [0.0] * (workers - len(counts))


def describe_shares(shares: Sequence[float]) -> str:
    if len(shares) > 4:
        return f"{min(shares):.0%} to {max(shares):.0%}"
    return " ".join(f"{share:.0%}" for share in shares)
