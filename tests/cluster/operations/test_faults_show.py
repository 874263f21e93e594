"""Each fault shows, under the name of whoever made it."""

import json

import pytest
from support.objects import config_map, widget
from support.operators import RECORDER

from reconciler.testing import eventually

TYPED = """
    from reconciler import Permanent, Resource, Struct, Watch, custom_resource

    class Spec(Struct):
        size: int = 0

    @custom_resource(group="example.com", version="v1", crd=False)
    class Widget(Resource):
        spec: Spec

    @custom_resource(group="", version="v1", crd=False)
    class ConfigMap(Resource):
        data: dict[str, int] = {}

    @app.reconcile(Widget, owns=[Watch(ConfigMap, labels="child")])
    def widgets(obj, ctx):
        if obj.spec.size < 0:
            raise Permanent("too small")
        try:
            record(children=[child.metadata.name for child in ctx.children(ConfigMap)])
        except ValueError as error:
            record(error=str(error))
"""


def test_keys_that_are_not_retried_count_as_failing_until_they_are_mended_or_gone(observe, kube):
    observed = observe(source=TYPED)

    def failing():
        [controller] = observed.status()["controllers"]
        assert observed.total("reconciler_failing_keys") == controller["failing"]
        return controller["failing"]

    kube.create(widget("small", {"size": -1}))
    kube.create(widget("unreadable", {"size": "big"}))
    eventually(lambda: failing() == 2)
    assert all(text in observed.output("top") for text in ("too small", "cannot be read"))
    kube.patch("widgets", "small", {"spec": {"size": 1}})
    kube.delete("widgets", "unreadable")
    eventually(lambda: failing() == 0)


def test_typed_children_come_from_the_cache_and_one_that_does_not_decode_is_named(lab, kube, proxy):
    operator = lab.run(TYPED, kubeconfig=proxy.kubeconfig)
    assert "owns configmaps with child." in operator.log
    owner = kube.create(widget("a"))["metadata"]
    reference = {"apiVersion": "example.com/v1", "kind": "Widget", "controller": True}
    marks = {
        "labels": {"child": ""},
        "ownerReferences": [reference | {"name": "a", "uid": owner["uid"]}],
    }
    kube.create(config_map("good", **marks))
    lab.wait_for_records(children=["good"])
    kube.create(config_map("bad", {"size": "big"}, **marks))
    [error] = eventually(lambda: [one["error"] for one in lab.records() if "error" in one])
    assert f"ConfigMap {kube.namespace}/bad cannot be read: data" in error
    assert len(proxy.requests("list", "configmaps")) == 1


@pytest.mark.parametrize("fault", ["1 / 0", "os._exit(1)"])
def test_a_failing_mapping_function_is_named_with_its_object(lab, kube, fault):
    source = f"""
        import os
        from reconciler import Watch

        def widgets_using(config, ctx):
            {fault}

        @app.reconcile("widgets", watches=[Watch("configmaps", labels="used", to=widgets_using)])
        def widgets(obj, ctx):
            pass
    """
    operator = lab.run(source, "--log-format=json")
    kube.create(config_map("settings", labels={"used": ""}))
    line = json.loads(operator.wait_for_log(r'^.*"level":"error".*"attempt":.*$')[0])
    assert "key" not in line
    assert (line["controller"], line["to"]) == ("widgets", "widgets_using")
    assert line["object"] == f"configmaps {kube.namespace}/settings"


@pytest.mark.parametrize(
    ("place", "error"),
    [
        ("store.Store.apply", "KeyError"),
        ("store.Store.replace", "ValueError"),
        ("reads.get", "ValueError"),
    ],
)
def test_a_bug_in_the_engine_ends_the_process_with_its_traceback(lab, kube, tmp_path, place, error):
    (tmp_path / "sitecustomize.py").write_text(
        "from reconciler.core.cache import reads, store\n"
        f"def slip(*arguments): raise {error}('planted')\n"
        f"{place} = slip\n"
    )
    source = RECORDER.replace("record(", "ctx.get('widgets', 'a'); record(", 1)
    operator = lab.run(source, env={"PYTHONPATH": str(tmp_path)}, wait=False)
    if "replace" not in place:
        operator.wait_for_log("Controller widgets started")
    kube.create(widget("a"))
    assert operator.wait(timeout=60) == 1
    assert "Traceback" in operator.log and "in slip" in operator.log
    assert "unreadable" not in operator.log


def test_a_bug_of_ours_in_a_worker_keeps_our_frames(lab, kube):
    source = """
        @app.reconcile("widgets")
        def widgets(obj, ctx):
            ctx._session.host.kinds = None
            ctx.get("widgets", "a")
    """
    operator = lab.run(source)
    kube.create(widget("a"))
    operator.wait_for_log(r'session\.py", line \d+, in resolve')
