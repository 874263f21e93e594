"""Writes have deadlines, wait when told to, and are repeated only where that is safe."""

from support.objects import config_map, widget

from reconciler.testing import eventually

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
        ("apply", "apply", "patch", "ok", 3),  # The second meets the version that the first made.
        ("merge", "merge", "patch", "ok", 2),
        ("delete", "delete", "delete", "ok", 2),
    ]:
        path = "configmaps" if write == "create" else f"configmaps/{name}"
        proxy.on(verb, path, times=1).drop_answer()
        assert outcome(lab, kube, name, write)["status"] == status, write
        assert len(proxy.requests(verb, path)) == attempts, write

    maps = {one["metadata"]["name"]: one for one in kube.list("configmaps")}
    (created,) = maps.keys() - {"apply", "merge", "append"}
    assert created in lab.records(name="create")[0]["sees"]
    assert maps["append"]["metadata"]["finalizers"] == ["example.com/a", "example.com/b"]
    assert maps["apply"]["data"] == maps["merge"]["data"] == {"a": "b"}
    kube.patch("configmaps", "append", {"metadata": {"finalizers": None}})


def test_a_write_waits_as_told_and_ends_at_its_deadline(lab, kube, proxy):
    lab.run(WRITER, "--threads", 2, kubeconfig=proxy.kubeconfig)
    hung = proxy.on("patch", "configmaps/hung").hold()
    kube.create(widget("hung", {"write": "merge"}))
    hung.wait_for_hits()

    # A 429 was not applied, so even a create is sent again. A 503 may have been.
    for text in (None, "Too many requests"):
        proxy.on("create", "configmaps", times=1).answer(429, retry_after=1, text=text)
    assert outcome(lab, kube, "throttled", "create")["status"] == "ok"
    first, second, third = (one.time for one in proxy.requests("create", "configmaps"))
    assert min(second - first, third - second) >= 1
    for code, retry_after in ((503, 1), (429, 3600)):
        proxy.on("create", "configmaps", times=1).answer(code, retry_after=retry_after)
        assert outcome(lab, kube, f"refused-{code}", "create")["status"] == code
    assert len(proxy.requests("create", "configmaps")) == 5
    assert len(kube.list("configmaps")) == 1

    (run,) = eventually(lambda: lab.records(name="hung"), timeout=60)
    assert run["status"] == 0 and run["took"] >= 30
    assert len(hung.hits) == 1


def test_a_kind_that_cannot_be_looked_up_is_not_reported_as_missing(lab, kube, proxy):
    source = """
        from probe import record
        from reconciler import ApiError, Operator

        app = Operator("test")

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
