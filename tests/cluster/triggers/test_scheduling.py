"""Which key runs when: concurrency, the request budget and time."""

import json
import time
from collections import Counter
from itertools import count, pairwise

import pytest
from support.objects import gadget, widget
from support.operators import RECORDER

from cluster.triggers.trigger_tools import create_all
from reconciler.core.scheduling.placement import worker_of

TWO_KINDS = """
    import time

    @app.reconcile("widgets", concurrency=5)
    def widgets(obj, ctx):
        began = time.monotonic()
        gate()
        time.sleep(0.01)
        record(kind="widget", name=obj["metadata"]["name"], began=began)

    @app.reconcile("gadgets")
    def gadgets(obj, ctx):
        record(kind="gadget", name=obj["metadata"]["name"])

    @app.reconcile("secrets")
    def unwanted(obj, ctx):
        pass
"""


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["--concurrency", "Widget.example.com=3", "--controllers", "*,-unwanted"], 3),
        (["--controllers", "widgets,gadgets"], 5),
    ],
)
def test_concurrency_holds_across_workers_for_the_chosen_controllers(
    lab, kube, proxy, flags, limit
):
    create_all(kube, [widget(f"w{n}") for n in range(40)])
    lab.run(TWO_KINDS, "--workers", 2, *flags, kubeconfig=proxy.kubeconfig)
    lab.gate().wait_for_arrivals(limit)
    kube.create(gadget("unlimited"))
    lab.wait_for_records(kind="gadget")
    lab.gate().open()
    runs = lab.wait_for_records(40, kind="widget")
    at_once = [sum(one["began"] <= run["began"] < one["time"] for one in runs) for run in runs]
    assert max(at_once) == limit
    assert len({run["pid"] for run in runs}) == 2
    assert not proxy.requests(path="secrets")


def test_all_workers_and_both_kinds_of_handler_share_one_request_budget(lab, kube, proxy):
    source = """
        @app.reconcile("widgets")
        def plain(obj, ctx):
            record(found=ctx.get("secrets", "none"))

        @app.reconcile("widgets")
        async def awaiting(obj, ctx):
            record(found=await ctx.get("secrets", "none"))
    """
    names = [f"w{n}" for n in range(100)]
    for worker in (0, 1):
        ours = [name for name in names if worker_of(f"{kube.namespace}/{name}", 2) == worker]
        create_all(kube, map(widget, ours[:8]))
    flags = ("--workers", 2, "--kube-api-qps", 10, "--kube-api-burst", 2)
    hold = proxy.on("list", "widgets").hold()
    lab.run(source, *flags, kubeconfig=proxy.kubeconfig, wait=False)
    hold.wait_for_hits(timeout=60)
    opened = time.monotonic()
    hold.release()
    lab.wait_for_records(32)
    times = sorted(seen.time - opened for seen in proxy.requests("get", "secrets"))
    assert len(times) == 32
    assert all(at >= (number - 2) / 10 for number, at in enumerate(times, 1))


def test_resync_runs_from_the_cache_and_the_code_overrides_the_flag(lab, kube, proxy):
    source = """
        @app.reconcile("widgets", resync=0.3)
        def often(obj, ctx):
            record(name="often")

        @app.reconcile("widgets", resync=0)
        def never(obj, ctx):
            record(name="never")

        @app.aggregate(watches=["widgets"])
        def by_the_flag(key, ctx):
            record(name=key)
    """
    kube.create(widget("a"))
    lab.run(source, "--resync-period", "10ms", kubeconfig=proxy.kubeconfig)
    runs = lab.wait_for_records(4, name="often")
    assert all(later["time"] - earlier["time"] >= 0.3 for earlier, later in pairwise(runs))
    lab.wait_for_records(4, name="all")
    assert len(lab.records(name="never")) == 1
    assert len(proxy.requests("list", "widgets") + proxy.requests("get", "widgets")) == 1


def made_up(namespace, name, version, **spec):
    """The API server would take a minute to store these, so the proxy serves them."""
    return widget(name, spec, namespace=namespace, uid=name, resourceVersion=str(version))


def serve_5000(proxy, kube, **spec):
    """Returns the list's version. The watch is the server's own, so real objects arrive too."""
    path = f"/apis/example.com/v1/namespaces/{kube.namespace}/widgets"
    listing = json.loads(kube.request("GET", path))
    listing["items"] = [made_up(kube.namespace, f"w{n}", 1, **spec) for n in range(5000)]
    proxy.on("list", "widgets").answer(200, text=json.dumps(listing))
    return int(listing["metadata"]["resourceVersion"])


def edit(watch, namespace, names, versions, **spec):
    events = (
        {"type": "MODIFIED", "object": made_up(namespace, name, next(versions), **spec)}
        for name in names
    )
    watch.inject("\n".join(map(json.dumps, events)))


# It shares the watch with RECORDER, so its record shows how far the dispatcher has read.
WITNESS = """
    @app.aggregate(watches=[Watch("widgets", to=FromLabel("witness"))])
    def witness(key, ctx):
        record(name="witness")
"""
WITNESSED = (
    RECORDER.replace("import Operator", "import FromLabel, Operator, Watch") + WITNESS
).replace('("widgets")', '("widgets", concurrency=7)')


def test_edits_of_5000_objects_pile_up_as_one_run_each_and_all_converge(lab, kube, proxy):
    versions = count(serve_5000(proxy, kube, gate="gate", size=0) + 10**6)
    lab.run(WITNESSED, kubeconfig=proxy.kubeconfig)
    lab.gate().wait_for_arrivals(7)
    watch = proxy.watch("widgets")
    for size in range(1, 6):
        edit(watch, kube.namespace, (f"w{n}" for n in range(5000)), versions, size=size)
    kube.create(widget("last", labels={"witness": "a"}))
    lab.wait_for_records(name="witness", timeout=60)
    lab.gate().open()
    assert len({run["name"] for run in lab.wait_for_records(5000, size=5, timeout=120)}) == 5000
    sizes = Counter(run["size"] for run in lab.records() if run["name"] not in ("witness", "last"))
    assert sizes == {0: 7, 5: 5000}


@pytest.mark.parametrize(
    ("options", "flags", "says"),
    [
        ('watches=["pods"]', [], "Controller widgets: The watch of 'pods' does not say"),
        ("", ["--concurrency", "widgets=0"], "1 or more"),
        ('owns=["regions"]', [], "regions.example.com are cluster-scoped"),
    ],
)
def test_a_trigger_that_cannot_work_is_refused_at_the_start(lab, options, flags, says):
    operator = lab.run(RECORDER.replace('"widgets")', f'"widgets", {options})'), *flags, wait=False)
    assert operator.wait(timeout=60) in (1, 2)
    assert says in operator.log
