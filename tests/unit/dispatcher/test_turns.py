"""All long work shares one budget for each turn of the loop."""

import asyncio
from collections import Counter

import pytest

from reconciler.dispatcher.turns import TURN_SECONDS, Turns

STEPS_IN_A_TURN = 10


class Work:
    """Its stopwatch moves only when a step is taken."""

    def __init__(self):
        self.taken = []
        self.turns = Turns(lambda: len(self.taken) * TURN_SECONDS / (STEPS_IN_A_TURN - 0.5))

    def job(self, name, steps):
        for _ in range(steps):
            self.taken.append(name)
            yield
        return name


def test_a_turn_is_no_longer_for_many_jobs_than_for_one_and_none_is_starved():
    async def main():
        work = Work()
        jobs = asyncio.gather(*(work.turns.finish(work.job(name, 20)) for name in range(400)))
        longest = 0
        while not jobs.done():
            before = len(work.taken)
            await asyncio.sleep(0)
            longest = max(longest, len(work.taken) - before)
        assert jobs.result() == list(range(400))
        assert longest == STEPS_IN_A_TURN
        assert len(Counter(work.taken[: 400 + STEPS_IN_A_TURN])) == 400

    asyncio.run(main())


def test_short_work_is_done_at_once_and_a_step_waits_only_once():
    async def main():
        work = Work()

        def step():
            work.taken.append("step")

        for _ in range(3 * STEPS_IN_A_TURN):
            work.turns.take(step)
        assert len(work.taken) == STEPS_IN_A_TURN
        for _ in range(3):
            await asyncio.sleep(0)
        assert len(work.taken) == STEPS_IN_A_TURN + 1

    asyncio.run(main())


def test_a_cancelled_job_stops_and_a_failure_reaches_only_its_owner():
    def failing():
        yield
        raise ValueError("its own")

    async def main():
        work, reported = Work(), []
        asyncio.get_running_loop().set_exception_handler(lambda _, about: reported.append(about))
        endless = asyncio.ensure_future(work.turns.finish(work.job("endless", 10**9)))
        await asyncio.sleep(0)
        with pytest.raises(ValueError, match="its own"):
            await work.turns.finish(failing())
        endless.cancel()
        taken = len(work.taken)
        work.turns.take(lambda: 1 / 0)
        assert await work.turns.finish(work.job("later", 50)) == "later"
        assert set(work.taken[taken:]) == {"later"}
        assert [type(about["exception"]) for about in reported] == [ZeroDivisionError]

    asyncio.run(main())
