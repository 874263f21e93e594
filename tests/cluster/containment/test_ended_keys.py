"""What belonged to deleted objects comes to an end."""

from support.objects import widget

from cluster.triggers.trigger_tools import create_all, runs_by_name
from reconciler.testing import eventually


def test_deleted_secrets_on_which_a_function_fails_are_dropped_with_a_warning(
    lab, kube, start, command
):
    source = """
        from probe import record
        from reconciler import Operator, Watch

        app = Operator("test")

        def owner(secret, ctx):
            return secret["metadata"]["annotations"]["owner"]

        @app.reconcile("widgets", watches=[Watch("secrets", to=owner)])
        def widgets(obj, ctx):
            record(key=ctx.key)
    """
    operator = start(source)
    names = [f"s{n}" for n in range(300)]
    create_all(
        kube, [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": n}} for n in names]
    )
    kube.create(widget("a"))
    lab.wait_for_records()

    def explanation():
        return command("explain", "widgets", f"{kube.namespace}/a").stdout

    eventually(lambda: "The to= function fails on" in explanation())
    for name in names:
        kube.delete("secrets", name)
    eventually(lambda: operator.log.count("Controller widgets gave up on") == 300, timeout=60)
    eventually(lambda: "to= function" not in explanation())


def test_an_aggregates_keys_get_one_last_run_when_their_objects_are_deleted_or_move(lab, kube):
    source = """
        from probe import record
        from reconciler import Operator, Watch

        app = Operator("test")

        @app.aggregate([Watch("widgets", to=lambda obj, ctx: obj["spec"]["part"])], resync=0.5)
        def parts(key, ctx):
            record(name=key, members=len(ctx.list("widgets", where={"spec.part": key})))
    """
    names = [f"p{n}" for n in range(200)]
    create_all(kube, [widget(name, {"part": name}) for name in names])
    lab.run(source)
    eventually(lambda: sum(runs > 1 for runs in runs_by_name(lab).values()) == 200)
    for name in names[1:]:
        kube.delete("widgets", name)
    kube.patch("widgets", "p0", {"spec": {"part": "clock"}})
    lab.wait_for_records(2, name="clock")
    last_runs = runs_by_name(lab, members=0)
    # A resync that falls between a deletion and its mapping also finds no members.
    assert last_runs.keys() == set(names) and max(last_runs.values()) <= 2
    lab.wait_for_records(len(lab.records(name="clock")) + 4, name="clock")
    assert runs_by_name(lab, members=0) == last_runs
