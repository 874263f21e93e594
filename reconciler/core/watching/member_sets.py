"""The Secrets that name member clusters, and what the dispatcher has made of each."""

from collections.abc import Callable, Iterable

from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.pacing.clock import Clock
from reconciler.core.watching.demand import Demand
from reconciler.declared import OWN_NAMESPACE, ClusterSet
from reconciler.objects.catalog import Catalog
from reconciler.objects.resource import ResourceType
from reconciler.wire.members import MemberState

SECRETS = ResourceType("", "v1", "secrets", "Secret", namespaced=True)
# At the start, controllers wait this long for members, so that a restart fails no run.
GRACE_SECONDS = 2


class MemberSets:
    def __init__(self, demand: Demand, clock: Clock) -> None:
        self.stores: dict[ClusterSet, Store] = {}
        self.states: dict[str, MemberState] = {}
        self.catalogs: dict[str, Catalog] = {}  # Of those that have been reached.
        self.untried: set[str] = set()
        self.known_at: float | None = None  # Since when `states` has had one for each Secret.
        self.home = ""
        self.secrets_changed: Callable[[], None] = lambda: None
        self._demand, self._clock = demand, clock

    def declare(self, sets: Iterable[ClusterSet], operator_namespace: str) -> None:
        earlier, self.stores = self.stores, {}
        for one in sets:
            namespace = operator_namespace if one.namespace == OWN_NAMESPACE else one.namespace
            self.stores[one] = self._demand.subscribe(
                WatchScope(SECRETS, namespace, one.labels), self
            )
        for store in set(earlier.values()) - set(self.stores.values()):
            self._demand.unsubscribe(store, self)
        if earlier != self.stores:
            self.known_at = None
            self.secrets_changed()

    def changed(self, store: Store, change: Change) -> None:
        if not change.listed:
            self.secrets_changed()

    def listed(self, store: Store) -> None:
        self.secrets_changed()

    def is_in(self, cluster: str, clusters: ClusterSet | None) -> bool:
        return cluster in self.states and clusters in self.states[cluster].sets

    @property
    def is_awaited(self) -> bool:
        """Whether it is too early to tell which members there are."""
        if self.known_at is None:
            return not any(store.refused for store in self.stores.values())
        return bool(self.untried) and self.is_in_grace

    @property
    def is_in_grace(self) -> bool:
        return self.known_at is not None and self._clock.now < self.known_at + GRACE_SECONDS
