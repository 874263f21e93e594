"""Changes that concern keys elsewhere: in the operator's own namespace, or of a new kind."""

from support.objects import config_map, crd, widget

from reconciler.testing import eventually

PINNED = """
    from reconciler import OWN_NAMESPACE, All, FromLabel, ReferencedBy, Watch

    SETTINGS = Watch("secrets", namespace=OWN_NAMESPACE, fields="metadata.name=settings", to=All())
    SHARED = [
        Watch("configmaps", namespace=OWN_NAMESPACE, to=ReferencedBy("spec.template")),
        Watch("configmaps", namespace=OWN_NAMESPACE, to=FromLabel("for")),
    ]

    @app.reconcile("widgets.example.com", watches=[SETTINGS, *SHARED])
    def widgets(obj, ctx):
        settings = ctx.get("secrets", "settings", OWN_NAMESPACE)
        shared = [one["metadata"]["name"] for one in ctx.list("configmaps", OWN_NAMESPACE)]
        record(has_settings=bool(settings), shared=shared)
"""


def test_a_pinned_watch_wakes_keys_in_other_namespaces_with_the_generated_rights(lab, kube):
    other = f"{kube.namespace}-shop"
    kube.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}})
    kube.create(widget("a", {"template": "page"}, namespace=other))
    operator = lab.run(PINNED, "-n", other, rbac=True)
    lab.wait_for_records(has_settings=False)
    kube.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "settings"}})
    lab.wait_for_records(has_settings=True)
    kube.create(config_map("page"))
    lab.wait_for_records(shared=["page"])
    kube.create(config_map("post", labels={"for": "a"}))
    lab.wait_for_records(shared=["page", "post"])
    assert "Forbidden" not in operator.log
    kube.delete("namespaces", other)


def test_the_absence_of_a_watched_name_is_cached(lab, kube, proxy):
    kube.create(widget("a", {"template": "page"}))
    lab.run(PINNED, kubeconfig=proxy.kubeconfig)
    lab.wait_for_records(has_settings=False)
    assert not proxy.requests("get", "secrets")


def test_keys_run_again_each_time_that_an_owned_kind_is_installed(lab, kube, control_plane):
    group = f"{kube.namespace}.example.com"
    source = f"""
        from reconciler import NotFound

        @app.reconcile("widgets", owns=["monitors.{group}"])
        def widgets(obj, ctx):
            monitor = {{"apiVersion": "{group}/v1", "kind": "Monitor"}}
            try:
                ctx.apply(monitor | {{"metadata": {{"name": "a"}}}})
            except NotFound:
                record(is_served=False)
    """
    kube.create(widget("a"))
    operator = lab.run(source)
    lab.wait_for_records(is_served=False)
    kube.create(crd("Monitor", group=group))
    eventually(lambda: kube.serves(f"monitors.{group}") and kube.list(f"monitors.{group}"))
    kube.delete("widgets", "a")
    kube.delete("customresourcedefinitions", f"monitors.{group}")
    operator.wait_for_log("does not serve this kind")
    runs = len(lab.records())
    kube.create(widget("b"))
    lab.wait_for_records(runs + 1)
    kube.create(crd("Monitor", group=group))
    eventually(lambda: kube.list(f"monitors.{group}"))
    kube.delete("customresourcedefinitions", f"monitors.{group}")
