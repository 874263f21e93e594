"""Where in a class a schema is being built, and what has been found wrong so far."""

from dataclasses import dataclass, field, replace
from typing import Self

from reconciler.objects.values import Object

RULES = "x-kubernetes-validations"
KEEP_UNKNOWN = "x-kubernetes-preserve-unknown-fields"


@dataclass(frozen=True)
class Place:
    path: str  # Such as `Website.spec.ports[]`.
    outer: tuple[type, ...] = ()  # The structs around it, outermost first.
    copies: int | None = 1  # How often one object can hold it, or None if there is no limit.
    has_rules: bool = False  # Whether one of the author's CEL rules can see it.
    # All the places of one class share these two. Patterns are kept by their form in the CRD, as
    # None if that form does not mean the same.
    warnings: list[str] = field(default_factory=list)
    python_patterns: dict[str, str | None] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.path

    def field_of(self, cls: type, name: str) -> Self:
        return replace(self, path=f"{self.path}.{name}", outer=(*self.outer, cls))

    def items(self, most: int | None) -> Self:
        copies = None if most is None or self.copies is None else most * self.copies
        return replace(self, path=f"{self.path}[]", copies=copies)

    def warn(self, cause: str, cure: str) -> None:
        self.warnings.append(f"{self.path} and its CRD disagree: {cause}. {cure}.")

    def refusal(self, why: str, cure: str) -> ValueError:
        return ValueError(f"No CRD schema can express {self.path}: {why}. {cure}.")


def also(schema: Object, rule: Object) -> Object:
    """The schema with one more rule, which may use a keyword that the schema already has."""
    return schema | {"allOf": [*schema.get("allOf", ()), rule]}
