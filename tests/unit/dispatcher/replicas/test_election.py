"""When a replica may take a Lease, and how several come to share the shards."""

import pytest
from support.memory_cluster import NEVER, answer

from reconciler.errors import SetupError
from reconciler.kube.leases import SHARDS_ANNOTATION
from unit.dispatcher.replicas.rig import DEADLINE, DURATION, PERIOD, is_release

LONG_AGO = "2001-01-01T00:00:00.000000Z"


@pytest.mark.parametrize("duration", [5, 600])
def test_a_lease_expires_after_its_own_duration_counted_on_our_clock(time, replicas, duration):
    replicas.put("test", "go", leaseDurationSeconds=duration, renewTime=LONG_AGO)
    replica = replicas.standby()
    time.advance(duration - 1)
    replicas.put("test", "go", leaseDurationSeconds=duration, renewTime=LONG_AGO.replace("1", "2"))
    time.advance(duration)
    assert (replicas.holder(), replica.serving) == ("go", set())
    time.until(lambda: replica.serving, within=2 * PERIOD + 0.1)


def test_of_standbys_that_reach_for_a_lease_together_one_gets_it(time, replicas):
    replicas.put("test", "")
    rivals = [replicas.new().start() for _ in range(3)]
    time.advance(DURATION)
    statuses = [one.client.requests("update")[0].status for one in rivals]
    assert sorted(statuses) == [200, 409, 409]
    assert [one.identity for one in rivals if one.serving] == [replicas.holder()]


def test_lease_deleted_under_its_holder_is_waited_out(time, server, replicas):
    leader, standby = replicas.serving(), replicas.standby()
    # The standby misses the last renewals, so by what it saw the Lease would expire too soon.
    blind = standby.client.on("get", answer=answer(503))
    time.advance(DURATION - PERIOD)
    leader.vanish()
    server.delete("leases", "test")
    deleted_at = time.now()
    blind.end()
    time.until(lambda: standby.serving, within=DURATION + 2 * PERIOD + 0.1)
    assert standby.client.requests("create")[0].time > deleted_at + DURATION


def test_stop_releases_a_lease_whose_acquisition_was_never_answered(time, replicas):
    replica = replicas.new()
    replica.client.on("create", lose_answer=True)
    replica.start()
    time.until(lambda: replicas.leases)
    assert (replicas.holder(), replica.serving) == (replica.identity, set())
    replica.stop()
    assert replicas.holder() == ""


def test_a_read_that_hangs_is_given_up_and_shows_as_a_problem(time, replicas):
    replica = replicas.new()
    replica.client.on("get", times=2, delay=NEVER)
    replica.start()
    assert "timed out" in time.until(lambda: replica.election.problem, within=DEADLINE / 2)
    time.until(lambda: replica.serving, within=DEADLINE / 2)
    assert replica.election.problem is None


def test_a_lease_that_was_taken_across_a_long_freeze_is_not_served_before_another_look(
    time, replicas
):
    replica = replicas.new()
    replica.client.on("get", times=1, before=lambda: time.freeze(DURATION + 1))
    replica.client.on("get", answer=answer(503))
    replica.start()
    time.advance(DURATION + DEADLINE)
    assert (replicas.holder(), replica.serving) == (replica.identity, set())


def test_shards_follow_a_join_a_death_and_a_stop(time, replicas):
    a, b = replicas.new(12).start(), replicas.new(12).start()
    replicas.wait_for_shares({a: 6, b: 6}, within=2 * DURATION)
    c = replicas.new(12).start()
    replicas.wait_for_shares({a: 4, b: 4, c: 4}, within=3 * PERIOD)
    b.vanish()
    replicas.wait_for_shares({a: 6, c: 6}, within=DURATION + 3 * PERIOD)
    assert len(replicas.leases) == 12 + 2  # The dead one's own Lease is removed.
    a.stop()
    replicas.wait_for_shares({c: 12}, within=2 * PERIOD)
    assert len(replicas.leases) == 12 + 1
    assert a.kills == c.kills == []


