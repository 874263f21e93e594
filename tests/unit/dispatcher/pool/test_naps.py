"""What a suspected daemon tells of its naps, as the dispatcher hears it."""

import asyncio
import threading
import traceback
from collections import deque

import pytest

from reconciler import wire
from reconciler.dispatcher.pool.last_words import LastWords, runs_in
from reconciler.workers import naps

DUMP = b'  File "a.py", line 8 in run-7\n  File "threading.py", line 982 in run\n'


@pytest.fixture
def told(monkeypatch):
    states = []
    monkeypatch.setattr(naps, "tell", lambda state, run: states.append(state))
    return states


def test_a_nap_anywhere_in_a_dump_leaves_the_dump_as_it_was():
    for at in range(len(DUMP)):
        words, said = LastWords(), b"%b3\n%b12\n%b3\n" % (wire.ASLEEP, wire.ASLEEP, wire.AWAKE)
        for line in (DUMP[:at] + said + DUMP[at:]).splitlines():
            words.add(deque([line]))
        stack = words.take()
        assert (stack, runs_in(stack), words.asleep) == (DUMP.decode().rstrip(), {7}, {12})


def test_a_restless_daemon_ends_up_awake_and_silent(told):
    async def restless():
        for _ in range(2 * naps.MOST_NAPS):
            await asyncio.sleep(0)
        return "done"

    async def main():
        return await naps.Naps(1).follow(restless())

    assert asyncio.run(main()) == "done"
    assert told == [wire.ASLEEP, wire.AWAKE] * naps.MOST_NAPS


def test_an_error_from_a_future_still_begins_in_the_daemon(told):
    async def daemon():
        future = asyncio.get_running_loop().create_future()
        future.get_loop().call_soon(future.set_exception, KeyError())
        await future

    async def main():
        await naps.Naps(1).follow(daemon())

    with pytest.raises(KeyError) as caught:
        asyncio.run(main())
    assert traceback.extract_tb(caught.tb)[-1].name == "daemon"


def test_only_the_daemons_own_thread_speaks_for_it(told):
    stopping = threading.Event()
    naps.Naps(1).follow_waits_on(stopping)
    helper = threading.Thread(target=stopping.wait, args=[0])
    helper.start()
    helper.join()
    assert not stopping.wait(0)
    assert told == [wire.ASLEEP, wire.AWAKE]
