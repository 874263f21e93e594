"""Replicas of different releases must agree on all of this. Never change an expected value."""

from hashlib import blake2b

import pytest
from support.fleet import LEASES, SOURCE, identity

from reconciler.core.placement import replica_shard_of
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


@pytest.mark.parametrize(
    ("name", "label"),
    [("websites", "websites"), (LONGEST_NAME, f"{'a' * 46}-81b1905dc7d01c4c")],
    ids=["short name", "longest name"],
)
def test_stored_leases_never_change(fleet, kube, name, label):
    source = SOURCE.replace('Operator("test")', f"Operator({name!r})")
    replica = fleet.start("only", "--replica-shards", 3, source=source)
    fleet.wait_for_shares({replica: 3})
    digest = blake2b(identity(replica).encode(), digest_size=8).hexdigest()
    stored = {one["metadata"]["name"]: one["metadata"] for one in kube.list(LEASES)}
    assert set(stored) == {name, f"{name}-shard-1", f"{name}-shard-2", f"{name}-replica-{digest}"}
    for metadata in stored.values():
        assert metadata["labels"] == {"sharded-reconciler/operator": label}
        assert metadata["annotations"] == {"sharded-reconciler/replica-shards": "3"}
