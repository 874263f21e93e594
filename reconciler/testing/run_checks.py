"""Judging order, convergence and speed from recorded runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from reconciler.testing.run_records import Run


@dataclass(frozen=True)
class Violation:
    kind: Literal["overlap", "went back", "changed worker", "not converged"]
    key: str
    detail: str

    def __str__(self) -> str:
        return f"{self.key}: {self.kind}: {self.detail}"


def find_violations(
    runs: Iterable[Run], final_revisions: Mapping[str, int], *, fixed_workers: bool = True
) -> list[Violation]:
    """Pass `fixed_workers=False` if workers were replaced or resized, so that keys may move."""
    by_key = runs_by_key(runs)
    found = [v for history in by_key.values() for v in _disorder(history, fixed_workers)]
    for key, final in final_revisions.items():
        newest = max((run.revision for run in by_key.get(key, []) if run.succeeded), default=None)
        if newest is None or newest < final:
            outcome = "no run succeeded" if newest is None else f"the last success saw {newest}"
            found.append(Violation("not converged", key, f"it is at revision {final}; {outcome}"))
    return found


def runs_by_key(runs: Iterable[Run]) -> dict[str, list[Run]]:
    """Each key's runs, in the order that they started."""
    by_key = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.start):
        by_key[run.key].append(run)
    return dict(by_key)


def busy_seconds(runs: Sequence[Run]) -> float:
    """From the first start to the last end, which leaves the operator's start-up out."""
    return max(run.end for run in runs) - min(run.start for run in runs) if runs else 0.0


def worker_shares(runs: Sequence[Run], workers: int) -> list[float]:
    """Each worker's fraction of the runs, with a zero for each that ran nothing."""
    counts = Counter(run.pid for run in runs)
    return [counts[pid] / len(runs) for pid in sorted(counts)] + [0.0] * (workers - len(counts))


def describe_shares(shares: Sequence[float]) -> str:
    if len(shares) > 4:
        return f"{min(shares):.0%} to {max(shares):.0%}"
    return " ".join(f"{share:.0%}" for share in shares)


def _disorder(history: Sequence[Run], fixed_workers: bool) -> Iterator[Violation]:
    first = history[0]
    busy_until, newest, pid = first.end, first.revision, first.pid
    for run in history[1:]:
        if run.start < busy_until:
            early = (busy_until - run.start) * 1000
            yield Violation("overlap", run.key, f"a run began {early:.3g} ms before another ended")
        if run.revision < newest:
            yield Violation("went back", run.key, f"revision {run.revision} ran after {newest}")
        if fixed_workers and run.pid != pid:
            yield Violation("changed worker", run.key, f"from process {pid} to {run.pid}")
        busy_until, newest, pid = max(busy_until, run.end), max(newest, run.revision), run.pid
