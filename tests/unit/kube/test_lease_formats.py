"""Replicas of different releases must agree on all of this. Never change an expected value."""

from reconciler.core.scheduling.placement import replica_shard_of
from reconciler.kube.leases import member_lease_name, operator_label

LONGEST_NAME = f"{'a' * 63}.{'b' * 62}.c"


def test_stored_formats_never_change():
    assert member_lease_name("w", "pod-0_0123456789abcdef") == "w-replica-c52194908086971f"
    assert operator_label("a" * 63) == "a" * 63
    assert operator_label(LONGEST_NAME) == f"{'a' * 46}-81b1905dc7d01c4c"
    shards = {
        "default/a": [0, 0, 10, 92],
        "shop/web": [0, 0, 3, 87],
        "kube-system/coredns": [0, 0, 5, 128],
        "node-1": [0, 1, 2, 103],
        "": [0, 0, 10, 163],
        "é/ü": [0, 0, 0, 121],
    }
    assert shards == {
        key: [replica_shard_of(key, count) for count in (1, 2, 12, 256)] for key in shards
    }
