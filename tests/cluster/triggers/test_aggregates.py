"""`@app.aggregate`: one run for everything."""

from support.objects import widget

from cluster.triggers.trigger_tools import ONE_SLOT, create_all

AGGREGATE = """
    from reconciler import Watch

    @app.aggregate(watches=["widgets", "gadgets", Watch("configmaps", labels="counted")])
    def everything(key, ctx):
        seen = len(ctx.list("widgets") + ctx.list("gadgets"))
        seen += len(ctx.list("configmaps", labels="counted"))
        gate()
        record(name="everything", key=key, seen=seen)

    @app.reconcile("widgets", labels="sentinel")
    def sentinel(obj, ctx):
        record(name="sentinel")
"""


def test_it_runs_with_no_objects_and_changes_during_a_run_make_one_more(lab, kube):
    operator = lab.run(AGGREGATE)
    lab.gate().wait_for_arrivals()
    create_all(kube, [widget(f"w{n}") for n in range(20)])
    kube.create(widget("last", labels={"sentinel": "yes"}))
    lab.wait_for_records(name="sentinel")
    lab.gate().open()
    lab.wait_for_records(seen=21)
    assert operator.stop() == 0
    assert [run["seen"] for run in lab.records(name="everything")] == [0, 21]


def test_a_function_divides_an_aggregate_into_keys_that_each_run_once(lab, kube):
    source = """
        from reconciler import Watch

        @app.aggregate(watches=[Watch("widgets", to=lambda obj, ctx: [obj["spec"]["class"]])])
        def classes(key, ctx):
            record(key=key, seen=len(ctx.list("widgets", where={"spec.class": key})))
    """
    create_all(kube, [widget(f"w{n}", {"class": "ab"[n % 2]}) for n in range(40)])
    lab.run(source, *ONE_SLOT)
    lab.wait_for_records(2)
    kube.patch("widgets", "w0", {"spec": {"class": "b"}})
    kube.create(widget("sentinel", {"class": "sentinel"}))
    lab.wait_for_records(key="sentinel")
    assert [run["seen"] for run in lab.records(key="a")] == [20, 19]
    assert [run["seen"] for run in lab.records(key="b")] == [20, 21]
