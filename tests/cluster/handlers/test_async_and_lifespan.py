"""`async def` handlers at scale, and `@app.lifespan` from set-up to teardown."""

import psutil
import pytest
from support.objects import widget
from support.processes import worker_pids

from reconciler.testing import eventually

MANY = """
    import asyncio

    @app.lifespan
    async def life():
        yield asyncio.Barrier(500)

    @app.aggregate(reads=["namespaces"])
    async def many(key, ctx):
        if key == "all":
            for number in range(520):
                await ctx.enqueue("many", str(number))
            return
        record(step="began", key=key)
        await ctx.state.wait()
        assert await ctx.get("namespaces", "default", live=key.endswith("00"))
        record(step="read")
        await ctx.stopping.wait()
        record(step="stopped")
"""


def test_500_async_runs_wait_at_once_on_a_few_threads(lab):
    operator = lab.run(MANY, "--threads", 500)
    lab.wait_for_records(500, step="read", timeout=90)
    (worker,) = worker_pids(operator)
    assert psutil.Process(worker).num_threads() < 20
    assert operator.stop() == 0
    assert len(lab.records(step="began")) == len(lab.records(step="stopped")) == 500
    assert "ERROR" not in operator.log


LIFE = """
    import os

    @app.lifespan
    {define} life():
        {before}
        yield os.getpid()
        record(step="teardown")
        raise RuntimeError("cannot hang up")

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        record(step="run", state=ctx.state)
        ctx.stopping.wait()
        record(step="ended")
"""
sync_and_async = pytest.mark.parametrize("define", ["def", "async def"])


@sync_and_async
def test_each_worker_tears_down_after_its_last_run_and_a_failure_shows(lab, kube, define):
    operator = lab.run(LIFE.format(define=define, before="record(step='setup')"), "--workers", 2)
    kube.create(widget("a"))
    (run,) = lab.wait_for_records(step="run")
    lab.wait_for_records(2, step="setup")
    assert operator.stop() == 0
    steps = [record["step"] for record in lab.records(pid=run["state"])]
    assert steps == ["setup", "run", "ended", "teardown"]
    assert len(lab.records(step="teardown")) == 2
    assert operator.log.count("RuntimeError: cannot hang up") == 2


@sync_and_async
def test_a_lifespan_that_cannot_start_stops_the_operator_before_any_run(lab, kube, define):
    kube.create(widget("a"))
    operator = lab.run(
        LIFE.format(define=define, before="raise OSError('no database')"), wait=False
    )
    assert operator.wait(timeout=60) == 1
    assert "The lifespan failed" in operator.log
    assert "OSError: no database" in operator.log
    assert not lab.records()


BACKGROUND = """
    import asyncio, os

    async def poll():
        while not is_open(str(os.getpid())):
            await asyncio.sleep(0.01)
        raise OSError("lost the database")

    @app.lifespan
    async def life():
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(poll())
            record(step="setup")
            yield task
            task.cancel()

    @app.reconcile("widgets")
    async def widgets(obj, ctx):
        record(step="run", polling=not ctx.state.done())
"""


def test_a_lifespan_that_falls_with_its_task_is_reported_and_set_up_anew(lab, kube):
    operator = lab.run(BACKGROUND)
    lab.gate(str(lab.wait_for_records(step="setup")[0]["pid"])).open()
    operator.wait_for_log("lost the database")
    kube.create(widget("a"))
    assert eventually(lambda: lab.records(step="run"))[0]["polling"]
    assert operator.stop() == 0