def test_the_oldest_replicas_get_the_odd_shards_and_then_nothing_moves(time, replicas, caplog):
    a = replicas.serving(shards=5)
    b = replicas.new(5).start()
    replicas.wait_for_shares({a: 3, b: 2}, within=3 * PERIOD)
    c = replicas.new(5).start()
    replicas.wait_for_shares({a: 2, b: 2, c: 1}, within=3 * PERIOD)
    caplog.clear()
    time.advance(4 * DURATION)
    assert caplog.messages == []


def test_an_idle_shard_is_handed_over_first_and_a_busy_one_only_when_drained(
    time, replicas, caplog
):
    first = replicas.serving(shards=3)
    first.runs = {0: (2, "ns/slow"), 1: (1, "ns/hung")}  # The older run may never end.
    second, third = replicas.new(3).start(), replicas.new(3).start()
    time.advance(3 * DURATION)
    assert (first.serving, second.serving | third.serving) == ({1}, {2})
    assert replicas.holder("test") == first.identity
    assert caplog.text.count("Lease test is handed over once ns/slow has run") == 1

    del first.runs[0]
    replicas.wait_for_shares({first: 1, second: 1, third: 1}, within=PERIOD + 0.1)


def test_shard_is_not_taken_back_while_its_release_is_under_way(time, server, replicas, caplog):
    replica = replicas.serving(shards=2)
    release = replica.client.on("update", when=is_release, times=1, delay=1.9 * PERIOD)
    replicas.put("test-replica-brief", "brief", shards=2, leaseDurationSeconds=600)
    time.until(lambda: not release.times)
    server.delete("leases", "test-replica-brief")
    caplog.clear()
    looks = len(replica.client.requests("list"))
    time.advance(1.5 * PERIOD)
    assert len(replica.client.requests("list")) > looks and len(replica.serving) == 1
    replicas.wait_for_shares({replica: 2}, within=2 * PERIOD)
    assert [message.split()[0] for message in caplog.messages] == ["Released", "Acquired"]


@pytest.mark.parametrize(("shards", "flag"), [(2, "--replica-shards 2"), (1, "--leader-elect")])
def test_another_count_is_refused_while_a_replica_runs(time, replicas, caplog, shards, flag):
    running = replicas.serving(shards=3)
    refused = replicas.new(shards).start()
    error = time.until(lambda: refused.errors, within=3 * PERIOD).pop()
    assert isinstance(error, SetupError) and "stop all replicas" in str(error)
    assert f"runs with --replica-shards 3, and this one with {flag}" in str(error)
    refused.stop()
    time.advance(DURATION)
    assert (refused.serving, running.serving) == (set(), {0, 1, 2})
    assert len(replicas.leases) == 3 + 1 and "Released" not in caplog.text


def test_count_is_changed_once_the_leases_of_the_old_one_are_expired_or_released(
    time, replicas, caplog
):
    replicas.serving(shards=3).vanish()
    changed = replicas.new(2).start()
    time.advance(DURATION - 1)
    assert "with --replica-shards 3. Waiting for it to expire" in caplog.text
    assert changed.serving == set()
    assert replicas.leases["test"]["metadata"]["annotations"][SHARDS_ANNOTATION] == "3"
    replicas.wait_for_shares({changed: 2}, within=3 * PERIOD)
    time.until(lambda: len(replicas.leases) == 2 + 1, within=PERIOD)

    changed.stop()
    single = replicas.new().start()
    time.until(lambda: single.serving, within=PERIOD)
    assert replicas.leases["test"]["metadata"]["annotations"][SHARDS_ANNOTATION] == "1"


def test_new_count_waits_for_a_replica_that_started_under_the_old(time, server, replicas):
    def rival_starts():
        replicas.put("test-replica-rival", "rival", shards=3, leaseDurationSeconds=40)

    replicas.put("test", "", shards=3)
    replica = replicas.new(2)
    replica.client.on("update", when=lambda sent: sent.name == "test", times=1, before=rival_starts)
    replica.start()
    time.advance(39)
    assert "test-replica-rival" in replicas.leases
    assert (replicas.holder(), replica.serving) == ("", set())
    replicas.wait_for_shares({replica: 2}, within=2 * PERIOD)
