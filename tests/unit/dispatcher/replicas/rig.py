"""Replicas that run the real election on a server in memory, with a stand-in for their workers."""

import asyncio
import math

from support.fleet import lease_object, marked_lease
from support.memory_cluster import MemoryClient

from reconciler.dispatcher.replicas.election import Election
from reconciler.dispatcher.settings import ElectionSettings
from reconciler.dispatcher.tasks import Tasks

DURATION, DEADLINE, PERIOD = 15, 10, 2  # The defaults of the options.


class Replica:
    """A dispatcher, as far as its Leases can tell. Give `client` its faults before `start`."""

    def __init__(self, replicas, shards):
        self.client = MemoryClient(replicas.server)
        self.shards = shards
        self.serving = frozenset()
        self.runs = {}  # By shard, the start and the key of a run that a test has put there.
        self.fenced_at = math.inf  # When the watchdog would kill the workers.
        self.kills = []  # When the dispatcher began to kill them.
        self.errors = []  # Any of these would end the dispatcher.
        self.catching_up_takes = self.killing_takes = 0
        self._replicas = replicas
        self._time = replicas.time
        self._tasks = Tasks(self.errors.append)
        settings = ElectionSettings(
            shards=shards,
            lease_duration=DURATION,
            renew_deadline=DEADLINE,
            retry_period=PERIOD,
            namespace=None,
        )
        self.election = Election(settings, "test", self.client, self, self._tasks)
        self.identity = self.election.identity
        self._campaign = None

    def start(self):
        self._campaign = self._time.call(self._tasks.start, self.election.campaign())
        return self

    def begin_to_stop(self):
        self._campaign.cancel()
        self._time.call(self.election.leave)

    def stop(self):
        self.begin_to_stop()
        self.runs.clear()
        self._time.run(self.election.resign())

    def vanish(self):
        """Nothing more is sent, but the workers live on until the watchdog's deadline."""
        self.client.on("get", "list", "create", "update", "delete", delay=math.inf)

    def may_run(self):
        """The shards in which a worker could be running now."""
        return {*self.serving, *self.runs} if self._time.now() < self.fenced_at else set()

    # What the election calls.

    def fence(self, deadline):
        self.fenced_at = math.inf if deadline is None else deadline

    def late_since(self, start):
        return 0

    def serve(self, shards, held):
        self.serving = shards
        self._replicas.check_exclusion(self)

    def runs_of(self, shard):
        return [self.runs[shard]] if shard in self.runs else []

    async def catch_up(self):
        await asyncio.sleep(self.catching_up_takes)

    async def kill_workers(self):
        self.kills.append(self._time.now())
        await asyncio.sleep(self.killing_takes)
        self.runs.clear()


class Replicas:
    """The replicas of one operator, and their Leases."""

    def __init__(self, time, server):
        self.time = time
        self.server = server
        self.all = []
        self.violations = []

    def new(self, shards=1):
        self.all.append(Replica(self, shards))
        return self.all[-1]

    def serving(self, shards=1):
        """A replica that has taken every shard."""
        replica = self.new(shards).start()
        self.time.until(lambda: len(replica.serving) == shards)
        return replica

    def standby(self):
        replica = self.new().start()
        self.time.until(lambda: replica.election.seen)
        return replica

    def wait_for_shares(self, shares, *, within):
        self.time.until(lambda: {one: len(one.serving) for one in shares} == shares, within=within)

    @property
    def leases(self):
        return self.server.objects["leases"]

    def holder(self, name="test"):
        return self.leases[name]["spec"]["holderIdentity"]

    def put(self, name, holder, *, shards=None, **spec):
        """Write a Lease as another replica would, or without `shards` as another program would."""
        plain = lease_object(name, holderIdentity=holder, **spec)
        self.server.put("leases", marked_lease(name, shards, holder, **spec) if shards else plain)

    def check_exclusion(self, one):
        """No key may run on two replicas at once, nor on one that no watchdog would stop."""
        if one.serving and one.fenced_at == math.inf:
            self.violations.append(f"{set(one.serving)} are served with no deadline")
        for other in self.all:
            ours, theirs = one.may_run(), other.may_run()
            overlap = ours & theirs if one.shards == other.shards else ours and theirs
            if other is not one and overlap:
                self.violations.append(f"{overlap} may run twice at {self.time.now():.2f} s")


def is_release(sent):
    return not sent.body["spec"]["holderIdentity"]
