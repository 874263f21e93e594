"""A replica renews what it holds, and stops its workers in time when it cannot."""

import asyncio
import math
import random

import pytest
from support.memory_cluster import NEVER, answer

from unit.dispatcher.replicas.rig import DEADLINE, DURATION, PERIOD


def last_renewal(replica):
    """When the last write that succeeded was sent."""
    writes = replica.client.requests("create", "update")
    return max(one.time for one in writes if one.status in (200, 201))


def test_a_leader_renews_once_in_each_period_and_keeps_its_standby_out(time, replicas):
    leader, standby = replicas.serving(), replicas.standby()
    time.advance(50.5 * PERIOD)
    assert len(leader.client.requests("update")) == 50
    assert (leader.serving, leader.kills) == ({0}, [])
    assert standby.client.requests("create", "update") == []


def test_the_deadline_counts_from_when_a_renewal_was_sent(time, replicas):
    leader = replicas.serving()
    leader.client.on("update", times=1, delay=1)
    time.until(lambda: [one for one in leader.client.requests("update") if one.status])
    assert leader.fenced_at == pytest.approx(last_renewal(leader) + DEADLINE, abs=0.001)


@pytest.mark.parametrize("fault", [{"delay": NEVER}, {"answer": answer(500)}], ids=["hang", "500"])
def test_a_leader_that_cannot_renew_kills_its_workers_just_before_the_watchdog_would(
    time, replicas, caplog, fault
):
    leader, standby = replicas.serving(), replicas.standby()
    time.advance(3 * PERIOD + 1)
    leader.client.on("get", "update", **fault)
    time.until(lambda: standby.serving, within=DURATION + 2 * PERIOD)
    [killed_at] = leader.kills
    assert DEADLINE - 0.1 < killed_at - last_renewal(leader) < DEADLINE - 0.01
    assert standby.client.requests("update")[0].time > last_renewal(leader) + DURATION
    assert f"not renewed within {DEADLINE} s. The workers are killed" in caplog.text


@pytest.mark.parametrize(
    "fault",
    [
        {"lose_answer": True},
        {"delay": NEVER},
        {"answer": answer(500)},
        {"answer": answer(200, b"<html>Sign in</html>")},
        {"answer": answer(200, b"{}")},
    ],
    ids=["lost answer", "hang", "500", "not JSON", "not a Lease"],
)
def test_a_leader_outlasts_passing_faults(time, replicas, fault):
    leader = replicas.serving()
    failing = leader.client.on("update", times=3, **fault)
    time.advance(3 * DURATION)
    assert (failing.times, leader.serving, leader.kills) == (0, {0}, [])
    assert last_renewal(leader) > time.now() - PERIOD - 0.1


def test_a_renewal_that_is_slow_but_in_time_keeps_the_lease(time, replicas, caplog):
    leader = replicas.serving()
    # The first is answered after more than half of the deadline, and none before it.
    leader.client.on("update", times=1, delay=DEADLINE * 0.6)
    hanging = leader.client.on("update", delay=NEVER)
    time.until(lambda: [one for one in leader.client.requests("update") if one.status == 200])
    hanging.end()
    time.advance(2 * DURATION)
    assert (leader.serving, leader.kills) == ({0}, [])
    assert "Cannot renew" not in caplog.text


def test_a_renewal_that_is_answered_after_a_freeze_past_the_deadline_saves_nothing(time, replicas):
    leader = replicas.serving()
    # The watchdog has struck by then, though this renewal alone would reach further.
    leader.client.on("update", times=1, before=lambda: time.freeze(DEADLINE - PERIOD / 2))
    time.advance(DEADLINE)
    assert len(leader.kills) == 1


def test_to_lose_one_shard_is_to_give_up_all(time, replicas, caplog):
    replica = replicas.serving(shards=3)
    replicas.put("test-shard-1", "other", shards=3, leaseDurationSeconds=600)
    time.until(lambda: replica.kills, within=PERIOD + 0.1)
    assert replica.serving == set()
    assert "Lease test-shard-1 is now held by other. The workers are killed" in caplog.text
    time.until(lambda: replica.serving == {0, 2}, within=2 * PERIOD)
    assert replicas.holder("test-shard-1") == "other"


def test_until_its_workers_are_dead_a_replica_stays_fenced_and_takes_nothing(time, replicas):
    leader = replicas.serving()
    leader.killing_takes = 60
    outage = leader.client.on("update", answer=answer(500))
    time.until(lambda: leader.kills)
    outage.end()
    sent = len(leader.client.requests())
    time.advance(59)
    assert leader.fenced_at < time.now() and len(leader.client.requests()) == sent
    time.until(lambda: leader.serving, within=2 * PERIOD)


def test_a_new_leader_renews_while_its_cache_catches_up_and_serves_only_then(time, replicas):
    leader = replicas.new()
    leader.catching_up_takes = 3 * DURATION
    leader.start()
    time.advance(3 * DURATION - 1)
    assert (replicas.holder(), leader.serving, leader.kills) == (leader.identity, set(), [])
    time.until(lambda: leader.serving, within=2)


def test_a_stopping_leader_renews_until_it_resigns_and_is_then_followed_at_once(time, replicas):
    leader, standby = replicas.serving(), replicas.standby()
    leader.begin_to_stop()
    time.advance(3 * DURATION)
    assert (replicas.holder(), leader.kills) == (leader.identity, [])
    leader.stop()
    assert leader.fenced_at == math.inf
    time.until(lambda: standby.serving, within=PERIOD + 0.1)


def test_a_lease_that_cannot_be_released_is_left_to_expire(time, replicas, caplog):
    leader, standby = replicas.serving(), replicas.standby()
    leader.client.on("update", answer=answer(500))
    leader.stop()
    assert "Cannot release Lease test, so it is left to expire" in caplog.text
    time.until(lambda: standby.serving, within=DURATION + 2 * PERIOD)


@pytest.mark.parametrize("seed", range(3))
def test_no_lease_is_lost_while_every_answer_takes_under_half_of_the_deadline(time, replicas, seed):
    replica, chance = replicas.serving(shards=3), random.Random(seed)
    send = replica.client.send

    async def send_slowly(request, retry=True):
        takes = chance.uniform(0, DEADLINE * 0.49)
        on_its_way = takes * chance.random()

        async def arrive():
            await asyncio.sleep(on_its_way)
            return await send(request, retry)

        # The server applies a request even if its sender has hung up.
        response = await asyncio.shield(arrive())
        await asyncio.sleep(takes - on_its_way)
        return response

    replica.client.send = send_slowly
    time.advance(100 * DEADLINE)
    assert (len(replica.serving), replica.kills) == (3, [])
