"""The part of the engine's door through which the dispatcher tells of member clusters."""

from reconciler.core.controllers.base import Running
from reconciler.core.controllers.parts import Parts
from reconciler.core.controllers.wiring import Wiring
from reconciler.core.pacing.jobs import Job, steps
from reconciler.core.watching.member_sets import GRACE_SECONDS
from reconciler.declared import ClusterSet
from reconciler.objects.catalog import Catalog
from reconciler.objects.entry import Entry
from reconciler.objects.resource import cluster_prefix
from reconciler.wire import Answer
from reconciler.wire.members import MemberState, Roll


class Roster:
    def __init__(self, parts: Parts, wiring: Wiring, running: dict[int, Running]) -> None:
        self._parts, self._wiring, self._running = parts, wiring, running
        self._members = parts.declared.members

    def secrets(self) -> dict[str, tuple[Entry, tuple[ClusterSet, ...]]] | None:
        """By key, each with the sets that it is in. None until all have been listed."""
        stores = self._members.stores
        if not all(store.synced for store in stores.values()):
            return None
        found: dict[str, tuple[Entry, tuple[ClusterSet, ...]]] = {}
        for clusters, store in stores.items():
            for key, entry in store.entries.items():
                earlier, sets = found.get(key, (entry, ()))
                found[key] = max(earlier, entry, key=lambda one: one.version), (*sets, clusters)
        return found

    def is_needed(self, name: str, sets: tuple[ClusterSet, ...]) -> bool:
        """Whether this replica must connect to it. A key at home may write to any member."""
        shards = self._parts.shards
        if not shards.by_cluster or shards.shard_of(cluster_prefix(name)) in shards.watched:
            return True
        owners = self._wiring.owners
        reach_any = [one for one in owners if one.spec.owns_in_members] + [
            one
            for one in self._parts.declared.watchers
            if not (one.primary and one.primary.spec.in_members)
        ]
        return any(watch.clusters in sets for one in reach_any for watch in one.sources)

    def is_complete(self, now: float) -> None:
        """Each of those Secrets has been given a state."""
        self._parts.clock.now = now
        if self._members.known_at is None:
            self._members.known_at = now
            self._parts.clock.set_alarm(GRACE_SECONDS, None, lambda _: None)
            self._wake_askers_soon()

    def set_home(self, uid: str) -> None:
        self._members.home = uid

    def update(self, state: MemberState, now: float, *, is_tried: bool) -> None:
        self._parts.clock.now, members = now, self._members
        (members.untried.discard if is_tried else members.untried.add)(state.name)
        earlier, members.states[state.name] = members.states.get(state.name), state
        if earlier and earlier.sets != state.sets:
            self._parts.declared.member_changed(state.name)
        if earlier is None or _as_handlers_see(earlier) != _as_handlers_see(state):
            self._wake_askers_soon()
        if earlier and earlier.problem and not state.problem:
            self._parts.jobs.add(self._retry_keys_in(state.name))

    def set_kinds(self, name: str, catalog: Catalog, now: float) -> list[str]:
        """Start to watch it, or follow its kinds. Returns the declared ones that it lacks."""
        self._parts.clock.now, self._members.catalogs[name] = now, catalog
        self._wake_askers_soon()
        self._parts.jobs.add(self._retry_keys_in(name))
        return self._parts.declared.member_changed(name)

    def drop_cluster(self, name: str, now: float) -> None:
        """The name no longer stands for the cluster that was watched. Nothing counts as deleted."""
        self._parts.clock.now = now
        if self._members.catalogs.pop(name, None):
            self._parts.replaced_members.add(name)
            for run in self._running.values():
                run.lost_members += (name,)
            self._parts.declared.member_changed(name)

    def remove(self, name: str, now: float) -> None:
        self.drop_cluster(name, now)
        self._members.states.pop(name, None)
        self._members.untried.discard(name)
        self._wake_askers_soon()

    def note_asker(self, run_id: int) -> None:
        run = self._running.get(run_id)
        if run and not (run.controller.backlog or run.controller.spec.lasts):
            self._parts.member_askers[run.writer] = None

    def call(self, run_id: int) -> Answer:
        self.note_asker(run_id)
        members = self._members
        if members.stores and members.known_at is None:
            troubles = filter(None, (store.trouble for store in members.stores.values()))
            return Answer(error=f"The member clusters are not known. {next(troubles, '')}".strip())
        return Answer(roll=Roll(dict(members.states), members.home, list(members.stores)))

    def _wake_askers_soon(self) -> None:
        self._parts.jobs.coalesce(self, self._wake_askers)

    def _wake_askers(self) -> Job[None]:
        askers, self._parts.member_askers = list(self._parts.member_askers), {}
        for step in steps(askers):
            for name, key in step:
                if controller := self._wiring.controllers.get(name):
                    controller.wake(key, ("members", "", ""))
            yield

    def _retry_keys_in(self, name: str) -> Job[None]:
        prefix = cluster_prefix(name)
        for controller in self._wiring.all_controllers():
            for keys in steps(list(controller.failing.retried)):
                for key in keys:
                    if key.startswith(prefix) and controller.failing.retry_of(key):
                        controller.schedule(key, "retried")
                yield


def _as_handlers_see(state: MemberState) -> object:
    return state.labels, state.sets, not state.problem, state.is_hidden
