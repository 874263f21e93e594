"""What a run needs from the process that it runs in: a worker, or a unit test."""

from collections.abc import Mapping
from typing import Any, Protocol

from reconciler.kube.events import EventContent
from reconciler.objects.entry import Entry
from reconciler.objects.resource import ResourceType
from reconciler.run.declarations import Declaration, Owned
from reconciler.run.repairs import Repairs
from reconciler.typed.conversion import Kind
from reconciler.wire import Report


class RunHost(Protocol):
    operator_name: str
    controllers: Mapping[str, Declaration]  # All that the operator declares, by name.
    own_namespace: str
    kinds: dict[str, ResourceType]  # Resolved spellings.
    missing_kinds: set[tuple[str, Kind]]  # By cluster: declared, and absent when last asked.
    member_failures: dict[str, float]  # When a call in each member last failed.
    repairs: Repairs
    has_every_object: bool  # False in a unit test, where an object that was not given may exist.

    @property
    def state(self) -> Any: ...

    def learn_kind(self, kind: object) -> None:
        """Called before a kind is resolved, since a fake host knows kinds only by their classes."""

    def owns(self, controller: str) -> list[Owned]: ...

    def report(self, message: Report) -> None: ...

    def record_event(self, subject: Entry, content: EventContent) -> None: ...

    def api_client(self, cluster: str) -> Any: ...
