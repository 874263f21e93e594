"""The whole of a shake: clean plays, a trial for each fault, and a second look at each finding."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import get_args

from reconciler.errors import SetupError
from reconciler.process.cpus import usable_cores
from reconciler.testing.shaking.findings import Finding, ShakeReport
from reconciler.testing.shaking.judging import Judge
from reconciler.testing.shaking.outcomes import names_from
from reconciler.testing.shaking.playing import Fault, Play, Player, Story, Unsettled, describe_error
from reconciler.testing.shaking.stage import Stage
from reconciler.text import some
from reconciler.wire.trials import Names, WriteFault, WriteId

FAULTS = (*get_args(WriteFault), "down")
MOST_REPEATS = 5  # Of one write in one step. A daemon may make any number.
MOST_AT_ONCE = 8
LEAST_PATIENCE = 20

Progress = Callable[[int, int], None]  # It is told how many plays have ended, and of how many.


def check_story(story: Story) -> None:
    is_async = inspect.iscoroutinefunction(story) or inspect.isasyncgenfunction(story)
    if not callable(story) or is_async:
        raise ValueError("A story is a plain function of `kube`. Pass it without calling it.")


def check_faults(faults: Sequence[str]) -> None:
    if not faults or any(name not in FAULTS for name in faults):
        raise ValueError(f"{list(faults)} are not faults. Choose from: {', '.join(FAULTS)}.")


class Shaker:
    def __init__(
        self, stage: Stage, story: Story, ignore: Sequence[str], progress: Progress
    ) -> None:
        self._stage, self._story, self._ignore, self._progress = stage, story, ignore, progress
        self._clean: list[Play] = []
        self._names = Names()
        self._at_once = 1
        self._ended = self._planned = 0

    def shake(self, kinds: Sequence[str], only: str | None) -> ShakeReport:
        self._play_clean()
        faults = [one for one in self._faults() if one.name in kinds and only in (None, one.id)]
        if not faults:
            raise SetupError(f"This story has no trial {only}. Copy its name from a finding.")
        plays = dict(zip(faults, self._play_all(faults), strict=True))
        unfired = [fault for fault, play in plays.items() if not _has_fired(fault, play)]
        suspects = self._findings({it: play for it, play in plays.items() if it not in unfired})
        findings, passing = self._confirm(suspects) if suspects else ([], [])
        first = self._clean[0]
        return ShakeReport(
            steps=len(first.rests),
            writes=len(first.journal),
            trials=len(faults),
            findings=findings,
            unfired=unfired,
            unrepeated=passing,
            random=self._judge().not_compared(),
            failing=sorted(
                {f"{name}: {error}" for it in first.rests for name, _, error in it.failing}
            ),
        )

    def _play_clean(self) -> None:
        """The first play shows whether plays could disturb each other."""
        [first] = self._play_all([None])
        if any(one.at.namespace or one.at.resource == "namespaces" for one in first.outside):
            self._stage.watches_all = True
            [first] = self._play_all([None])
        self._add_clean(first)
        if not first.journal:
            failing = [f"{name}: {error}" for it in first.rests for name, _, error in it.failing]
            raise SetupError(
                "The operator wrote nothing in this story, so there is nothing to shake. "
                + (some(failing[:1]) or "Check that the story makes objects that it handles.")
            )
        self._add_clean(*self._play_all([None]))
        self._at_once = 1 if first.outside else min(usable_cores() + 1, MOST_AT_ONCE)
        self._stage.patience = max(LEAST_PATIENCE, 5 * first.slowest_step)
        self._names = names_from(self._clean)

    def _add_clean(self, play: Play) -> None:
        if isinstance(play.error, Unsettled):
            step = len(play.rests) + 1
            raise SetupError(f"Step {step} fails even without a fault. {play.error}")
        if play.error:
            raise play.error
        self._clean.append(play)

    def _faults(self) -> Iterator[Fault]:
        writes = dict.fromkeys(write for play in self._clean for write in self._writes_of(play))
        for step in range(1, len(self._clean[0].rests) + 1):
            for write in writes:
                if write.step == step and write.nth <= MOST_REPEATS:
                    yield from (Fault(step, kind, write) for kind in get_args(WriteFault))
            yield Fault(step)

    def _writes_of(self, play: Play) -> Iterator[WriteId]:
        counts: Counter[WriteId] = Counter()
        for line in play.journal:
            write = self._names.id_of(line, play.namespace)
            counts[write] += 1
            yield write._replace(nth=counts[write])

    def _judge(self) -> Judge:
        return Judge(self._clean, self._names, self._ignore, self._stage.secrets)

    def _findings(self, plays: dict[Fault, Play]) -> list[Finding]:
        judge, findings = self._judge(), []
        for fault, play in plays.items():
            step, lines = judge.differences(play)
            if play.error and not lines:
                step, lines = len(play.rests) + 1, [describe_error(play.error, self._story)]
            if lines:
                origin = next((line.origin for line in play.journal if line.has_fault), "")
                origin, *lines = map(self._stage.secrets.masked, [origin, *lines])
                findings.append(Finding(fault, origin, step, lines))
        return findings

    def _confirm(self, suspects: list[Finding]) -> tuple[list[Finding], list[Fault]]:
        """A later clean play shows what changes with time alone, such as a name with the minute."""
        faults = [one.fault for one in suspects]
        *plays, clean = self._play_all([*faults, None])
        self._add_clean(clean)
        repeated = {
            it: play for it, play in zip(faults, plays, strict=True) if _has_fired(it, play)
        }
        findings = self._findings(repeated)
        return findings, [it for it in faults if it not in {one.fault for one in findings}]

    def _play_all(self, faults: Iterable[Fault | None]) -> list[Play]:
        pool = ThreadPoolExecutor(self._at_once)
        try:
            plays = [pool.submit(self._play, fault) for fault in faults]
            self._planned += len(plays)
            self._progress(self._ended, self._planned)
            for _ in as_completed(plays):
                self._ended += 1
                self._progress(self._ended, self._planned)
            return [play.result() for play in plays]
        finally:
            pool.shutdown(cancel_futures=True)

    def _play(self, fault: Fault | None) -> Play:
        return Player(self._stage, self._story, self._names, fault).play()


def _has_fired(fault: Fault, play: Play) -> bool:
    return fault.write is None or any(line.has_fault for line in play.journal)
