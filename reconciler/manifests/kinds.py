"""Which resource a spelling means, with no cluster to ask. RBAC needs exact names: no guesses."""

import contextlib
import re
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.api.operator import Operator, registry_of
from reconciler.errors import SetupError
from reconciler.objects.builtin_kinds import builtin_kinds
from reconciler.objects.catalog import Catalog, ServedKind, UnknownKind
from reconciler.typed.conversion import spelling_of
from reconciler.typed.schema.resources import definitions_of

_VERSION = re.compile(r"^([^.]+)\.v\d+(?:(?:alpha|beta)\d+)?(?=\.)")
_WILDCARD = re.compile(r"\*(?:\.([-a-z0-9.]+))?")
_QUALIFIED = re.compile(r"([a-z][-a-z0-9]*)\.([-a-z0-9]+(?:\.[-a-z0-9]+)+)")


class GroupResource(NamedTuple):
    """A kind as RBAC names it, which is without a version."""

    group: str
    plural: str
    namespaced: bool | None  # None if only the cluster knows.
    has_status: bool

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}".rstrip(".")


class DeclaredKinds:
    def __init__(self, operator: Operator) -> None:
        kinds = list(builtin_kinds())
        self._builtin_groups = {served.type.group for served in kinds}
        for one in definitions_of(registry_of(operator).kinds()):
            # A class for someone else's kind may leave out a status that the kind has.
            resource = one.resource if one.has_crd else replace(one.resource, has_status=True)
            kinds.append(ServedKind(resource, short_names=one.short_names))
        self._catalog = Catalog(kinds)
        self._stated = {
            _unversioned(spelling_of(permit.kind)): permit.scope == "Namespaced"
            for permit in registry_of(operator).permits
            if permit.scope
        }
        # An unqualified name may also mean a kind that is spelled in full elsewhere.
        self._spelled = {
            _unversioned(kind) for kind in registry_of(operator).kinds() if isinstance(kind, str)
        }

    def resolve(self, spelling: str) -> GroupResource:
        name = _unversioned(spelling)
        if wildcard := _WILDCARD.fullmatch(name):
            # A Role grants only the namespaced ones, which is the least that could be meant.
            return GroupResource(wildcard[1] or "*", "*", self._stated.get(name, True), False)
        with contextlib.suppress(UnknownKind):
            found = self._catalog.resolve(name)
            return GroupResource(found.group, found.plural, found.namespaced, found.has_status)
        fuller = [one for one in self._spelled if one.startswith(f"{name}.")]
        if "." not in name and len(fuller) == 1:
            name = fuller[0]
        parts = _QUALIFIED.fullmatch(name)
        if parts is None:
            raise SetupError(
                f"{spelling!r} is not a built-in kind, and without a cluster its plural and group "
                "cannot be known. Spell it like 'widgets.example.com', or use a typed class."
            )
        plural, group = parts.groups()
        if name not in self._stated and (not plural.endswith("s") or group in self._builtin_groups):
            raise SetupError(
                f"{plural!r} does not look like the plural of a kind in {group}, and RBAC takes "
                f"nothing else. Mend it, or confirm it with {how_to_state(name)}."
            )
        return GroupResource(group, plural, self._stated.get(name), has_status=True)

    def version_of(self, spelling: str) -> str:
        """A star for a custom kind that is spelled without one."""
        if spelled := _VERSION.match(spelling.strip()):
            return spelled[0].partition(".")[2]
        with contextlib.suppress(UnknownKind):
            if (found := self._catalog.resolve(spelling)).group in self._builtin_groups:
                return found.version
        return "*"


def how_to_state(name: str) -> str:
    return f'app.permit("{name}", [], scope="Namespaced"), or scope="Cluster"'


def _unversioned(spelling: str) -> str:
    return _VERSION.sub(r"\1", spelling.strip())
