"""The parts of the engine that every controller uses."""

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.compression import Compression
from reconciler.core.cache.group_writes import GroupWrites
from reconciler.core.cache.overlay import Overlay
from reconciler.core.cache.store import Store, Writer
from reconciler.core.instructions import Instruction, MemberSecretsChanged
from reconciler.core.pacing.clock import Clock
from reconciler.core.pacing.jobs import Jobs
from reconciler.core.scheduling.blame import Blame
from reconciler.core.scheduling.placement import ReplicaShards
from reconciler.core.scheduling.queue import Scheduler
from reconciler.core.watching.asked_kinds import AskedKinds
from reconciler.core.watching.declared import DeclaredWatches
from reconciler.core.watching.demand import Demand
from reconciler.core.watching.tracked_lists import TrackedLists
from reconciler.core.watching.tracking import Tracker


class Parts:
    def __init__(self, workers: int, shards: ReplicaShards, seed: int) -> None:
        self.clock = Clock()
        self.jobs = Jobs()
        self.shards = shards
        self.cache = Cache()
        self.compression = Compression(self.cache)
        self.overlay = Overlay(self.cache)
        self.group_writes = GroupWrites(self.overlay)
        self.demand = Demand(self.cache)
        self.declared = DeclaredWatches(self.demand, self.jobs, shards, self.clock)
        self.tracker = Tracker(self.demand, self.jobs)
        self.tracked_lists = TrackedLists(self.demand, self.jobs, self.declared.namespaces_of)
        self.declared.namespaces_changed = self.tracked_lists.namespaces_changed
        self.asked_kinds = AskedKinds()
        self.scheduler = Scheduler(workers)
        self.blame = Blame(self.scheduler, seed)
        self.outbox: list[Instruction] = []  # For the next step to return.
        self.declared.members.secrets_changed = lambda: self.outbox.append(MemberSecretsChanged())
        self.member_askers: dict[Writer, None] = {}  # Any change of the members wakes these.
        self.replaced_members: set[str] = set()  # Each name has stood for another cluster before.

    def is_tracked(self, store: Store) -> bool:
        return self.tracker in store.subscribers or self.tracked_lists in store.subscribers
