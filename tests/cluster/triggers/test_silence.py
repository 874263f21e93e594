"""A settled operator sends no request, however often it resyncs."""

from support.objects import config_map, widget

SOURCE = """
    def manifest(kind, name, **fields):
        return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}

    @app.reconcile("widgets", owns=["configmaps"], resync=0.2)
    def widgets(obj, ctx):
        name = obj["metadata"]["name"]
        ctx.apply(manifest("ConfigMap", name, data={"a": "1"}))
        ctx.track(ctx.apply(manifest("Secret", name, data={"a": "MQ=="})))
        for manager in ("one", "other"):
            part = manifest("ConfigMap", "shared", data={manager: "1"})
            ctx.apply(part, owned=False, field_manager=manager)
        ctx.set_status({"size": 1})
        ctx.set_condition("Ready", True, "Applied")
        record()
"""


def test_resyncs_of_watched_and_tracked_objects_send_nothing_until_one_changes(lab, kube, proxy):
    def writes(kind):
        return len(proxy.requests("patch", kind))

    def requests_in_five_more_runs():
        before = len(proxy.requests(None, "/namespaces/")) - len(proxy.requests("watch", ""))
        lab.wait_for_records(len(lab.records()) + 5)
        return len(proxy.requests(None, "/namespaces/")) - len(proxy.requests("watch", "")) - before

    kube.create(config_map("shared", {"one": "1", "other": "1"}))
    kube.create(widget("a", {}))
    lab.run(SOURCE, kubeconfig=proxy.kubeconfig)
    proxy.watch("secrets")
    lab.wait_for_records(len(lab.records()) + 3)
    assert requests_in_five_more_runs() == 0
    assert writes("configmaps/a") == writes("widgets") == 1

    kube.patch("configmaps", "a", {"data": {"a": "drifted"}})
    lab.wait_for_records(len(lab.records()) + 3)
    assert kube.get("configmaps", "a")["data"] == {"a": "1"}
    assert requests_in_five_more_runs() == 0


def test_an_apply_is_not_repeated_for_an_object_whose_watch_began_after_it(lab, kube, proxy):
    source = SOURCE.replace(", resync=0.2", "")
    kube.create(widget("a", {}))
    lab.run(source, kubeconfig=proxy.kubeconfig)
    proxy.watch("secrets")
    kube.patch("widgets", "a", {"metadata": {"labels": {"run": "again"}}})
    lab.wait_for_records(2)
    assert len(proxy.requests("patch", "secrets")) == 1


def test_a_repeated_apply_that_names_an_outdated_version_is_refused(lab, kube):
    source = """
        from reconciler import Conflict

        @app.reconcile("widgets", reads=["configmaps"])
        def widgets(obj, ctx):
            claim = ctx.get("configmaps", "lock") | {"data": {"held": "yes"}}
            ctx.apply(claim, owned=False)
            try:
                ctx.apply(claim, owned=False)
            except Conflict:
                record(refused=True)
            else:
                record(refused=False)
    """
    kube.create(config_map("lock", {"held": "no"}))
    kube.create(widget("a", {}))
    lab.run(source)
    assert lab.wait_for_records(1)[0]["refused"]
