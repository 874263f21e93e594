"""Which worker and which replica shard a key belongs to."""

from hashlib import blake2b

_MASK = 2**64 - 1


def worker_of(key: str, workers: int) -> int:
    return _jump(key, b"worker", workers)


def replica_shard_of(key: str, shards: int) -> int:
    """Replicas of different releases must agree on this, so it can never change."""
    return _jump(key, b"replica", shards)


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
