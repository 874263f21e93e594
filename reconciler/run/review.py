"""What an admission hook is given."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from reconciler.declared import Operation
from reconciler.objects.values import Object

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=Object)
else:
    T = TypeVar("T")


class User(NamedTuple):
    name: str
    groups: list[str]


@dataclass(kw_only=True)
class Review(Generic[T]):
    """One request that waits to be admitted. A mutator edits `object` in place."""

    object: T
    old: T | None
    operation: Operation
    namespace: str
    user: User
    dry_run: bool
    name: str = ""
    options: Object = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        """Show this to whoever made the request, whether or not it is admitted."""
        self.warnings.append(str(text))
