"""Replicas of different releases must agree on all of this. Never change an expected value."""

from hashlib import blake2b

import pytest
from support.fleet import LEASES, SOURCE, identity

LONGEST_NAME = f"{'a' * 63}.{'b' * 62}.c"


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
        assert metadata["annotations"] == {
            "sharded-reconciler/replica-shards": "3",
            "sharded-reconciler/scope": f"{identity(replica)} the namespaces {kube.namespace}",
        }
