"""The versions of one CRD, and converting an object between them."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec

from reconciler.errors import Undecodable
from reconciler.objects.conditions import OBSERVED
from reconciler.objects.values import Object
from reconciler.typed.conversion import to_builtins, to_manifest
from reconciler.typed.lenient import decode_leniently
from reconciler.typed.schema.place import KEEP_UNKNOWN
from reconciler.typed.schema.resources import Definition, definitions_of
from reconciler.typed.stand_in_status import without_stand_in
from reconciler.typed.structs import Resource, from_json, wire_names

Converters = Mapping[tuple[type[Resource], type[Resource]], Callable[[Any], Any]]

_HEAD = ("apiVersion", "kind", "metadata")


class Versions:
    """Raises ValueError, naming the cure, if the classes cannot be the versions of one CRD."""

    def __init__(self, definitions: Iterable[Definition], converters: Converters) -> None:
        self.classes = {one.resource.version: one for one in definitions}
        self.name = next(iter(self.classes.values())).resource.name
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

    def convert(self, stored: Object, wanted: str) -> Object:
        """Raises whatever the user's functions do, and ValueError for an object that misfits."""
        version = stored["apiVersion"].rpartition("/")[2]
        for one in (version, wanted):
            if one not in self.classes:
                raise Undecodable(f"The operator has no class for version {one} of {self.name}.")
        for step in pairwise(self._way(version, wanted)):
            stored = self._step(stored, *step)
        return stored

    def lost_through(self, obj: Object, other: str) -> str | None:
        """The first field that would not come back from that version, as the server prunes it."""
        version = obj["apiVersion"].rpartition("/")[2]
        there = _pruned(self.convert(obj, other), self.classes[other].schema)
        back = _pruned(self.convert(there, version), self.classes[version].schema)
        # Decoded, since a default or a time has several spellings.
        cls = self.classes[version].cls
        before, after = (to_manifest(_decoded(one, cls)) for one in (obj, back))
        for part in ("labels", "annotations"):  # A conversion may add some, for its own use.
            kept, found = before["metadata"].get(part, {}), after["metadata"].get(part, {})
            after["metadata"][part] = {name: found.get(name) for name in kept}
        return next(_differences(_pruned(before, self.classes[version].schema), after, ""), None)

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

    def _step(self, stored: Object, start: str, end: str) -> Object:
        source, target = self.classes[start].cls, self.classes[end].cls
        function = self.functions.get((start, end))
        if function is None:
            return stored | {"apiVersion": target.api_version}
        result = function(_decoded(without_stand_in(stored, source), source))
        if not isinstance(result, target) or result.api_version != target.api_version:
            raise Undecodable(
                f"The conversion of a {source.__name__} returned {type(result).__name__}. "
                f"Return a {target.__name__}."
            )
        made, known = to_manifest(result), wire_names(source)
        metadata = dict(stored.get("metadata") or {})
        if made["metadata"]:
            for part in ("labels", "annotations"):
                metadata.pop(part, None)
                if made["metadata"].get(part):
                    metadata[part] = made["metadata"][part]
        if "status" in stored and _has_default_status(result):
            made.pop("status", None)
        elif "status" in made and OBSERVED in (stored.get("status") or ()):
            made["status"].setdefault(
                OBSERVED, stored["status"][OBSERVED]
            )  # The class may lack it.
        carried = {name: it for name, it in stored.items() if name == "status" or name not in known}
        return carried | made | {"metadata": metadata}


def versions_of(kinds: Iterable[object], converters: Converters) -> dict[str, Versions]:
    """By the name of each CRD that these kinds define."""
    by_name: dict[str, list[Definition]] = {}
    for one in definitions_of(kinds):
        if one.has_crd:
            by_name.setdefault(one.resource.name, []).append(one)
    return {name: Versions(by_name[name], converters) for name in sorted(by_name)}


def _has_default_status(obj: Resource) -> bool:
    name = wire_names(type(obj)).get("status")
    if name is None:
        return True
    [field] = (one for one in msgspec.structs.fields(obj) if one.name == name)
    is_made = field.default_factory is not msgspec.NODEFAULT
    return bool(getattr(obj, name) == (field.default_factory() if is_made else field.default))


def _decoded(stored: Object, cls: type[Resource]) -> Resource:
    for decode in (from_json, decode_leniently):
        try:
            return decode(copy.deepcopy(stored), cls)
        except Exception as error:  # A __post_init__ may raise anything.
            problem = f"It is no {cls.__name__}: {error}."
    if cls._definition.repair is None:
        raise Undecodable(f"{problem} Give that class a repair= function.")
    return decode_leniently(to_builtins(cls._definition.repair(copy.deepcopy(stored))), cls)


def _pruned(value: Any, schema: Object, *, is_top: bool = True) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_pruned(item, schema["items"], is_top=False) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, item in value.items():
        inner = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
        if (is_top and name in _HEAD) or (inner is None and schema.get(KEEP_UNKNOWN)):
            kept[name] = item
        elif inner is not None:
            kept[name] = _pruned(item, inner, is_top=False)
    return kept


def _differences(before: Any, after: Any, place: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from _differences(before.get(name), after.get(name), f"{place}.{name}")
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for at, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(*pair, f"{place}[{at}]")
    elif before != after and not all(one in (None, [], {}) for one in (before, after)):
        yield place.lstrip(".")
