"""A rolling update and its rollback: an old and a new replica that share the Leases."""

from collections import Counter

from harness.upgrade.stage import Stage, Version, VersionedReplica, expect, passed

SHARDS = 4
BY_NAMESPACE = "--shard-by=namespace"
KEYS = [f"key-{number}" for number in range(24)]
LEASE_SECONDS, RETRY_SECONDS = 8, 0.5


def leader_election(stage: Stage) -> None:
    fleet = _Fleet(stage, "--leader-elect")
    old = fleet.start("old")
    fleet.expect_serving("old")
    new = fleet.start("new")
    fleet.expect_serving("old", for_a_lease_duration=True)
    passed("A new replica stands by while an old one leads")
    old.stop()
    fleet.expect_serving("new")
    passed("The old leader hands over to the new one")
    fleet.start("old")
    fleet.expect_serving("new", for_a_lease_duration=True)
    passed("An old replica stands by while a new one leads")
    new.stop()
    fleet.expect_serving("old")
    passed("The new leader hands over to the old one")
    fleet.expect_no_overlap()


def replica_shards(stage: Stage) -> None:
    fleet = _Fleet(stage, f"--replica-shards={SHARDS}")
    old = fleet.start("old")
    fleet.expect_serving("old")
    fleet.expect_refusal("new", f"--replica-shards={SHARDS + 1}")
    fleet.expect_refusal("new", f"--replica-shards={SHARDS}", BY_NAMESPACE)
    passed("A new replica with another shard count or mode exits beside an old one")
    new = fleet.start("new")
    fleet.expect_even_shares()
    passed("An old replica gives half of its shards to a new one, and each key has one of them")
    old.stop()
    fleet.expect_serving("new")
    passed("The new replica takes the rest when the old one stops")
    old = fleet.start("old")
    fleet.expect_even_shares()
    passed("A new replica gives half of its shards to an old one, and each key has one of them")
    new.stop()
    fleet.expect_serving("old")
    passed("The old replica takes the rest when the new one stops")
    new = fleet.start("new")
    old.kill()
    fleet.expect_serving("new")
    passed("A new replica takes the shards of an old one that is killed")
    new.stop()
    fleet.start("new", BY_NAMESPACE)
    fleet.expect_serving("new")
    fleet.expect_refusal("old", f"--replica-shards={SHARDS}")
    passed("An old replica exits beside a new one that shards by namespace")
    fleet.expect_no_overlap()


class _Fleet:
    def __init__(self, stage: Stage, mode: str) -> None:
        self._stage = stage
        self._mode = mode
        self._revision = 0
        self._flags = [
            f"--threads={len(KEYS)}",
            f"--leader-elect-resource-namespace={stage.kube.namespace}",
            f"--leader-elect-lease-duration={LEASE_SECONDS}",
            f"--leader-elect-renew-deadline={LEASE_SECONDS - 2}",
            f"--leader-elect-retry-period={RETRY_SECONDS}",
        ]

    def start(self, version: Version, *flags: str) -> VersionedReplica:
        return self._stage.start(version, "always_busy", self._mode, *flags, *self._flags)

    def expect_serving(self, *versions: Version, for_a_lease_duration: bool = False) -> None:
        """Edits every key. Each edit must be run by one replica, and all by exactly these."""
        self._revision += 1
        for name in KEYS:
            metadata = {"name": name, "labels": {"upgrade": "true"}}
            data = {"revision": str(self._revision)}
            self._stage.kube.apply(
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            )
        self._stage.wait_for(
            "The keys whose edit no replica has run",
            lambda: sorted(set(KEYS) - {name for name, _ in self._served()}),
            [],
        )
        if for_a_lease_duration:
            self._outlast_a_lease()
        served = self._served()
        expect("The versions that ran keys", {version for _, version in served}, set(versions))
        by_both = [name for name, count in Counter(name for name, _ in served).items() if count > 1]
        expect("The keys that both replicas ran", by_both, [])

    def expect_even_shares(self) -> None:
        def shares() -> list[int]:
            leases = self._stage.kube.list("leases.coordination.k8s.io")
            shards = [one for one in leases if "-replica-" not in one["metadata"]["name"]]
            holders = Counter(filter(None, (one["spec"].get("holderIdentity") for one in shards)))
            return list(holders.values())

        self._stage.wait_for("The shards of each replica", shares, [SHARDS // 2] * 2)
        self.expect_serving("old", "new", for_a_lease_duration=True)

    def expect_refusal(self, version: Version, *mode: str) -> None:
        replica = self._stage.launch(version, "always_busy", *mode, *self._flags)
        replica.should_run = False
        self._stage.wait_for("Its exit status", lambda: replica.exit_status, 1)
        replica.kill()
        expect("Its log names the flag", "--replica-shards" in replica.log.read_text(), True)

    def expect_no_overlap(self) -> None:
        self._stage.check()
        passed(f"In {len(self._stage.runs())} runs, no key ran on both at once")

    def _served(self) -> set[tuple[str, Version]]:
        latest = [run for run in self._stage.runs() if run.revision == str(self._revision)]
        return {(run.name, run.version) for run in latest}

    def _outlast_a_lease(self) -> None:
        """A replica that cannot read the other's renewals takes its Lease within this time."""
        renewals = set()

        def enough() -> bool:
            lease = self._stage.kube.get("leases.coordination.k8s.io", "upgrade")
            renewals.add(lease["spec"]["renewTime"])
            return len(renewals) > (LEASE_SECONDS + 2) / RETRY_SECONDS

        self._stage.wait_for("The first Lease is being renewed", enough, True)
