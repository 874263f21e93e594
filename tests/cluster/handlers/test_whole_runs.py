"""What the runtime does around a handler: echoes, finalizers, the lifespan and event status."""

import pytest
from support.objects import widget

from reconciler.testing import eventually

ECHOES = """
    import time
    from probe import gate, record
    from reconciler import Operator

    app = Operator("test")

    @app.reconcile("widgets", owns=["configmaps"])
    def widgets(obj, ctx):
        name = obj["metadata"]["name"]
        record(name=name, spec=obj["spec"])
        if name == "racing":
            gate()
            ctx.patch(obj, {"spec": {}})
        elif name == "writing":
            now = str(time.time())
            child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
            for step in "ab":
                ctx.apply(child | {"data": {step: now}})
                ctx.patch(obj, {"spec": {step: now}})
            ctx.set_status({"at": now})
"""


def test_own_writes_do_not_wake_a_key_and_do_not_hide_the_edits_of_others(lab, kube):
    lab.run(ECHOES, "--threads", 1)
    kube.create(widget("writing"))
    eventually(lambda: kube.get("widgets", "writing")["status"])
    kube.create(widget("racing"))
    lab.gate().wait_for_arrivals()
    kube.patch("widgets", "racing", {"spec": {"theirs": 1}})
    lab.gate().open()
    lab.wait_for_records(name="racing", spec={"theirs": 1})
    assert len(lab.records(name="writing")) == 1


LIFE = """
    from probe import record
    from reconciler import Operator, Requeue

    app = Operator("test")

    @app.lifespan
    {define} life():
        yield "state"
        record(step="teardown")

    {define} clean_up(obj, ctx):
        record(step="finalize")
        return None if obj["spec"].get("release") else Requeue(after=1000)

    @app.reconcile("widgets", finalize=clean_up)
    {define} widgets(obj, ctx):
        record(step="run", state=ctx.state, finalizers=obj["metadata"]["finalizers"])

    @app.events("widgets")
    {define} events(event, ctx):
        ctx.set_status({{"seen": True}})
        record(step=event.type)
"""


@pytest.mark.parametrize("define", ["def", "async def"])
def test_an_object_is_held_until_finalized_within_the_lifespan(lab, kube, define):
    operator = lab.run(LIFE.format(define=define))
    kube.create(widget("a"))
    run = lab.wait_for_records(step="run")[0]
    assert (run["state"], run["finalizers"]) == ("state", ["test/finalizer"])
    assert eventually(lambda: kube.get("widgets", "a")["status"]) == {"seen": True}
    kube.delete("widgets", "a")
    lab.wait_for_records(step="finalize")
    kube.patch("widgets", "a", {"spec": {"release": True}})
    lab.wait_for_records(step="DELETED")
    assert operator.stop() == 0
    assert lab.records()[-1]["step"] == "teardown"
    assert "ERROR" not in operator.log
