"""Writes are repeated only where that is safe, and a failed look-up is called that."""

from support.objects import config_map, widget

# Each widget makes the one write that its spec names, on the ConfigMap of its own name.
WRITER = """
    from reconciler import ApiError

    @app.reconcile("widgets")
    def widgets(obj, ctx):
        name, write = obj["metadata"]["name"], obj["spec"]["write"]
        bare = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        append = [{"op": "add", "path": "/metadata/finalizers/-", "value": "example.com/b"}]
        status = "ok"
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
        names = [one["metadata"]["name"] for one in ctx.list("configmaps")]
        record(name=name, status=status, sees=names)

    app.reconcile("configmaps", name="cached")(lambda obj, ctx: None)
"""


def test_a_write_whose_answer_is_lost_is_repeated_only_where_that_is_safe(lab, kube, proxy):
    for name in ("apply", "merge", "delete", "by-name"):
        kube.create(config_map(name))
    kube.create(config_map("append", finalizers=["example.com/a"]))
    lab.run(WRITER, kubeconfig=proxy.kubeconfig)
    proxy.watch("configmaps").stall()  # The cache cannot tell the handler what happened.

    for name, write, verb, status, attempts in [
        ("create", "create", "create", 0, 1),
        ("append", "append", "patch", 0, 1),
        ("by-name", "delete by name", "delete", 0, 1),
        ("apply", "apply", "patch", "ok", 2),  # The second meets what the first made.
        ("merge", "merge", "patch", "ok", 2),
        ("delete", "delete", "delete", "ok", 2),
    ]:
        path = "configmaps" if write == "create" else f"configmaps/{name}"
        proxy.on(verb, path, times=1).drop_answer()
        kube.create(widget(name, {"write": write}))
        assert lab.wait_for_records(name=name)[0]["status"] == status, write
        assert len(proxy.requests(verb, path)) == attempts, write

    maps = {one["metadata"]["name"]: one for one in kube.list("configmaps")}
    (created,) = maps.keys() - {"apply", "merge", "append"}
    assert created in lab.records(name="create")[0]["sees"]
    assert maps["append"]["metadata"]["finalizers"] == ["example.com/a", "example.com/b"]
    assert maps["apply"]["data"] == maps["merge"]["data"] == {"a": "b"}
    kube.patch("configmaps", "append", {"metadata": {"finalizers": None}})


def test_a_kind_that_cannot_be_looked_up_is_not_reported_as_missing(lab, kube, proxy):
    source = """
        from reconciler import ApiError

        @app.reconcile("widgets")
        def widgets(obj, ctx):
            try:
                ctx.get("latecomers.example.com", "a")
            except ApiError as error:
                record(type=type(error).__name__, status=error.status, message=error.message)
    """
    lab.run(source, kubeconfig=proxy.kubeconfig)
    outage = proxy.on(None, "^/apis?$").answer(403)
    kube.create(widget("a", {}))
    [failure] = lab.wait_for_records()
    assert failure["status"] == 0
    assert "cannot be looked up" in failure["message"]
    outage.release()
    kube.create(widget("b", {}))
    assert lab.wait_for_records(2)[1]["type"] == "NotFound"
