"""`owns`, `watches` and `reads`: which keys a change of a related object wakes."""

import itertools

from support.objects import config_map, gadget, region, widget

from cluster.triggers.trigger_tools import ONE_SLOT, new_namespace, runs_by_name

WATCHER = """
    from reconciler import OWN_NAMESPACE, FromLabel, ReferencedBy, Watch

    def named_in_data(obj, ctx):
        if obj["data"].get("flaky") and not is_open("mended"):
            raise RuntimeError("The mapping is broken")
        return obj["data"]["for"].split()  # A name alone is in the object's namespace.

    @app.reconcile("widgets", OPTIONS)
    def widgets(obj, ctx):
        record(name=obj["metadata"]["name"])
"""


class Wakes:
    """Runs WATCHER over widgets a, b and c, and says which of them a change wakes."""

    def __init__(self, lab, kube, options, specs=(), **run_options):
        self._lab, self._count = lab, itertools.count()
        for name in ("a", "b", "c", "sentinel"):
            kube.create(widget(name, dict(specs).get(name)))
        source = WATCHER.replace("OPTIONS", options.replace("HERE", kube.namespace))
        self.operator = lab.run(source, *ONE_SLOT, **run_options)
        self._seen = len(lab.wait_for_records(4))

    def until(self, sentinel):
        """The runs since the last call. `sentinel(text)` must wake the widget of that name."""
        before = len(self._lab.records(name="sentinel"))
        sentinel(f"n{next(self._count)}")
        self._lab.wait_for_records(before + 1, name="sentinel")
        names = [run["name"] for run in self._lab.records()]
        new, self._seen = names[self._seen :], len(names)
        return sorted(name for name in new if name != "sentinel")


def test_labels_and_references_wake_the_keys_of_the_old_and_the_new_state(lab, kube):
    options = """on="generation", watches=[
        Watch("configmaps", to=FromLabel("for"), on=["data.counts"]),
        Watch("gadgets", to=ReferencedBy("spec.uses[].name"), on="generation"),
    ]"""
    uses = {"a": ["x"], "b": ["x", "y"], "sentinel": ["last"]}
    specs = {name: {"uses": [{"name": one} for one in used]} for name, used in uses.items()}
    wakes = Wakes(lab, kube, options, specs)

    def by_label(text):
        kube.create(config_map(text, labels={"for": "sentinel"}))

    def by_reference(text):
        kube.apply(gadget("last", {"text": text}))

    kube.create(config_map("m", labels={"for": "a"}))
    assert wakes.until(by_label) == ["a"]
    kube.patch("configmaps", "m", {"data": {"ignored": "1"}})
    assert wakes.until(by_label) == []
    kube.patch("configmaps", "m", {"data": {"counts": "1"}})
    assert wakes.until(by_label) == ["a"]
    kube.patch("configmaps", "m", {"metadata": {"labels": {"for": "b"}}})
    assert wakes.until(by_label) == ["a", "b"]
    kube.delete("configmaps", "m")
    assert wakes.until(by_label) == ["b"]

    kube.create(gadget("x"))
    assert wakes.until(by_reference) == ["a", "b"]
    kube.patch("gadgets", "x", {"metadata": {"labels": {"no": "generation"}}})
    assert wakes.until(by_reference) == []
    kube.patch_status("widgets", "a", {"no": "generation"})
    kube.patch("widgets", "b", {"spec": {"uses": []}})
    kube.patch("widgets", "c", {"spec": {"uses": [{"name": "x"}]}})
    edit = lambda text: kube.patch("widgets", "sentinel", {"spec": {"text": text}})  # noqa: E731
    assert wakes.until(edit) == ["b", "c"]
    kube.delete("gadgets", "x")
    assert wakes.until(by_reference) == ["a", "c"]


def test_watches_are_pinned_selected_and_cut_to_metadata_by_the_server(lab, kube, proxy):
    shared = new_namespace(kube, "shared")
    options = """watches=[
        Watch("configmaps", namespace="HERE-shared", fields="metadata.name=one", to="HERE/a"),
        Watch("gadgets", namespace=OWN_NAMESPACE, labels="for=HERE", to="HERE/b"),
        Watch("regions", labels="for=HERE", metadata_only=True, to="HERE/c"),
    ], reads=["secrets"]"""
    wakes = Wakes(lab, kube, options, kubeconfig=proxy.kubeconfig)
    ours = {"for": kube.namespace}

    shared.create(config_map("one"))
    lab.wait_for_records(2, name="a")
    kube.in_namespace("default").create(gadget(kube.namespace, labels=ours))
    lab.wait_for_records(2, name="b")
    kube.in_namespace("default").delete("gadgets", kube.namespace)
    lab.wait_for_records(3, name="b")
    kube.create(region(kube.namespace, labels=ours))
    lab.wait_for_records(2, name="c")
    kube.delete("regions", kube.namespace)
    lab.wait_for_records(3, name="c")
    assert wakes.operator.stop() == 0

    assert runs_by_name(lab) == {"a": 2, "b": 3, "c": 3, "sentinel": 1}
    lists = {seen.path.split("/v1/")[1]: seen for seen in proxy.requests("list")}
    pinned = lists[f"namespaces/{shared.namespace}/configmaps"]
    assert pinned.query["fieldSelector"] == "metadata.name=one"
    assert lists["namespaces/default/gadgets"].query["labelSelector"] == f"for={kube.namespace}"
    assert proxy.requests("watch", "configmaps", query={"fieldSelector": "metadata.name=one"})
    assert "PartialObjectMetadata" in lists["regions"].headers["accept"]
    assert f"namespaces/{kube.namespace}/secrets" in lists


def test_a_mapping_function_that_raises_loses_no_event(lab, kube):
    wakes = Wakes(lab, kube, 'watches=[Watch("configmaps", to=named_in_data)]')

    def sentinel(text):
        kube.create(config_map(text, {"for": "sentinel"}))

    kube.create(config_map("m", {"for": "a b"}))
    assert wakes.until(sentinel) == ["a", "b"]
    kube.patch("configmaps", "m", {"data": {"for": "c"}})
    assert wakes.until(sentinel) == ["a", "b", "c"]

    kube.create(config_map("flaky", {"for": "a", "flaky": "yes"}))
    wakes.operator.wait_for_log("The mapping is broken", count=2)
    assert wakes.until(sentinel) == []
    lab.gate("mended").open()
    lab.wait_for_records(4, name="a")


def test_a_cluster_scoped_owner_finds_its_children_in_a_pinned_namespace(lab, kube, namespace):
    source = """
        from reconciler import Requeue, Watch

        @app.reconcile("regions", labels="of=HOME", owns=[Watch("cm", namespace="HOME-pinned")])
        def regions(obj, ctx):
            children = ctx.children("configmaps")
            record(children=len(children))
            if not children:
                metadata = {"generateName": "child-", "namespace": "HOME-pinned"}
                ctx.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
                return Requeue()
    """
    new_namespace(kube, "pinned")
    kube.create(region(namespace, labels={"of": namespace}))
    lab.run(source.replace("HOME", namespace))
    assert [run["children"] for run in lab.wait_for_records(2)] == [0, 1]
    kube.delete("regions", namespace)
