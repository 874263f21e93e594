"""What a play ended each step with, in a form that is the same for two plays that went alike."""

import base64
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from reconciler.objects.differences import (
    NamedItem,
    Place,
    fields_of,
    is_secret_value,
    spelled,
    without_bookkeeping,
)
from reconciler.objects.values import Object
from reconciler.testing.shaking.playing import Play, Rest
from reconciler.wire.trials import OWN_NAMESPACE, Names

EXISTS, FAILS = "", "(fails)"  # These stand where a path would.
CONTROLLER = "Controller"

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_WORD = re.compile(r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?")


class Spot(NamedTuple):
    """One field of one object, after one step."""

    step: int
    kind: str
    key: str
    path: str
    is_secret: bool = False


# Objects whose names have one pattern share their spots, so each spot has several values.
Outcome = dict[Spot, list[str]]


def names_from(plays: Sequence[Play]) -> Names:
    """A name that is not in every clean play was generated, by the server or by the handler."""
    written = [
        {
            (one.at.resource, one.at.name.replace(play.namespace, OWN_NAMESPACE))
            for one in play.written
        }
        for play in plays
    ]
    fixed = set.intersection(*written)
    prefixes: dict[str, set[str]] = defaultdict(set)
    for names in written:
        others = set[tuple[str, str]]().union(*(it for it in written if it is not names)) - names
        for resource, name in names - fixed:
            shared = [_shared_start(name, it) for kind, it in others if kind == resource]
            if shared:  # Two random endings may begin alike.
                prefixes[resource].add(re.sub(r"[A-Za-z0-9]*$", "", max(shared, key=len)))
    longest_first = {kind: sorted(it, key=len, reverse=True) for kind, it in prefixes.items()}
    return Names({f"{resource}/{name}" for resource, name in fixed}, longest_first)


def _shared_start(one: str, other: str) -> str:
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))
    return "".join(letter for letter, _ in pairs)


def outcome_of(play: Play, names: Names) -> Outcome:
    outcome: Outcome = defaultdict(list)
    spelling = _Spelling(play, names)
    for step, rest in enumerate(play.rests, start=1):
        spelling.turn_to(rest)
        for at, obj in rest.objects.items():
            spot = Spot(step, obj["kind"], names.key_of(at, play.namespace), EXISTS)
            outcome[spot].append("")
            for place, value in fields_of(without_bookkeeping(obj)):
                if place[:2] not in (
                    ("metadata", "name"),
                    ("metadata", "deletionGracePeriodSeconds"),
                ):
                    is_secret = is_secret_value(spot.kind, place)
                    field = spot._replace(path=spelling.of_place(place), is_secret=is_secret)
                    outcome[field].append(spelling.of_value(obj, place, value))
        for controller, key, _ in rest.failing:
            key = spelling.of_text(key).removeprefix(f"{OWN_NAMESPACE}/")
            outcome[Spot(step, CONTROLLER, f"{controller} on {key}", FAILS)].append("")
    return {spot: sorted(values) for spot, values in outcome.items()}


class _Spelling:
    """Puts words in place of what must differ between plays: times, UIDs and generated names."""

    def __init__(self, play: Play, names: Names) -> None:
        self._namespace, self._names = play.namespace, names
        self._words: dict[str, str] = {}
        for at in (one.at for one in play.written):
            if (pattern := names.pattern_of(at.resource, at.name, play.namespace)).endswith("*"):
                self._words[at.name] = pattern
        self._live: set[str] = set()

    def turn_to(self, rest: Rest) -> None:
        self._live = set()
        for at, obj in rest.objects.items():
            uid = obj["metadata"]["uid"]
            self._words[uid] = f"<uid of {obj['kind']} {self._names.key_of(at, self._namespace)}>"
            self._live |= {uid, at.name}

    def of_text(self, text: str) -> str:
        text = _WORD.sub(self._of_word, _TIME.sub("<time>", text))
        return text.replace(self._namespace, OWN_NAMESPACE)

    def of_place(self, place: Place) -> str:
        def of_step(step: Any) -> Any:
            if isinstance(step, NamedItem):
                return step._replace(value=self.of_text(step.value))
            return self.of_text(step) if isinstance(step, str) else step

        return spelled(tuple(map(of_step, place)))

    def of_value(self, obj: Object, place: Place, value: Any) -> str:
        if place[-1] == "observedGeneration":  # An outage may save a child a generation.
            return "current" if value == obj["metadata"].get("generation") else "behind"
        if obj["kind"] == "Secret" and place[0] == "data" and isinstance(value, str):
            value = base64.b64decode(value).decode(errors="backslashreplace")
        return json.dumps(
            self.of_text(value) if isinstance(value, str) else value, ensure_ascii=False
        )

    def _of_word(self, match: re.Match[str]) -> str:
        if (word := match[0]) not in self._words:
            return word
        return self._words[word] if word in self._live else f"{self._words[word]} (gone)"
