"""Runs that take too long."""

from support.objects import widget
from support.processes import is_gone

from cluster.containment.containment_tools import OBEDIENT, converge, create, edit

ASYNC = """
    import asyncio, time

    @app.reconcile("widgets", timeout=1)
    async def widgets(obj, ctx):
        name = obj["metadata"]["name"]
        if ctx.attempt == 1 and name == "blocking":
            time.sleep(600)
        try:
            await asyncio.sleep(600 if ctx.attempt == 1 else 0)
        except asyncio.CancelledError:
            await asyncio.sleep(0.4)  # A clean-up, which no second cancellation may cut short.
            record(at="cancelled", name=name, stopping=ctx.stopping.is_set())
            raise
        record(at="end", name=name, attempt=ctx.attempt)
"""


def test_a_hang_is_asked_to_stop_then_located_killed_and_retried(lab, kube):
    operator = lab.run(OBEDIENT, "--timeout", 1)
    create(kube, "hung", "wait_for_ever(ctx)")
    first = lab.wait_for_records(at="stopping")[0]
    operator.wait_for_log(
        r"/hung attempt=1 worker=0\] The run timed out after 1 s. It did not stop.*\n"
        r" +It was at:\n(  .*\n)+.*in wait_for_ever\n +threading.Event\(\).wait\(\)"
    )
    assert is_gone(first["pid"])
    operator.wait_for_log("at the same place as before", timeout=60)
    edit(kube, ["hung"], do="")
    converge(lab, ["hung"])

    assert operator.log.count("in wait_for_ever") == 1
    assert lab.records(at="end")[0]["attempt"] > 2


def test_an_async_handler_is_cancelled_and_one_that_blocks_its_loop_is_killed(lab, kube):
    operator = lab.run(ASYNC)
    kube.create(widget("waiting"))
    end = lab.wait_for_records(at="end")[0]
    cancelled = lab.records(at="cancelled")[0]
    assert cancelled["stopping"]
    assert end["attempt"] > 1
    assert end["pid"] == cancelled["pid"]
    operator.wait_for_log(r"It stopped when asked.\n(  .*\n)+ +await asyncio.sleep\(600")

    kube.create(widget("blocking"))
    converge(lab, ["blocking"])
    assert is_gone(end["pid"])
    operator.wait_for_log(r'operator_under_test.py", line \d+ in widgets')
