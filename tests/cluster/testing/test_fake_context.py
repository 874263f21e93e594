"""The fake contexts, held against a real operator on the real API server."""

import runpy

from support.objects import SHARED_CRDS, config_map, widget

from reconciler.testing import FakeContext, eventually

TOUR = """
    import json
    from reconciler import ApiError

    def manifest(name, kind="ConfigMap", **fields):
        version = "v1" if kind == "ConfigMap" else "example.com/v1"
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}

    @app.reconcile("widgets", fields="metadata.name=own", on=["spec"])
    def tour(obj, ctx):
        seen = []

        def note(call, *arguments, **options):
            try:
                result = call(*arguments, **options)
            except ApiError as error:
                return seen.append(f"{type(error).__name__} {error.status} {error.reason}")
            for one in result if isinstance(result, list) else [result or {}]:
                meta = one.get("metadata", {})
                fields = [one.get(name) for name in ("kind", "data", "spec", "status")]
                fields += [meta.get("name"), meta.get("finalizers"), "deletionTimestamp" in meta]
                fields += [len(meta.get("ownerReferences", ()))]
                fields += ["spec" in one and meta["generation"]]
                seen.append(fields)
            return result

        first = note(ctx.apply, manifest("a", data={"x": "1", "y": "1"}))
        note(ctx.patch, first, {"data": {"z": "1"}})
        note(ctx.apply, manifest("a", data={"x": "2"}))
        note(ctx.patch, first, {"data": {"x": None}}, if_unchanged=True)
        note(ctx.create, manifest("a"))
        note(ctx.apply, manifest("theirs", data={"x": "1"}))
        note(ctx.list, "cm", labels="tier=web")
        note(ctx.apply, manifest("theirs", data={"x": "1"}), adopt=True)
        note(ctx.children, "configmaps")
        note(ctx.list, "configmaps", where={"data.x": "2"})
        note(ctx.delete, first)
        note(ctx.get, "ConfigMap", "a")
        note(ctx.patch, first, {"data": {"x": "3"}})
        note(ctx.create, manifest("a"))
        note(ctx.patch, first, {"data": {"x": "3"}})
        note(ctx.delete, first)
        note(ctx.get, "ConfigMap", "a")
        note(ctx.get, "widgetz", "a")
        for kind in ("Widget", "Gadget"):
            child = note(ctx.create, manifest("c", kind, spec={"n": [1, 2]}, status={"a": 1}))
            note(ctx.patch, child, {"spec": {"b": 1}})
            note(ctx.patch, child, [
                {"op": "add", "path": "/spec/n/-", "value": 3},
                {"op": "replace", "path": "/spec/n/0", "value": 0},
                {"op": "copy", "from": "/spec/n", "path": "/spec/a~1b"},
                {"op": "move", "from": "/spec/b", "path": "/spec/n/1"},
                {"op": "remove", "path": "/spec/n/2"},
            ])
            note(ctx.patch, child, [{"op": "test", "path": "/spec/n", "value": 0}])
            note(ctx.patch, child, {"metadata": {"finalizers": ["example.com/held"]}})
            note(ctx.delete, child)
            note(ctx.get, kind, "c")
            ctx.patch(child, {"metadata": {"finalizers": None}})
            note(ctx.get, kind, "c")
        note(ctx.patch, obj, {"status": {"yes": 1}}, subresource="status")
        ctx.set_status({"seen": [json.dumps(one, sort_keys=True) for one in seen]})
"""


def test_one_handler_sees_the_same_in_the_fake_and_on_the_real_server(lab, kube, monkeypatch):
    monkeypatch.syspath_prepend(lab.directory)
    theirs = config_map("theirs", {"t": "1"}, labels={"tier": "web"})
    ctx = FakeContext(widget("own"), objects=[theirs, *SHARED_CRDS])
    runpy.run_path(lab.write(TOUR))["tour"](ctx.object, ctx)

    kube.create(theirs)
    kube.create(widget("own"))
    lab.run(TOUR)
    eventually(lambda: kube.get("widgets", "own")["status"]["seen"])
    assert ctx.status["seen"] == kube.get("widgets", "own")["status"]["seen"]
    assert ctx.status["yes"] == 1
