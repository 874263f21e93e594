"""Which kinds and namespaces the declared watches stand for, as those come and go."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from reconciler.core.cache.indexes import IndexName
from reconciler.core.cache.store import Change, Store, WatchScope
from reconciler.core.pacing.clock import Clock
from reconciler.core.pacing.jobs import Job, Jobs, Pace, finish
from reconciler.core.scheduling.placement import ReplicaShards
from reconciler.core.watching.demand import Demand
from reconciler.core.watching.member_sets import MemberSets
from reconciler.core.watching.namespace_shards import NamespaceShards
from reconciler.core.watching.sources import Source
from reconciler.core.watching.watcher import Watcher
from reconciler.declared import ALL_NAMESPACES, OWN_NAMESPACE, WatchSpec
from reconciler.errors import SetupError
from reconciler.objects.catalog import Catalog, UnknownKind
from reconciler.objects.resource import NAMESPACES, ResourceType
from reconciler.routes import ToSelecting


class DeclaredWatches:
    """Keeps each source subscribed to the right stores, and knows when a watcher has synced."""

    def __init__(self, demand: Demand, jobs: Jobs, shards: ReplicaShards, clock: Clock) -> None:
        self.watchers: Sequence[Watcher] = ()
        self.namespaces: frozenset[str] | None = None  # None is all of them.
        self.namespace_store: Store | None = None  # Set while a selector picks the namespaces.
        self.kinds: dict[str, ResourceType] = {}  # At home, by spelling.
        self.missing_kinds: dict[str, str] = {}  # Why each cannot be resolved.
        self.absent_kinds: set[str] = set()  # The spellings that the server is known to lack.
        self.namespaces_changed: Callable[[], None] = lambda: None
        self.late_kinds: set[str] = set()  # The ids of resources that the cluster lacked at first.
        self.sharded = NamespaceShards(demand, shards, clock, self._subscribe_soon)
        self.members = MemberSets(demand, clock)
        self._member_kinds: dict[str, dict[str, ResourceType]] = {}  # By spelling, then cluster.
        self._sources: list[Source] = []
        self._sorted_namespaces = [ALL_NAMESPACES]
        self._operator_namespace = "default"
        self._demand = demand
        self._jobs = jobs

    def replace(self, watchers: Sequence[Watcher], operator_namespace: str) -> None:
        earlier, self.watchers = self._sources, watchers
        self._sources = [source for one in watchers for source in one.sources.values()]
        self._operator_namespace = operator_namespace
        sets = (source.spec.clusters for source in self._sources if source.spec.clusters)
        self.members.declare(dict.fromkeys(sets), operator_namespace)
        if self.members.states:  # Other controllers may need other members.
            self.members.secrets_changed()
        for cluster in self.members.catalogs:
            self._bind_member(cluster)
        finish(self._subscribe_all())
        # These close only now, so that a store which is still wanted is not closed in between.
        for source in earlier:
            if source not in self._sources:
                source.close()

    def bind_kinds(self, catalog: Catalog) -> bool:
        """True if one has turned out to be missing.

        A kind that was once resolved stays so, and only its optional watches stop when it goes.
        """
        specs = [one.spec for one in self._sources if not one.spec.in_members]
        needed = {spec.kind for spec in specs if not spec.optional}
        were_missing, self.missing_kinds = self.missing_kinds, {}
        were_absent, self.absent_kinds = self.absent_kinds, set()
        for spelling in sorted({spec.kind for spec in specs}):
            try:
                resource = catalog.resolve(spelling)
            except SetupError as error:
                if isinstance(error, UnknownKind):
                    self.absent_kinds.add(spelling)
                is_fault = spelling in needed or spelling not in self.absent_kinds
                if is_fault and spelling not in self.kinds:
                    self.missing_kinds[spelling] = str(error)
                continue
            if spelling in were_missing or spelling in were_absent:
                self.late_kinds.add(resource.id)
            self.bind(spelling, resource)
        if self.absent_kinds != were_absent:
            self._subscribe_soon()
        return bool(self.absent_kinds - were_absent)

    def bind(self, spelling: str, resource: ResourceType) -> None:
        """This is what the spelling means at home."""
        if self.kinds.get(spelling) != resource:
            self.kinds[spelling] = resource
            self._subscribe_soon()

    def member_changed(self, cluster: str) -> list[str]:
        """Follow its kinds and its sets. Returns the spellings that it lacks."""
        lacking = self._bind_member(cluster)
        self._subscribe_soon()
        return lacking

    def _bind_member(self, cluster: str) -> list[str]:
        catalog, lacking = self.members.catalogs.get(cluster), []
        for kinds in () if catalog else self._member_kinds.values():
            kinds.pop(cluster, None)
        for spec in (one.spec for one in self._sources):
            if catalog and self.members.is_in(cluster, spec.clusters):
                kinds = self._member_kinds.setdefault(spec.kind, {})
                try:
                    kinds[cluster] = catalog.resolve(spec.kind)
                except SetupError:
                    kinds.pop(cluster, None)
                    lacking.append(spec.kind)
        return lacking

    def set_namespaces(self, names: frozenset[str] | None) -> None:
        self.sharded.set_namespaces(names)
        if names != self.namespaces:
            self.namespaces = names
            self._sorted_namespaces = [ALL_NAMESPACES] if names is None else sorted(names)
            self._subscribe_soon()
            self.namespaces_changed()

    def follow_namespaces(self, selector: str) -> None:
        self.set_namespaces(frozenset())
        scope = WatchScope(NAMESPACES, ALL_NAMESPACES, selector, metadata_only=True)
        self.namespace_store = self._demand.subscribe(scope, self)

    def changed(self, store: Store, change: Change) -> None:
        if not change.listed and change.type != "MODIFIED":
            self.listed(store)

    def listed(self, store: Store) -> None:
        self.set_namespaces(frozenset(store.entries))

    def namespaces_of(self, resource: ResourceType, pinned: str | None = None) -> Sequence[str]:
        if not resource.namespaced:
            return [ALL_NAMESPACES]
        if pinned is not None:
            return [self._operator_namespace if pinned == OWN_NAMESPACE else pinned]
        return self._sorted_namespaces

    @property
    def awaits_namespaces(self) -> bool:
        selected = self.namespace_store
        return self.sharded.awaits_namespaces or bool(selected and not selected.synced)

    def have_all_listed(self) -> bool:
        """Whether every watch that the shards need has listed, or never will."""
        is_changing = self._jobs.is_busy_with(self) or self.sharded.awaits_namespaces
        return not is_changing and all(source.settled for source in self._sources)

    def has_synced(self, watcher: Watcher) -> bool:
        """A related kind that is absent or refused is not waited for."""
        if self.awaits_namespaces or self._jobs.is_busy_with(self):
            return False  # It may have yet to get some of its stores.
        primary = watcher.primary
        if primary and primary.resource is None and not primary.spec.in_members:
            return self.goes_without(primary.spec)
        return all(map(self._has_synced, watcher.sources.values()))

    def _has_synced(self, source: Source) -> bool:
        if source.spec.in_members:
            return not self.members.is_awaited and (source.settled or not self.members.is_in_grace)
        return (
            source.settled
            if source.resource
            else self.is_absent(source) or self._lacks_keys(source)
        )

    def _lacks_keys(self, source: Source) -> bool:
        """While a controller has no member, nothing is watched for it at home either."""
        primary = next(one.primary for one in self.watchers if source in one.sources.values())
        return bool(primary and primary.spec.in_members and primary.resource is None)

    def is_absent(self, source: Source | None) -> bool:
        if source is None:
            return False
        is_missing = source.spec.kind in self.missing_kinds and not source.spec.in_members
        return is_missing or self.goes_without(source.spec)

    def goes_without(self, spec: WatchSpec) -> bool:
        """Whether its kind is absent, as it may be."""
        return spec.optional and not spec.in_members and spec.kind in self.absent_kinds

    def _resources_of(self, spec: WatchSpec) -> list[ResourceType]:
        """Its kind in each cluster where it is to be watched, and is known to be served."""
        if spec.in_members:
            served = self._member_kinds.get(spec.kind, {}).items()
            return [one for cluster, one in served if self.members.is_in(cluster, spec.clusters)]
        is_there = spec.kind in self.kinds and not self.goes_without(spec)
        return [self.kinds[spec.kind]] if is_there else []

    def _subscribe_soon(self) -> None:
        self._jobs.coalesce(self, self._subscribe_until_replaced, begin=True)

    def _subscribe_until_replaced(self) -> Job[None]:
        watchers = self.watchers
        for _ in self._subscribe_all():
            yield
            if self.watchers is not watchers:
                return  # `replace` has done it all, and has closed sources that this still has.

    def _subscribe_all(self) -> Job[None]:
        pace = Pace()
        for watcher in self.watchers:
            if watcher.primary is None:
                yield from self._subscribe(watcher, None, pace)
            # Related objects map to keys only once it is known what a key looks like.
            elif primaries := self._resources_of(watcher.primary.spec):
                yield from self._subscribe(watcher, primaries[0], pace)
            else:
                for source in reversed(watcher.sources.values()):
                    yield from source.unsubscribe(partial(self._left, watcher), pace)

    def _subscribe(self, watcher: Watcher, primary: ResourceType | None, pace: Pace) -> Job[None]:
        left = partial(self._left, watcher)
        for spec, source in watcher.sources.items():
            if source.resource and self.goes_without(spec):
                yield from source.unsubscribe(left, pace)
                watcher.kind_came_or_went()
            resources = self._resources_of(spec)
            if spec.in_members:
                yield from source.keep_only({one.cluster for one in resources}, left, pace)
            for resource in resources:
                everywhere = self.namespaces_of(resource, spec.namespace)
                namespaces = self.sharded.narrow(watcher, primary, spec, resource, everywhere)
                indexes = self._indexes_for(watcher, resource) if source is watcher.primary else ()
                is_late = watcher.started and not source.resource and resource.id in self.late_kinds
                yield from source.subscribe(resource, namespaces, frozenset(indexes), left, pace)
                if is_late:
                    watcher.kind_came_or_went()

    def _indexes_for(self, watcher: Watcher, primary: ResourceType) -> Iterator[IndexName]:
        """What its routes look up among its primary objects."""
        for spec in watcher.sources:
            if (path := spec.route.indexed_path) is not None:
                for watched in self._resources_of(spec):
                    by_namespace = watched.namespaced and primary.namespaced and not spec.namespace
                    yield IndexName(path, by_namespace, isinstance(spec.route, ToSelecting))

    def _left(self, watcher: Watcher, source: Source, store: Store) -> None:
        self._jobs.add(watcher.stopped_watching(source, store))
