"""One step from a version to another, such that the way back gives what was there before."""

import contextlib
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from reconciler.objects.marks import KEPT
from reconciler.objects.values import Object
from reconciler.typed.schema.resources import Definition
from reconciler.typed.stand_in_status import without_stand_in
from reconciler.typed.versions import functions, kept, parts
from reconciler.typed.versions.presence import Presence
from reconciler.typed.versions.trees import (
    ABSENT,
    Location,
    Place,
    changed_leaves,
    content_of,
    leaves,
    pruned,
    schema_at,
    unpruned,
    value_at,
    with_value,
)

Changes = list[tuple[Location, Any]]
Managers = list[Object] | None  # An object's `managedFields`. A part may come without.


class Version(NamedTuple):
    definition: Definition
    schema: Object  # As the CRD has it, which may be with more than the class.

    @property
    def name(self) -> str:
        return self.definition.resource.version


class _Outcome(NamedTuple):
    filled: Object  # What the function was given.
    result: Object


class Step:
    def __init__(self, source: Version, target: Version, function: Callable[[Any], Any]) -> None:
        self.source, self.target = source, target
        self.back: Sequence[Step] = ()  # Empty if the source is no longer served.
        self._annotation = f"{source.definition.resource.group}/{KEPT}"
        self._function = function
        self._of_source = Presence(source.definition.cls.api_version, source.schema, target.schema)
        self._of_target = Presence(target.definition.cls.api_version, target.schema, source.schema)
        # The server sends the whole object just before its parts, and its values fill them best.
        self._latest_whole: Object = {"metadata": {}}

    def convert(self, obj: Object, managers: Managers, *, is_stored: bool) -> Object:
        annotations = dict(obj["metadata"].get("annotations") or {})
        records = kept.take_out(annotations, self._annotation)
        dropped = self._of_target.take_out(annotations)
        self._of_source.take_out(annotations)
        source, ours = _annotated(obj, annotations), records.pop(self.target.name, [])
        if isinstance(ours, str):
            raise kept.too_large(self.target.name, self.source.name)
        outcome = self._outcome(source, is_careful=True)
        is_whole = leaves(outcome.filled).keys() <= leaves(source).keys()
        if is_whole:
            self._latest_whole = source
        result, spared = self._restored(outcome, ours)
        result = self._trimmed(
            pruned(result, self.target.schema), source, outcome, managers, spared
        )
        if dropped and managers:
            locations = self._of_target.located(dropped, result, managers)
            result = self._without(locations, result, source, managers)
        records.pop(self.source.name, None)
        if self.back:
            returned = self._returned(result, managers)
            if lost := kept.records_of(source, returned, self.source.schema, is_whole=is_whole):
                records[self.source.name] = lost
        if pruned(source, self.source.schema) != source:  # The CRD is newer than this code.
            result = unpruned(result, self._unpruned_call(outcome.filled), self.target.schema)
        added = kept.annotation_for(result, self._annotation, records, is_stored=is_stored)
        if self.back and managers:
            added |= self._of_source.annotations(source, managers)
        return _annotated(result, result["metadata"].get("annotations", {}) | added)

    def _restored(self, outcome: _Outcome, records: kept.Records) -> tuple[Object, list[Location]]:
        """The result with what was kept for it, and where that has gone."""
        if not (records and self.back):
            return outcome.result, []
        for order in kept.orders(records, outcome.result):
            outcome = outcome._replace(result=_with(outcome.result, self._unseen(outcome, [order])))
        changes = self._unseen(outcome, list(kept.located(records, outcome.result)))
        return _with(outcome.result, changes), [location for location, _ in changes]

    def _without(
        self, dropped: list[Location], result: Object, source: Object, managers: Managers
    ) -> Object:
        """Those stay that stand for a field which a manager of the source's version has kept."""

        def shown_without(locations: list[Location]) -> Object:
            return self._returned(_with(result, [(it, ABSENT) for it in locations]), managers)

        def is_owned(location: Location) -> bool:
            """It is if it makes such a field appear, or change."""
            others = [it for it in dropped if it != location[: len(it)]]
            if owned & leaves(shown_without(others)).keys():
                return True
            return bool(owned & changed_leaves(shown_without([]), shown_without([location])))

        if owned := leaves(source).keys() - leaves(shown_without(dropped)).keys():
            staying = list(filter(is_owned, dropped))
            dropped = [it for it in dropped if not any(it == one[: len(it)] for one in staying)]
        return _with(result, [(it, ABSENT) for it in dropped])

    def plainly(self, obj: Object) -> Object:
        """What the function alone makes of it."""
        return self._outcome(obj).result

    def effects(self, obj: Object, places: list[Place]) -> set[Place]:
        """The leaves of the result that stand for these leaves of the object."""
        filled, result = self._outcome(obj)
        found = parts.effects(self._call, filled, self.source.schema, places)
        for place in leaves(result).keys() - found:
            found |= {place} if self._leads_back(result, place, set(places)) else set()
        return found

    def _call(self, obj: Object) -> Object:
        return pruned(self._unpruned_call(obj), self.target.schema)

    def _unpruned_call(self, obj: Object) -> Object:
        classes = self.source.definition.cls, self.target.definition.cls
        return functions.call(self._function, obj, *classes)

    def _backwards(self, obj: Object) -> Object:
        return reduce(lambda state, step: step.plainly(state), self.back, obj)

    def _outcome(self, obj: Object, *, is_careful: bool = False) -> _Outcome:
        """If `is_careful`, it prefers a filling with which every given field finds a place."""
        if self.source.definition.repair:  # It may know what an old object's missing field means.
            with contextlib.suppress(Exception):
                return _Outcome(obj, self._call(obj))
        name, latest = obj.get("metadata", {}).get("name"), self._latest_whole
        example = latest if name in (None, latest["metadata"].get("name")) else {}
        outcomes, errors = [], []
        for fill in parts.fillers(example):
            filled = obj | parts.completed(self._content(obj), self.source.definition.schema, fill)
            try:
                outcomes.append(_Outcome(filled, self._call(filled)))
            except Exception as error:
                errors.append(error)
            else:
                if not is_careful or filled == obj or self._has_place_for(obj, outcomes[-1].result):
                    return outcomes[-1]
        if outcomes:
            return outcomes[0]
        raise errors[0]

    def _content(self, obj: Object) -> Object:
        return content_of(without_stand_in(obj, self.source.definition.cls))

    def _has_place_for(self, obj: Object, result: Object) -> bool:
        with contextlib.suppress(Exception):
            returned = self._backwards(result) if self.back else obj
            return all(value_at(returned, place) is not ABSENT for place in leaves(obj))
        return False

    def _unseen(self, outcome: _Outcome, found: Changes) -> Changes:
        """What the other version would not show. If it would, an edit there has overtaken it."""
        if not found:
            return []
        fitting = [content_of(outcome.filled)]
        with contextlib.suppress(Exception):
            fitting.append(content_of(self._backwards(outcome.result)))

        def is_unseen(changes: Changes) -> bool:
            with contextlib.suppress(Exception):
                return content_of(self._backwards(_with(outcome.result, changes))) in fitting
            return False

        def unseen_of(changes: list[Any], accepted: list[Any]) -> list[Any]:
            if is_unseen(accepted + changes):
                return accepted + changes
            half = len(changes) // 2
            return (
                unseen_of(changes[half:], unseen_of(changes[:half], accepted)) if half else accepted
            )

        return unseen_of(found, [])

    def _trimmed(
        self,
        result: Object,
        source: Object,
        outcome: _Outcome,
        managers: Managers,
        spared: Sequence[Location] = (),
    ) -> Object:
        """Without the fields that stand for nothing in the source, where they would mislead."""
        given = set(leaves(source))
        defaults = (at for at in self._defaults_in(result) if at not in given)
        doubtful = {place for place in defaults if self._may_be_owned(place, managers)}
        if absent := [
            place for place in leaves(outcome.filled) if value_at(source, place) is ABSENT
        ]:
            filled, schema = outcome.filled, self.source.schema
            doubtful |= parts.effects(self._call, filled, schema, absent)
            doubtful -= parts.effects(self._call, filled, schema, given)
        for place in doubtful & leaves(result).keys():
            is_spared = any(location[: len(place)] == place[: len(location)] for location in spared)
            if not (is_spared or self._leads_back(outcome.result, place, given)):
                result = with_value(result, place, ABSENT)
        # An object that is left empty stays, since it may be the parent of something that is kept.
        empty = {it for it in content_of(result) if it not in source and _is_hollow(result[it])}
        return {name: value for name, value in result.items() if name not in empty}

    def _returned(self, result: Object, managers: Managers) -> Object:
        """What the way back would give if nothing were kept."""
        try:
            for step in self.back:
                outcome = step._outcome(result)
                result = step._trimmed(outcome.result, result, outcome, managers)
        except Exception:
            return {}  # The other function's fault must not make this version unreadable too.
        return result

    def _leads_back(self, result: Object, place: Place, to: set[Place]) -> bool:
        changed = (
            parts.effects(self._backwards, result, self.target.schema, [place]) if self.back else ()
        )
        return not to.isdisjoint(changed)

    def _defaults_in(self, result: Object) -> list[Place]:
        schema = self.target.schema
        found = leaves(result).items() if self.back else ()
        return [at for at, value in found if value == schema_at(schema, at).get("default", ABSENT)]

    def _may_be_owned(self, place: Place, managers: Managers) -> bool:
        """A default that a manager owns would never look given up, if it were always filled in."""
        api_version, names = (
            self.target.definition.cls.api_version,
            tuple(f"f:{it}" for it in place),
        )
        ours = (
            one.get("fieldsV1") for one in managers or () if one.get("apiVersion") == api_version
        )
        return managers is None or any(value_at(fields, names) is not ABSENT for fields in ours)


def _with(obj: Object, changes: Changes) -> Object:
    return reduce(lambda tree, change: with_value(tree, *change), changes, obj)


def _annotated(obj: Object, annotations: dict[str, str]) -> Object:
    metadata = {name: it for name, it in obj["metadata"].items() if name != "annotations"}
    return obj | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}


def _is_hollow(value: Any) -> bool:
    return isinstance(value, dict) and all(map(_is_hollow, value.values()))
