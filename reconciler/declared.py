"""What an operator declares, as data. This is all that the dispatcher knows of it."""

import re
from functools import cached_property
from typing import Literal

import msgspec

from reconciler.errors import SetupError
from reconciler.objects.filters import On
from reconciler.routes import Route, ToFunction

# Neither is a legal namespace name.
ALL_NAMESPACES = ""
OWN_NAMESPACE = "<own namespace>"

AGGREGATE_KEY = "all"
CONVERSION_PATH = "/convert"

Mode = Literal["reconcile", "aggregate", "events", "daemon", "task"]
HookType = Literal["mutate", "validate"]
Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
FailurePolicy = Literal["Fail", "Ignore"]


class ClusterSet(msgspec.Struct, frozen=True):
    """The clusters whose kubeconfigs lie in the Secrets with these labels."""

    name: str
    labels: str
    namespace: str


class WatchSpec(msgspec.Struct, frozen=True, kw_only=True):
    kind: str
    route: Route  # How an object names the keys that it wakes.
    namespace: str | None = None
    labels: str = ""
    fields: str = ""
    on: On = "any"
    metadata_only: bool = False
    clusters: ClusterSet | None = None  # It is watched in each of these, and not at home.
    anywhere: bool = False  # In `owns`: its children may lie outside their owner's namespace.
    optional: bool = False  # The server need not offer the kind.

    @property
    def in_members(self) -> bool:
        return self.clusters is not None

    def mapping_fields(self, key: str) -> dict[str, str]:
        """How a log line names a run of the to= function, whose key is not the controller's."""
        assert isinstance(self.route, ToFunction)
        return {"to": self.route.name, "object": f"{self.kind_name} {key}"}

    @property
    def kind_name(self) -> str:
        """For messages. A class of the core group is spelled "secrets.v1.", with an empty group."""
        return self.kind.removesuffix(".v1.")


class ControllerSpec(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    name: str
    mode: Mode
    primary: WatchSpec | None = None
    watches: tuple[WatchSpec, ...] = ()
    finalizer: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    debounce: float = 0
    resync: float | None = None
    retries: int | None = None
    backoff: tuple[float, float] | None = None
    ready: str | None = None
    group: str | None = None  # A path.
    each_replica: bool = False
    paused_by: str | None = None  # The annotation, if it has `pausable=`.
    children_finalizer: str | None = None  # Set if no owner reference can reach some children.
    owns_in_members: bool = False  # A key may have children in a member other than its own.

    @property
    def finalizers(self) -> list[str]:
        return [name for name in (self.finalizer, self.children_finalizer) if name]

    @property
    def cluster_sets(self) -> set[ClusterSet]:
        return {one.clusters for one in (self.primary, *self.watches) if one and one.clusters}

    @property
    def lasts(self) -> bool:
        return self.mode in ("daemon", "task")

    @cached_property
    def indexed_paths(self) -> tuple[str, ...]:
        """The paths at which its objects refer to others."""
        return tuple(filter(None, (watch.route.indexed_path for watch in self.watches)))

    def check_shards(self, shards: int, by_namespace: bool, by_cluster: bool = False) -> None:
        if by_namespace and self.cluster_sets:
            raise SetupError(
                f"Controller {self.name} has clusters=, and --shard-by namespace knows only the "
                "namespaces at home. Use --shard-by cluster."
            )
        is_in_members = bool(self.primary and self.primary.in_members)
        if self.group and shards > 1 and not (by_namespace or (by_cluster and is_in_members)):
            unit = "cluster" if is_in_members else "namespace"
            raise SetupError(
                f"Controller {self.name} has group=, and --replica-shards would spread a group's "
                f"keys over the replicas. Add --shard-by {unit}."
            )

    def mapper(self, number: int) -> WatchSpec:
        return [watch for watch in self.watches if isinstance(watch.route, ToFunction)][number]


class HookSpec(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    type: HookType
    kind: str
    operations: tuple[Operation, ...]
    subresource: str
    labels: str
    failure_policy: FailurePolicy
    timeout: int
    reads: tuple[WatchSpec, ...]
    reinvoke: bool = False

    @property
    def path(self) -> str:
        return f"/{self.type}/{hook_label(self.name)}"


def hook_label(name: str) -> str:
    """A hook's name as a DNS label. The API server accepts no other in a Service's path."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:63].strip("-") or "hook"


class OperatorSpec(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    namespaces: tuple[str, ...] | None = None
    controllers: tuple[ControllerSpec, ...] = ()
    hooks: tuple[HookSpec, ...] = ()
    converted: tuple[str, ...] = ()  # The names of the CRDs that have conversions.

    @property
    def finalizers(self) -> set[str]:
        return {one.finalizer for one in self.controllers if one.finalizer}

    @property
    def cluster_sets(self) -> set[ClusterSet]:
        read = {one.clusters for one in self.hook_reads or () if one.clusters}
        return read.union(*(one.cluster_sets for one in self.controllers))

    @property
    def hook_reads(self) -> list[WatchSpec] | None:
        """None if it serves no webhook."""
        return [one for hook in self.hooks for one in hook.reads] if self.webhook_paths else None

    @property
    def webhook_paths(self) -> list[str]:
        return [hook.path for hook in self.hooks] + [CONVERSION_PATH] * bool(self.converted)
