"""`get`, `list` and `children`, and what every request has in common."""

import psutil
import pytest
from support.objects import config_map, core_object, names, region

from cluster.triggers.trigger_tools import deployment
from reconciler import NotFound
from reconciler.testing import eventually


def test_a_cached_kind_is_read_without_a_request(stage, ctx):
    created = stage.kube.create(config_map(ctx.name, {"a": "1"}, labels={"of": ctx.name}))
    del created["metadata"]["managedFields"]
    before = len(stage.proxy.requests(None, "configmaps"))
    assert eventually(lambda: ctx.get("configmaps", ctx.name)) == created
    assert ctx.list("configmaps", labels=f"of={ctx.name}") == [created]
    assert ctx.get("configmaps", "missing") is None
    assert len(stage.proxy.requests(None, "configmaps")) == before


def test_live_reads_and_own_writes_are_ahead_of_a_stalled_watch(stage, ctx):
    watch = stage.proxy.watch("configmaps")
    watch.stall()
    try:
        mine = ctx.create(config_map(f"{ctx.name}-mine", labels={"of": ctx.name}))
        stage.kube.create(config_map(ctx.name, labels={"of": ctx.name}))
        assert ctx.list("cm", labels=f"of={ctx.name}") == [mine]
        ctx.delete(mine)
        assert ctx.get("cm", f"{ctx.name}-mine") is None
        assert ctx.get("cm", ctx.name) is None
        assert names(ctx.list("cm", labels=f"of={ctx.name}", live=True)) == [ctx.name]
        assert ctx.get("cm", ctx.name, live=True)["kind"] == "ConfigMap"
        assert ctx.get("cm", ctx.name), "A later read must not go back in time."
    finally:
        watch.resume()


def test_what_is_not_cached_is_read_from_the_server(stage, ctx, kube):
    stage.kube.create(core_object("Secret", ctx.name, type="example.com/odd"))
    kube.create(config_map("elsewhere"))
    assert ctx.get("secrets", ctx.name)["type"] == "example.com/odd"
    assert ctx.get("secrets", "missing") is None
    [listed] = ctx.list("secrets", where={"type": "example.com/odd"})
    assert (listed["apiVersion"], listed["kind"]) == ("v1", "Secret")
    assert ctx.get("configmaps", "elsewhere", kube.namespace)
    assert "elsewhere" in names(ctx.list("configmaps", kube.namespace))
    assert "elsewhere" not in names(ctx.list("configmaps"))


def test_every_spelling_of_a_kind_finds_the_object(ctx):
    created = ctx.create(deployment(ctx.name))
    for kind in ("deployments", "deployment", "Deployment", "deploy", "deployments.v1.apps"):
        assert ctx.get(kind, ctx.name) == created
    for kind in ("widgets", "Widget.example.com", "widgets.example.com", "widgets.v1.example.com"):
        assert ctx.get(kind, ctx.name) == ctx.own
    with pytest.raises(NotFound, match=r"deploymnets.*deployments"):
        ctx.get("deploymnets", ctx.name)


def test_cluster_scoped_objects_need_no_namespace_and_lend_none(stage, begin_run):
    namespaced, clustered = begin_run(), begin_run(region)
    assert namespaced.get("regions", clustered.name) == clustered.own
    assert clustered.name in names(namespaced.list("regions"))
    assert stage.namespace in names(namespaced.list("namespaces", stage.namespace))
    assert clustered.get("widgets", namespaced.name, stage.namespace) == namespaced.own
    with pytest.raises(ValueError, match="needs a namespace"):
        clustered.get("widgets", namespaced.name)


def test_lists_are_filtered_and_ordered_alike_cached_and_live(ctx):
    for suffix, colour in (("c", "red"), ("a", "red"), ("b", "blue")):
        child = config_map(f"{ctx.name}-{suffix}", {"colour": colour}, labels={"of": ctx.name})
        ctx.create(child, owned=suffix != "c")
    for live in (False, True):
        red = ctx.list("cm", labels=f"of={ctx.name}", where={"data.colour": "red"}, live=live)
        assert names(red) == [f"{ctx.name}-a", f"{ctx.name}-c"]
    assert names(ctx.children("cm")) == [f"{ctx.name}-a", f"{ctx.name}-b"]


@pytest.mark.parametrize("name", ["a b?c=d#e", "system:x&y+z", "naïve ☃", "a,b=c\\d", "...", 'q"'])
def test_odd_names_reach_their_own_object(stage, ctx, name):
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role"}
    applied = ctx.apply(role | {"metadata": {"name": name}})
    ctx.patch(applied, {"metadata": {"labels": {"a": "b"}}})
    assert stage.kube.get("roles", name)["metadata"]["labels"] == {"a": "b"}
    assert ctx.get("roles", name) == ctx.get("roles", name, live=True) is not None
    ctx.delete(applied)
    assert name not in names(stage.kube.list("roles"))


def test_bad_arguments_fail_their_own_call_and_nothing_else(ctx):
    for call, message in [
        (lambda: ctx.get("cm", "../secrets/a"), "cannot be a Kubernetes name"),
        (lambda: ctx.get("cm", ".."), "cannot be a Kubernetes name"),
        (lambda: ctx.get("cm", ""), "has no name"),
        (lambda: ctx.get("cm", 5), "must be a string"),
        (lambda: ctx.get("cm", "a", 5), "namespace must be a string"),
        (lambda: ctx.get("\ud800", "a"), "surrogate"),
        (lambda: ctx.list("cm", 5), "namespace's name"),
        (lambda: ctx.list("cm", labels=["a"]), "selector string"),
        (lambda: ctx.list("cm", where=["a"]), "where= takes a dict"),
        (lambda: ctx.list("cm", where={"data.a": None}), "missing data.a"),
        (lambda: ctx.enqueue("widgets", "\ud800"), "surrogate"),
        (lambda: ctx.enqueue("nobody", "a/b"), "nobody"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert ctx.name in names(ctx.list("widgets", live=None))


def test_requests_share_a_kept_alive_connection(stage, ctx):
    def connections():
        return {one.laddr for one in psutil.Process(ctx.pid).net_connections("tcp")}

    made = ctx.create(config_map(ctx.name))
    first = connections()
    for number in range(10):
        ctx.patch(made, {"data": {"n": str(number)}})
        assert ctx.get("secrets", "missing") is None
    assert set() < connections() <= first
