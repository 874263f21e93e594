"""Which kinds a fake context knows: the built-in ones, and those that it is shown."""

import re
from collections.abc import Iterable

from reconciler.objects.builtin_kinds import builtin_kinds, plural_of
from reconciler.objects.catalog import Catalog, ServedKind, UnknownKind
from reconciler.objects.resource import ResourceType
from reconciler.objects.values import Object
from reconciler.typed.schema.resources import definitions_of


class FakeKinds:
    def __init__(self) -> None:
        self._entries = list(builtin_kinds())

    def learn_class(self, kind: object) -> None:
        for definition in definitions_of([kind]):
            self._add(definition.resource, definition.short_names)

    def learn_crd(self, crd: Object) -> None:
        spec = crd["spec"]
        group, names, namespaced = spec["group"], spec["names"], spec["scope"] == "Namespaced"
        for version in spec["versions"]:
            has_status = "status" in version.get("subresources", {})
            resource = ResourceType(
                group, version["name"], names["plural"], names["kind"], namespaced, has_status
            )
            self._add(resource, names.get("shortNames", ()), names.get("singular", ""))

    def of(self, api_version: str, kind: str) -> ResourceType:
        """A kind with no class or CRD is taken to be namespaced, with a status subresource."""
        group, _, version = api_version.rpartition("/")
        return self._add(ResourceType(group, version, plural_of(kind), kind, True, True))

    def resolve(self, spelling: str) -> ResourceType:
        """Raises SetupError for a spelling that names no group and fits no kind, or several."""
        try:
            return Catalog(self._entries).resolve(spelling)
        except UnknownKind:
            name, _, group = spelling.partition(".")
            versioned = re.fullmatch(r"(v\d\w*)\.(.+)", group)
            if versioned and name[:1].isupper():  # As a write spells it.
                return self.of(f"{versioned[2]}/{versioned[1]}", name)
            if "." not in group:
                raise UnknownKind(
                    f"The fake context knows no kind {spelling!r}. Check the spelling, name its "
                    "group, or put an object of that kind or its CRD in objects=."
                ) from None
            # Nothing of this kind was given or written, so there is only emptiness to read.
            return ResourceType(group, "v1", name.lower(), name, True)

    def _add(
        self, new: ResourceType, short: Iterable[str] = (), singular: str = ""
    ) -> ResourceType:
        for entry in self._entries:
            if (entry.type.api_version, entry.type.kind) == (new.api_version, new.kind):
                return entry.type
        self._entries.append(ServedKind(new, singular, tuple(short)))
        return new
