"""How the outcome of a trial differs from that of the clean plays."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from reconciler.kube.redact import HIDDEN, SecretValues
from reconciler.testing.shaking.outcomes import EXISTS, FAILS, Outcome, Spot, outcome_of
from reconciler.testing.shaking.playing import Play
from reconciler.text import count
from reconciler.wire.trials import Names

LONGEST_VALUE = 120
_NUMBER = re.compile(r'"?[\d.e+-]*"?')


class Judge:
    """A value that differs between clean plays is taken to be random, and is not compared.

    It must still be there, though. And where clean plays keep it from step to step, change it, or
    copy it to another object, as with a password or a checksum, a trial must do so too.
    """

    def __init__(
        self, clean: Sequence[Play], names: Names, ignore: Sequence[str], secrets: SecretValues
    ) -> None:
        self._names, self._ignore, self._secrets = names, ignore, secrets
        self._clean = [self._outcome(play) for play in clean]
        self._unsteady: set[tuple[str, ...]] = set()  # Not even their number is the same.
        self._random: set[tuple[str, ...]] = set()
        copies: dict[str, list[Spot]] = defaultdict(list)
        for spot in sorted(set[Spot]().union(*self._clean)):
            values = [outcome.get(spot, []) for outcome in self._clean]
            if len(set(map(len, values))) > 1:
                self._unsteady.add(spot[1:4])
            elif any(one != values[0] for one in values):
                self._random.add(spot[1:4])
                # A number may be a clock or a version, which two steps share only by chance.
                if not all(_NUMBER.fullmatch(value) for value in values[0]):
                    copies[repr(values)].append(spot)
        self._original = {spot: spots[0] for spots in copies.values() for spot in spots[1:]}
        self._changing = {
            spot
            for spots in copies.values()
            for spot in spots
            if all(it.get(_before(spot), it[spot]) != it[spot] for it in self._clean)
        }

    def not_compared(self) -> list[str]:
        return sorted(" ".join(spot).strip() for spot in self._random | self._unsteady)

    def differences(self, trial: Play) -> tuple[int, list[str]]:
        """The first step after which the trial differs, and how. Empty if it never does."""
        got, expected = self._outcome(trial), self._clean[0]
        for step in range(1, len(trial.rests) + 1):
            spots = sorted(spot for spot in got.keys() | expected.keys() if spot.step == step)
            if lines := list(self._differences(spots, got, trial)):
                return step, lines
        return 0, []

    def _differences(self, spots: list[Spot], got: Outcome, trial: Play) -> Iterator[str]:
        told = None  # Of an object that is missing or extra, no field is worth a line.
        for spot in spots:
            ours, theirs = got.get(spot, []), self._clean[0].get(spot, [])
            name, is_unsteady = f"{spot.kind} {spot.key}", spot[1:4] in self._unsteady
            if spot.path == EXISTS and (is_unsteady or len(ours) != len(theirs)):
                told = name
            if is_unsteady or (name == told and spot.path != EXISTS):
                continue
            if spot[1:4] in self._random and len(ours) == len(theirs):
                original = self._original.get(spot)
                if original and got.get(original, ours) != ours:
                    yield f"{name}: {spot.path} {_no_longer(spot, original)}."
                elif spot in self._changing and got.get(_before(spot)) == ours:
                    yield f"{name}: {spot.path} has not changed in this step, and should have."
            elif ours != theirs:
                yield self._describe(spot, ours, theirs, trial)

    def _describe(self, spot: Spot, ours: list[str], theirs: list[str], trial: Play) -> str:
        name = f"{spot.kind} {spot.key}"
        if spot.path == FAILS:
            failing = trial.rests[spot.step - 1].failing
            errors = (error for one, _, error in failing if spot.key.startswith(f"{one} on "))
            return f"{name} keeps failing: {next(errors, '')}" if ours else f"{name} does not fail."
        if spot.path != EXISTS:
            shown = [self._shown(spot, values) for values in (ours, theirs)]
            if shown[0] == shown[1]:
                return f"{name}: {spot.path} has another value."
            return f"{name}: {spot.path} is {shown[0]}, and should be {shown[1]}."
        if ours and theirs:
            return f"{name}: {count(len(ours), 'object')}, and there should be {len(theirs)}."
        return f"{name} exists, and should not." if ours else f"{name} is missing."

    def _shown(self, spot: Spot, values: list[str]) -> str:
        if not values or spot.is_secret:
            return HIDDEN if values else "missing"
        text = self._secrets.masked(", ".join(values))  # Before it is cut, which could halve one.
        return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."

    def _outcome(self, play: Play) -> Outcome:
        outcome = outcome_of(play, self._names)
        return {
            spot: values
            for spot, values in outcome.items()
            if not any(_is_meant(pattern, spot) for pattern in self._ignore)
        }


def _before(spot: Spot) -> Spot:
    return spot._replace(step=spot.step - 1)


def _no_longer(spot: Spot, original: Spot) -> str:
    if spot[1:4] == original[1:4]:
        return f"has changed since step {original.step}, and should not have"
    return f"should equal {original.path} of {original.kind} {original.key}"


def _is_meant(pattern: str, spot: Spot) -> bool:
    """It is a kind, a path, or a kind, a space and a path."""
    kind, _, path = pattern.partition(" ") if pattern[:1].isupper() else ("", "", pattern)
    path = re.sub(r'\["([\w-]+)"\]', r".\1", path.replace("'", '"'))
    inside = re.escape(path).replace(re.escape("[]"), r"\[[^]]*\]") + r"($|[.\[])"
    return kind in ("", spot.kind) and (not path or bool(re.match(inside, spot.path)))
