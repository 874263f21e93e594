"""A daemon's writes arrive, share a few connections, and do not restart it."""

import psutil
import pytest
from support.objects import widget
from support.processes import worker_pids

from reconciler.testing import eventually

SOURCE = """
    import asyncio

    @app.daemon("widgets", labels="style=blocking", on="any")
    def blocking(obj, ctx):
        record(name=obj["metadata"]["name"])
        ctx.set_status({"isUp": True})
        ctx.stopping.wait()

    @app.daemon("widgets", labels="style=async", on="any")
    async def awaiting(obj, ctx):
        record(name=obj["metadata"]["name"])
        ctx.set_status({"isUp": True})
        await asyncio.Event().wait()
"""


@pytest.mark.parametrize("style", ["blocking", "async"])
def test_many_daemons_write_their_status_over_few_connections_without_a_flush(lab, kube, style):
    for number in range(150):
        kube.create(widget(f"w{number}", labels={"style": style}))
    operator = lab.run(SOURCE)
    eventually(lambda: all(one["status"]["isUp"] for one in kube.list("widgets")))
    [worker] = worker_pids(operator)
    assert len(psutil.Process(worker).net_connections("tcp")) <= 32
    assert len(lab.records()) == 150


def test_a_write_whose_answer_comes_long_after_its_echo_does_not_restart_it(lab, kube, proxy):
    late = proxy.on("patch", "widgets/a/status").hold_answer()
    lab.run(SOURCE, kubeconfig=proxy.kubeconfig)
    kube.create(widget("a", labels={"style": "async"}))
    eventually(lambda: kube.get("widgets", "a")["status"])
    for number in range(4):  # Each of these takes a quarter of a second.
        kube.create(widget(f"w{number}", labels={"style": "async"}))
        eventually(lambda number=number: kube.get("widgets", f"w{number}")["status"])
    late.release()
    eventually(lambda: proxy.requests("patch", "widgets/a/status")[0].status)
    assert len(lab.records(name="a")) == 1
    kube.patch("widgets", "a", {"spec": {"size": 2}})
    lab.wait_for_records(2, name="a")
