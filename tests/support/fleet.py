"""Several replicas of one operator, and what their Leases and their handlers' records say."""

import itertools
from collections import Counter

from reconciler.core.scheduling.placement import replica_shard_of
from reconciler.kube.leases import OPERATOR_LABEL, SHARDS_ANNOTATION
from reconciler.testing import eventually
from support.objects import widget
from support.order import assert_runs_in_order

LEASES = "leases.coordination.k8s.io"
DURATION, DEADLINE, PERIOD = 8, 6, 0.5
# With these no Lease expires within a test, so whatever changes hands was released.
NO_EXPIRY = {"duration": 600, "deadline": 500}

# A run records its start and its end. At a closed gate it records that it is still alive.
SOURCE = """
    import os, time
    from probe import is_open, record
    from reconciler import Operator

    app = Operator("test")
    REPLICA = os.environ["REPLICA"]

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        spec = obj["spec"]
        run = dict(replica=REPLICA, name=obj["metadata"]["name"], size=spec["size"])
        run["began"] = time.monotonic()
        record(at="start", attempt=ctx.attempt, **run)
        while "gate" in spec and not is_open(spec["gate"]):
            time.sleep(0.05)
            record(at="gate", **run)
        time.sleep(spec.get("seconds", 0))
        record(at="end", **run)
"""


class Fleet:
    def __init__(self, lab, kube, run_operator):
        self._lab = lab
        self._kube = kube
        self._run_operator = run_operator
        self._target = None

    def start(self, name, *flags, source=SOURCE, duration=DURATION, deadline=DEADLINE, **options):
        # Once, since another replica may be importing it.
        self._target = self._target or self._lab.write(source)
        return self._run_operator(
            self._target,
            f"--leader-elect-lease-duration={duration}",
            f"--leader-elect-renew-deadline={deadline}",
            f"--leader-elect-retry-period={PERIOD}",
            f"--leader-elect-resource-namespace={self._kube.namespace}",
            *flags,
            env={"REPLICA": name},
            **options,
        )

    def leader(self, name, *flags, **options):
        replica = self.start(name, "--leader-elect", *flags, **options)
        replica.wait_for_log("Acquired Lease test", timeout=60)
        return replica

    def standby(self, name, *flags, **options):
        replica = self.start(name, "--leader-elect", *flags, **options)
        replica.wait_for_log("Standing by", timeout=60)
        return replica

    def lease(self, name="test"):
        return self._kube.get(LEASES, name)

    def holders(self):
        """Of the shards' Leases, by name."""
        return {
            lease["metadata"]["name"]: lease["spec"].get("holderIdentity")
            for lease in self._kube.list(LEASES)
            if "-replica-" not in lease["metadata"]["name"]
        }

    def has_shares(self, shares):
        """`shares` gives each replica's number of Leases."""
        wanted = {identity(replica): share for replica, share in shares.items()}
        assert dict(Counter(self.holders().values())) == wanted
        return True

    def wait_for_shares(self, shares):
        eventually(lambda: self.has_shares(shares), timeout=60)

    def wait_for_renewals(self, count, name="test"):
        seen = set()
        eventually(lambda: seen.add(self.lease(name)["spec"]["renewTime"]) or len(seen) > count)

    def name_in_shard(self, shard, shards, prefix):
        names = (f"{prefix}-{number}" for number in itertools.count())
        namespace = self._kube.namespace
        return next(one for one in names if replica_shard_of(f"{namespace}/{one}", shards) == shard)

    def create_in_shard(self, shard, shards, prefix, **spec):
        name = self.name_in_shard(shard, shards, prefix)
        self._kube.create(widget(name, {"size": 1, **spec}))
        return name

    def assert_order(self):
        """No key ran twice at once, or went back to an older size."""
        assert_runs_in_order(self._lab.records())


def identity(replica):
    return replica.wait_for_log(r"This is replica (\S+)\. ", timeout=60)[1]


def lease_object(name, **spec):
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name},
        "spec": spec,
    }


def marked_lease(name, shards, holder, **spec):
    lease = lease_object(name, holderIdentity=holder, **spec)
    lease["metadata"]["labels"] = {OPERATOR_LABEL: "test"}
    lease["metadata"]["annotations"] = {SHARDS_ANNOTATION: str(shards)}
    return lease
