"""Everything that an operator has declared, for the runtime to read."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from reconciler.api.declaration import refuse_shared_ready
from reconciler.api.permits import RbacRule
from reconciler.api.script import modules_being_run
from reconciler.declared import OperatorSpec
from reconciler.run.declarations import Declaration, Hook
from reconciler.typed.conversion import Kind
from reconciler.typed.structs import Resource

if TYPE_CHECKING:
    from reconciler.typed.versions.crd_versions import Versions

Lifespan = Callable[[], Iterator[Any] | AsyncIterator[Any]]
Converter = Callable[[Any], Any]
Addition = Callable[["Registry"], None]  # One declaration, which any registry can be given.

# Where each was made. Its handlers would otherwise never run, without a word.
unincluded_parts: "WeakKeyDictionary[object, str]" = WeakKeyDictionary()


@dataclass(eq=False)
class Registry:
    """Each addition is checked against all the earlier ones, so that a fault has a line number."""

    name: str
    namespaces: tuple[str, ...] | None
    declarations: dict[str, Declaration] = field(default_factory=dict)
    hooks: list[Hook] = field(default_factory=list)
    converters: dict[tuple[type[Resource], type[Resource]], Converter] = field(default_factory=dict)
    permits: list[RbacRule] = field(default_factory=list)
    lifespan: Lifespan | None = None
    may_plan_lifespan: bool = False
    modules: dict[str, None] = field(default_factory=dict)  # Their import has declared something.
    additions: dict[Addition, None] = field(default_factory=dict)

    def take(self, addition: Addition) -> bool:
        """False if it has been here before, as when two parts include a third."""
        if addition in self.additions:
            return False
        addition(self)
        self.additions[addition] = None
        return True

    def add_controller(self, declaration: Declaration) -> None:
        name = declaration.spec.name
        if name in self.declarations:
            handlers = self.declarations[name].handler, declaration.handler
            modules = " and ".join(dict.fromkeys(getattr(it, "__module__", "?") for it in handlers))
            raise ValueError(
                f"Two controllers are named {name}. Rename one function, or pass name=. "
                f"They are in {modules}."
            )
        for other in self.declarations.values():
            refuse_shared_ready(other.spec, declaration.spec)
        self._admit(declaration.kinds)
        self.declarations[name] = declaration

    def add_hook(self, hook: Hook) -> None:
        self._admit(hook.kinds)
        self.hooks.append(hook)

    def add_converter(
        self, source: type[Resource], target: type[Resource], function: Converter
    ) -> None:
        from reconciler.api.versions import check_conversion

        check_conversion(source, target, function, self.converters)
        self._admit([source, target])
        self.converters[source, target] = function

    def add_permit(self, rule: RbacRule) -> None:
        self._check_kinds([rule.kind])
        self.permits.append(rule)

    def add_lifespan(self, function: Lifespan, plan: bool) -> None:
        if self.lifespan is not None:
            raise ValueError("The operator already has a lifespan. Merge the two.")
        self._admit([])
        self.lifespan, self.may_plan_lifespan = function, bool(plan)

    def spec(self) -> OperatorSpec:
        controllers = tuple(declaration.spec for declaration in self.declarations.values())
        versions = self.versions() if self.converters else {}
        return OperatorSpec(
            name=self.name,
            namespaces=self.namespaces,
            controllers=controllers,
            hooks=tuple(hook.spec for hook in self.hooks),
            converted=tuple(name for name, one in versions.items() if one.functions),
        )

    def versions(self) -> "dict[str, Versions]":
        """By CRD. Raises ValueError for a gap, which shows only once everything is declared."""
        if not any(hasattr(kind, "_definition") for kind in self.kinds()):
            return {}  # Without loading the schema code into every worker.
        from reconciler.api.versions import check_served
        from reconciler.typed.versions.crd_versions import versions_of

        check_served(kind for one in self._users_of_kinds() for kind in one.kinds)
        return versions_of(self.kinds(), self.converters, self._ready_types)

    def crds(self, namespace: str = "default") -> list[dict[str, Any]]:
        """`namespace` is the operator's own, where the server finds its conversions."""
        if not (found := self.versions()):
            return []
        from reconciler.api.versions import crd_of

        return [crd_of(one, self.spec(), namespace) for one in found.values()]

    def _ready_types(self, crd: str) -> list[str]:
        """A kind that is spelled as text counts if it is spelled by its plural."""
        plural, _, group = crd.partition(".")
        spelled = re.compile(rf"{plural}((\.v\w+)?\.{re.escape(group)})?")
        specs = (one.spec for one in self.declarations.values())
        return [
            it.ready
            for it in specs
            if it.ready and it.primary and spelled.fullmatch(it.primary.kind)
        ]

    def warnings(self) -> list[str]:
        """What is declared, but will not work as its author expects.

        Returned, not emitted: every worker imports the operator, and the user should be told once.
        """
        forgotten = [
            f"The Part of {place} is not included, so none of it runs. Call app.include with it."
            for place in unincluded_parts.values()
        ]
        if all(isinstance(kind, str) for kind in self.kinds()):
            return forgotten
        from reconciler.typed.schema.resources import warnings_of

        return forgotten + warnings_of(self.kinds())

    def kinds(self) -> list[Kind]:
        declared = [kind for one in self._users_of_kinds() for kind in one.kinds]
        converted = [cls for pair in self.converters for cls in pair]
        return [*declared, *converted, *(one.kind for one in self.permits)]

    def _users_of_kinds(self) -> list[Declaration | Hook]:
        return [*self.declarations.values(), *self.hooks]

    def _admit(self, kinds: list[Kind]) -> None:
        self._check_kinds(kinds)
        self.modules |= dict.fromkeys(modules_being_run()[:1])

    def _check_kinds(self, added: list[Kind]) -> None:
        kinds = self.kinds() + added
        if added and not all(isinstance(kind, str) for kind in kinds):
            from reconciler.typed.schema.resources import check_together

            check_together(kinds)
