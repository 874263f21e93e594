"""A set of kinds, and which of them a spelling such as `deploy` or `Deployment.apps` means."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from reconciler.errors import SetupError
from reconciler.objects.resource import ResourceType


class UnknownKind(SetupError):
    """The cluster serves no such kind, at least not yet."""


class AmbiguousKind(SetupError):
    """The spelling fits kinds in several groups."""


class ServedKind(msgspec.Struct, frozen=True):
    type: ResourceType
    singular: str = ""
    short_names: tuple[str, ...] = ()
    can_patch: bool = True


class Catalog:
    def __init__(self, entries: Iterable[ServedKind], unavailable: Iterable[str] = ()) -> None:
        self.entries = tuple(entries)  # A group's preferred version comes first.
        self.unavailable = tuple(unavailable)  # The group versions that did not answer.
        self._by_name: dict[str, list[ResourceType]] = {}
        self._by_short_name: dict[str, list[ResourceType]] = {}
        self._usable = {one.type for one in self.entries if one.type.can_watch and one.can_patch}
        # It takes milliseconds, and every key of a controller may ask for the same missing kind.
        self._explain_unknown = lru_cache(maxsize=64)(self._suggest)
        for entry in self.entries:
            for name in {entry.type.plural, entry.type.kind.lower(), entry.singular} - {""}:
                self._by_name.setdefault(name, []).append(entry.type)
            for name in entry.short_names:
                self._by_short_name.setdefault(name, []).append(entry.type)

    def resolve(self, spelling: str) -> ResourceType:
        name, dot, qualifier = spelling.lower().partition(".")
        full, short = self._by_name.get(name, []), self._by_short_name.get(name, [])
        # The core group wins; then a real name beats another kind's abbreviation.
        if dot:
            fitting = _within(full, qualifier) or _within(short, qualifier)
        else:
            fitting = _within(full, "") or _within(short, "") or full or short
        if not fitting:
            raise UnknownKind(self._explain_unknown(spelling, name))
        if len({resource.group for resource in fitting}) == 1:
            # Two resources may share a kind, as OpenShift's templates and processedtemplates do.
            written = spelling.partition(".")[0]
            fitting = [each for each in fitting if written in (each.plural, each.kind)] or fitting
            if len({resource.name for resource in fitting}) > 1:
                fitting = [each for each in fitting if each in self._usable] or fitting
        candidates = sorted({resource.name for resource in fitting})
        if len(candidates) > 1:
            raise AmbiguousKind(
                f"{spelling!r} fits several kinds. Name one of: {', '.join(candidates)}."
            )
        return fitting[0]

    def has_name(self, spelling: str) -> bool:
        """If not, `resolve` would spend milliseconds on its suggestions."""
        name = spelling.lower().partition(".")[0]
        return name in self._by_name or name in self._by_short_name

    def completed_from(self, earlier: Catalog) -> Catalog:
        """An API that did not answer this time still has the kinds that it had."""
        kept = [one for one in earlier.entries if one.type.api_version in self.unavailable]
        if not kept:
            return self
        # In their old places, because the first version of a kind is the one that is used.
        places = {one: place for place, one in enumerate(earlier.entries)}
        entries = sorted([*self.entries, *kept], key=lambda one: places.get(one, len(places)))
        return Catalog(entries, self.unavailable)

    def _suggest(self, spelling: str, name: str) -> str:
        import difflib  # Here, because every worker with a typed class imports this module.

        known = self._by_short_name | self._by_name
        if name in known:  # Then the group or the version is what is wrong.
            closest = [f"{each.plural}.{each.version}.{each.group}" for each in known[name]]
        else:
            similar = difflib.get_close_matches(name, known, n=6, cutoff=0.7)
            closest = [resource.name for match in similar for resource in known[match]]
        message = f"The cluster has no kind {spelling!r}."
        if closest:
            message += f" The closest: {', '.join(map(repr, list(dict.fromkeys(closest))[:3]))}."
        message += " Check the spelling, or install its CustomResourceDefinition."
        if self.unavailable:
            message += f" These APIs did not answer: {', '.join(self.unavailable)}."
        return message


def _within(resources: list[ResourceType], qualifier: str) -> list[ResourceType]:
    """Read the qualifier as kubectl does: `version.group`, a group, or the start of a group."""
    version, _, group = qualifier.partition(".")
    return (
        [each for each in resources if (each.version, each.group) == (version, group)]
        or [each for each in resources if each.group == qualifier]
        or [each for each in resources if each.group.startswith(f"{qualifier}.")]
    )
