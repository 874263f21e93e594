"""`settle` returns once the operator has seen every change, and has nothing to do at once."""

import pytest
from support.objects import widget

CHAIN = """
    import time
    from reconciler import Requeue

    @app.reconcile("widgets", debounce=0.1, resync=60)
    def first(obj, ctx):
        if obj["spec"].get("gate"):
            gate(obj["spec"]["gate"])
        if ctx.attempt < 3:
            raise ValueError("Not yet.")
        data = {"size": str(obj["spec"]["size"])}
        metadata = {"name": "link", "labels": {"link": "yes"}}
        ctx.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        return Requeue(after=30)

    @app.reconcile("configmaps", labels="link")
    def second(link, ctx):
        time.sleep(0.05)
        record(size=int(link["data"]["size"]))

    @app.daemon("widgets")
    def lasting(obj, ctx):
        ctx.stopping.wait()
"""


@pytest.mark.parametrize("flags", [[], ["--leader-elect"]])
def test_it_waits_for_debounces_retries_and_what_one_run_sets_off(lab, kube, flags):
    lease = [f"--leader-elect-resource-namespace={kube.namespace}"]
    kube.create(widget("w", {"size": 0}))
    operator = lab.run(CHAIN, "--workers=2", *flags, *lease, wait=False)
    for size in range(5):
        operator.settle()
        assert lab.records()[-1]["size"] == size
        kube.patch("widgets", "w", {"spec": {"size": size + 1}})


def test_it_says_what_is_left(lab, kube):
    kube.create(widget("w", {"size": 0, "gate": "never"}))
    operator = lab.run(CHAIN)
    with pytest.raises(AssertionError, match=f"first {kube.namespace}/w is running"):
        operator.settle(timeout=1)
    operator.kill()
    with pytest.raises(AssertionError, match="exited with -9"):
        operator.settle()


def test_an_object_that_came_and_went_has_been_delivered(lab, kube):
    source = """
        @app.events("widgets")
        def each(event, ctx):
            record(type=event.type)
    """
    operator = lab.run(source)
    for number in range(1, 3):
        kube.create(widget("w", {}))
        kube.delete("widgets", "w")
        operator.settle()
        assert [one["type"] for one in lab.records()] == ["ADDED", "DELETED"] * number
