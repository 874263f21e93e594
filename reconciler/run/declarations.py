"""Controllers and hooks as declared: data for the dispatcher, and functions for a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from reconciler.declared import ControllerSpec, HookSpec
from reconciler.typed.conversion import Kind

Handler = Callable[[Any, Any], Any]
OwnedCluster = Literal["own", "home", "member"]  # The last two are other than the owner's own.


class Owned(NamedTuple):
    """One entry of a controller's `owns`."""

    kind: Kind
    labels: str
    cluster: OwnedCluster = "own"
    anywhere: bool = False

    @property
    def is_remote(self) -> bool:
        return self.cluster != "own" or self.anywhere


@dataclass
class Declaration:
    spec: ControllerSpec
    handler: Handler
    kind: Kind | None = None  # An aggregate or a task has none.
    finalize: Handler | None = None
    mappers: list[tuple[Kind, Handler]] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)  # Every kind that it names.
    owned: list[Owned] = field(default_factory=list)
    may_be_planned: bool = False

    @cached_property
    def optional_kinds(self) -> frozenset[str]:
        return frozenset(watch.kind for watch in self.spec.watches if watch.optional)


@dataclass(frozen=True)
class Hook:
    spec: HookSpec
    handler: Handler
    kind: Kind
    kinds: list[Kind]  # Every kind that it names.
