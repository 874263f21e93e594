"""The parts of the engine that every controller uses."""

from reconciler.core.cache.cache import Cache
from reconciler.core.cache.compression import Compression
from reconciler.core.cache.group_writes import GroupWrites
from reconciler.core.cache.overlay import Overlay
from reconciler.core.instructions import Instruction
from reconciler.core.pacing.alarms import Alarms
from reconciler.core.pacing.jobs import Jobs
from reconciler.core.scheduling.blame import Blame
from reconciler.core.scheduling.placement import Ownership
from reconciler.core.scheduling.queue import Scheduler


class Parts:
    def __init__(
        self, workers: int, replica_shards: int | None, seed: int = 0, by_namespace: bool = False
    ) -> None:
        self.now = 0.0  # The time of the command that the engine is carrying out.
        self.cache = Cache()
        self.compression = Compression(self.cache)
        self.overlay = Overlay(self.cache)
        self.scheduler = Scheduler(workers)
        self.blame = Blame(self.scheduler, seed)
        self.ownership = Ownership(replica_shards, by_namespace)
        self.alarms = Alarms()
        self.group_writes = GroupWrites(self.overlay)
        self.jobs = Jobs()
        self.outbox: list[Instruction] = []  # For the next step to return.
