"""An operator that makes the write that each widget names, and records how it ended."""

from support.objects import widget

# Each widget makes the one write that its spec names, on the ConfigMap of its own name.
WRITER = """
    import time
    from probe import record
    from reconciler import ApiError, Operator

    app = Operator("test")

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        name, write = obj["metadata"]["name"], obj["spec"]["write"]
        bare = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        append = [{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/b"}]
        began, status = time.monotonic(), "ok"
        try:
            if write == "create":
                ctx.create(bare | {"metadata": {"generateName": name + "-"}})
            elif write == "apply":
                ctx.apply(bare | {"data": {"a": "b"}}, owned=False)
            elif write == "merge":
                ctx.patch(bare, {"data": {"a": "b"}})
            elif write == "append":
                ctx.patch(bare, append)
            elif write == "delete":
                ctx.delete(ctx.get("configmaps", name))
            elif write == "delete by name":
                ctx.delete(bare)
        except ApiError as error:
            status = error.status
        took = time.monotonic() - began
        names = [one["metadata"]["name"] for one in ctx.list("configmaps")]
        record(name=name, status=status, took=took, sees=names)

    app.reconcile("configmaps", name="cached")(lambda obj, ctx: None)
"""


def outcome(lab, kube, name, write):
    kube.create(widget(name, {"write": write}))
    return lab.wait_for_records(name=name)[0]
