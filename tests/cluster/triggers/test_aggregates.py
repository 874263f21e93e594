"""`@app.aggregate`, divided into keys by a function."""

from support.objects import widget

from cluster.triggers.trigger_tools import ONE_SLOT, create_all

CLASSES = """
    from reconciler import Watch

    @app.aggregate(watches=[Watch("widgets", to=lambda obj, ctx: [obj["spec"]["class"]])])
    def classes(key, ctx):
        record(key=key, seen=len(ctx.list("widgets", where={"spec.class": key})))
"""


def test_a_function_divides_an_aggregate_into_keys_that_each_run_once(lab, kube):
    create_all(kube, [widget(f"w{n}", {"class": "ab"[n % 2]}) for n in range(40)])
    lab.run(CLASSES, *ONE_SLOT)
    lab.wait_for_records(2)
    kube.patch("widgets", "w0", {"spec": {"class": "b"}})
    kube.create(widget("sentinel", {"class": "sentinel"}))
    lab.wait_for_records(key="sentinel")
    assert [run["seen"] for run in lab.records(key="a")] == [20, 19]
    assert [run["seen"] for run in lab.records(key="b")] == [20, 21]


def test_a_key_gets_one_last_run_when_its_object_is_deleted_or_moves(lab, kube):
    create_all(kube, [widget(name, {"class": name}) for name in ("deleted", "moved")])
    lab.run(CLASSES, "--resync-period=0.3s")
    lab.wait_for_records(2)
    kube.delete("widgets", "deleted")
    kube.patch("widgets", "moved", {"spec": {"class": "clock"}})
    lab.wait_for_records(2, key="clock")
    last_runs = lab.records(seen=0)
    assert {run["key"] for run in last_runs} == {"deleted", "moved"}
    lab.wait_for_records(len(lab.records(key="clock")) + 3, key="clock")
    assert lab.records(seen=0) == last_runs
