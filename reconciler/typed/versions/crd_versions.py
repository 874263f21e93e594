"""The versions of one CRD, and the way from each to each."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from reconciler.errors import Unconvertible
from reconciler.objects.conditions import READY
from reconciler.objects.values import Object
from reconciler.typed.conversion import to_manifest
from reconciler.typed.schema.ready import for_ready
from reconciler.typed.schema.resources import Definition, definitions_of
from reconciler.typed.structs import Resource
from reconciler.typed.versions.functions import decoded
from reconciler.typed.versions.step import Step, Version
from reconciler.typed.versions.trees import pruned

Converters = Mapping[tuple[type[Resource], type[Resource]], Callable[[Any], Any]]


class Versions:
    """Raises ValueError, naming the cure, if the classes cannot be the versions of one CRD."""

    def __init__(
        self,
        definitions: Iterable[Definition],
        converters: Converters,
        ready_types: Collection[str],
    ) -> None:
        """`ready_types` are the `ready=` of the operator's controllers of this kind."""
        self.classes = {one.resource.version: one for one in definitions}
        self.name = next(iter(self.classes.values())).resource.name
        self.schemas = {
            version: for_ready(one.schema, observes=READY in ready_types)
            if ready_types
            else one.schema
            for version, one in self.classes.items()
        }
        self.functions = {
            (source._definition.resource.version, target._definition.resource.version): function
            for (source, target), function in converters.items()
            if source._definition.resource.name == self.name
        }
        self.stored = self._only_stored()
        for version, one in self.classes.items():
            self._way(version, self.stored)  # One that is no longer served may still be stored.
            if one.served:
                self._way(self.stored, version)
        known = {
            version: Version(one, self.schemas[version]) for version, one in self.classes.items()
        }
        self._steps = {
            (start, end): Step(known[start], known[end], function)
            for (start, end), function in self.functions.items()
        }
        for (start, end), step in self._steps.items():
            if self._shortest(end, start, self._can_step):
                step.back = self.steps(end, start)

    def steps(self, start: str, end: str) -> list[Step]:
        """Versions of one shape that no function joins need no step."""
        for one in (start, end):
            if one not in self.classes:
                raise Unconvertible(f"The operator has no class for version {one} of {self.name}.")
        return [
            self._steps[pair] for pair in pairwise(self._way(start, end)) if pair in self._steps
        ]

    def convert(self, obj: Object, wanted: str) -> Object:
        """Raises whatever the user's functions do, and Unconvertible for an object that misfits."""
        metadata = dict(obj.get("metadata") or {})
        managers = metadata.pop("managedFields", None)
        converted, steps = obj | {"metadata": metadata}, self.steps(version_of(obj), wanted)
        for step in steps:
            is_stored = wanted == self.stored and step is steps[-1]
            converted = step.convert(converted, managers, is_stored=is_stored)
        return converted | {"apiVersion": self.classes[wanted].cls.api_version}

    def lost_through(self, obj: Object, other: str) -> str | None:
        """The first field that the functions alone would not bring back from that version."""
        version, back = version_of(obj), obj
        for step in (*self.steps(version, other), *self.steps(other, version)):
            back = step.plainly(back)
        # Decoded, since a default or a time has several spellings.
        cls = self.classes[version].cls
        before, after = (to_manifest(decoded(one, cls)) for one in (obj, back))
        for part in ("labels", "annotations"):  # A conversion may add some, for its own use.
            kept, found = before["metadata"].get(part, {}), after["metadata"].get(part, {})
            after["metadata"][part] = {name: found.get(name) for name in kept}
        return next(_differences(pruned(before, self.schemas[version]), after, ""), None)

    def _only_stored(self) -> str:
        stored = [version for version, one in self.classes.items() if one.storage]
        if len(self.classes) == 1:
            stored = list(self.classes)
        if len(stored) != 1:
            classes = ", ".join(one.cls.__name__ for one in self.classes.values())
            raise ValueError(
                f"{classes} are versions of {self.name}. Pass storage=True to exactly one of them."
            )
        if not any(one.served for one in self.classes.values()):
            raise ValueError(f"No version of {self.name} is served. Drop served=False from one.")
        return stored[0]

    def _way(self, start: str, end: str) -> list[str]:
        if way := self._shortest(start, end, self._has_function) or self._shortest(
            start, end, self._can_step
        ):
            return way
        source, target = (self.classes[one].cls.__name__ for one in (start, end))
        raise ValueError(
            f"Nothing converts {self.name} from {start} to {end}. "
            f"Add a function with @app.convert({source}, {target})."
        )

    def _shortest(self, start: str, end: str, leads: Callable[[str, str], bool]) -> list[str]:
        ways = [[start]]
        for way in ways:  # It grows meanwhile.
            if way[-1] == end:
                return way
            reached = {one[-1] for one in ways}
            ways += [[*way, to] for to in self.classes if to not in reached and leads(way[-1], to)]
        return []

    def _has_function(self, start: str, end: str) -> bool:
        return (start, end) in self.functions

    def _can_step(self, start: str, end: str) -> bool:
        """Where functions join two versions, even the same schema may mean something else."""
        if self._has_function(start, end):
            return True
        pairs = ((start, end), (end, start))
        are_joined = any(self._shortest(*pair, self._has_function) for pair in pairs)
        return not are_joined and self.classes[start].shape == self.classes[end].shape


def versions_of(
    kinds: Iterable[object], converters: Converters, ready_types: Callable[[str], Collection[str]]
) -> dict[str, Versions]:
    """By the name of each CRD that these kinds define."""
    by_name: dict[str, list[Definition]] = {}
    for one in definitions_of(kinds):
        if one.has_crd:
            by_name.setdefault(one.resource.name, []).append(one)
    return {
        name: Versions(by_name[name], converters, ready_types(name)) for name in sorted(by_name)
    }


def version_of(obj: Object) -> str:
    return str(obj["apiVersion"]).rpartition("/")[2]


def _differences(before: Any, after: Any, place: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _differences(before.get(name), after.get(name), f"{place}.{name}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for at, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(*pair, f"{place}[{at}]")
    elif before != after and not all(one in (None, [], {}) for one in (before, after)):
        yield place.lstrip(".")
