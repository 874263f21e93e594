"""Where a key runs.

A *shard* is a share of all keys, which one replica serves while it holds that shard's Lease.
A *seat* is a worker's place in one replica. It outlives the processes that sit in it.
"""

from functools import lru_cache
from hashlib import blake2b

# Spare seats have numbers below 0. See `blame.py` for their use.
TRIAL_SEATS = (-1, -3, -4)
CULPRITS = -2  # It runs one key at a time, so that a crash has only one possible cause.
SPARE_SEATS = (*TRIAL_SEATS, CULPRITS)
WAITING_ROOM = -5  # It never has slots. Keys wait in it until their trial has a seat.

NO_SHARD = -1  # For a run that no handover waits for.

_MASK = 2**64 - 1


class ReplicaShards:
    """The shards that this replica serves. Without Leases there is one, which it always has."""

    def __init__(
        self, replica_shards: int | None, by_namespace: bool = False, by_cluster: bool = False
    ) -> None:
        self.count = replica_shards or 1
        self.by_namespace = by_namespace and self.count > 1
        self.by_cluster = by_cluster and self.count > 1
        self.served = frozenset[int]() if replica_shards else frozenset([0])
        self.watched = self.served  # Also those that it is about to serve, or is handing over.

    def shard_of(self, key: str) -> int:
        if self.count == 1:
            return 0
        if self.by_cluster:  # A key at home has no colon as a rule, and so counts whole.
            return replica_shard_of(key.partition(":")[0], self.count)
        if not self.by_namespace:
            return replica_shard_of(key, self.count)
        return shard_of_namespace(key.rpartition("/")[0], self.count)

    def serves(self, key: str) -> bool:
        if len(self.served) == self.count:
            return True
        return bool(self.served) and self.shard_of(key) in self.served


def seat_name(seat: int) -> str:
    return str(seat) if seat >= 0 else f"spare-{-1 - seat}"


def worker_of(key: str, workers: int) -> int:
    return _jump(key, b"worker", workers)


def replica_shard_of(key: str, shards: int) -> int:
    """Replicas of different releases must agree on this, so it can never change."""
    return _jump(key, b"replica", shards)


@lru_cache(maxsize=4096)
def shard_of_namespace(namespace: str, shards: int) -> int:
    """This can never change either. Keys without a namespace belong to the first shard."""
    return _jump(namespace, b"replica", shards) if namespace else 0


def _jump(key: str, salt: bytes, buckets: int) -> int:
    """Lamping and Veach's jump hash: one more bucket moves keys only into that bucket."""
    if buckets == 1:
        return 0
    state = int.from_bytes(blake2b(key.encode(), digest_size=8, person=salt).digest(), "big")
    bucket = following = 0
    while following < buckets:
        bucket = following
        state = (state * 2862933555777941757 + 1) & _MASK
        following = ((bucket + 1) << 31) // ((state >> 33) + 1)
    return bucket
