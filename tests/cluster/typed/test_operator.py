"""Typed objects in a running operator, and under mypy."""

import subprocess
import sys

import yaml
from support.command import run_command
from support.objects import custom_object, widget
from support.paths import ROOT

from reconciler.testing import eventually

SOURCE = """
    from kubernetes.client import V1ConfigMap, V1ObjectMeta
    from msgspec.structs import replace
    from reconciler import Condition, Resource, Struct, custom_resource

    class Part(Struct):
        name: str
        size: int = 1

    class Spec(Struct):
        parts: list[Part]

    class Status(Struct):
        note: str | None = None
        main: Part | None = None
        parts: list[Part] = []
        conditions: list[Condition] = []

    @custom_resource(group="example.com", version="v1", crd=False)
    class Widget(Resource):
        spec: Spec
        status: Status | None = None

    @app.reconcile(Widget)
    def widgets(obj, ctx):
        name = obj.metadata.name
        obj.spec = replace(obj.spec, parts=[replace(part, size=2) for part in obj.spec.parts])
        written = ctx.apply(obj)
        made = ctx.apply(V1ConfigMap(metadata=V1ObjectMeta(name=name), data={"a": "b"}))
        ctx.track(V1ConfigMap.from_dict(made))
        ctx.set_status(Status(main=Part(name="m"), parts=written.spec.parts + [Part(name="s")]))
        ctx.flush_status()
        found = [written, ctx.get(Widget, name), *ctx.list(Widget), made]
        record(name=name, types=[type(one).__name__ for one in found])
"""

REPAIRING = """
    from reconciler import Resource, Struct, custom_resource

    class Spec(Struct):
        parts: list[str]

    def one_part_as_a_list(stored):
        return stored | {"spec": {"parts": [stored["spec"]["parts"]]}}

    @custom_resource(group="example.com", version="v1", crd=False, repair=one_part_as_a_list)
    class Widget(Resource):
        spec: Spec

    @app.reconcile(Widget)
    def widgets(obj, ctx):
        name = obj.metadata.name
        record(name=name, given=obj.spec.parts, live=ctx.get(Widget, name, live=True).spec.parts)
"""

CHECKED = """
from typing import Any, assert_type

from kubernetes.client import V1ConfigMap
from website import Website, WebsiteSpec, WebsiteStatus, app

from reconciler import AsyncContext, Context, Event, Struct


class Later(Struct):
    first: int = 0
    second: str


@app.events(Website)
def blocking(event: Event[Website], ctx: Context) -> None:
    assert_type(ctx.get(Website, "a"), Website | None)
    assert_type(ctx.get("pods", "a"), dict[str, Any] | None)
    assert_type(ctx.list(Website), list[Website])
    assert_type(ctx.children(Website), list[Website])
    assert_type(ctx.apply(event.object), Website)
    assert_type(ctx.patch(event.object, {}), Website)
    assert_type(ctx.create(V1ConfigMap()), dict[str, Any])
    ctx.track(event.object)
    ctx.delete(Website(spec=WebsiteSpec(host_name="a")))
    # Strict mode fails on an ignore that is not needed, so these must be errors.
    WebsiteSpec("a")  # type: ignore
    WebsiteSpec(host_name=1)  # type: ignore[arg-type]


@app.reconcile(Website)
async def awaiting(site: Website, ctx: AsyncContext) -> None:
    assert_type(await ctx.get(Website, "a"), Website | None)
    assert_type(await ctx.list(Website), list[Website])
    assert_type(await ctx.create(site), Website)
    ctx.set_status(WebsiteStatus())
"""


def test_typed_writes_keep_unknown_fields_and_a_bad_object_fails_alone(lab, kube):
    kube.create(widget("bad", {"parts": [{"name": "p", "size": "large"}]}))
    kube.create(widget("good", {"parts": [{"name": "p", "colour": "red"}], "extra": 1}))
    theirs = {"note": "kept", "other": 1, "conditions": [{"type": "Theirs", "status": "True"}]}
    old = {"main": {"name": "old", "x": 1}, "parts": [{"name": "s", "size": 5, "y": 2}]}
    kube.patch_status("widgets", "good", theirs | old)
    operator = lab.run(SOURCE)

    assert lab.wait_for_records(name="good")[0]["types"] == ["Widget"] * 3 + ["dict"]
    good, part = kube.get("widgets", "good"), {"name": "p", "size": 2, "colour": "red"}
    assert good["spec"] == {"parts": [part], "extra": 1}
    assert good["status"] == theirs | {
        "main": {"name": "m", "size": 1, "x": 1},
        "parts": [part, {"name": "s", "size": 1, "y": 2}],
    }
    assert kube.get("configmaps", "good")["data"] == {"a": "b"}

    operator.wait_for_log(r"waits for its next change.*spec\.parts\[0\]\.size: Expected `int`")
    assert not lab.records(name="bad")
    kube.patch("widgets", "bad", {"spec": {"parts": []}})
    eventually(lambda: lab.records(name="bad"))


def test_an_old_object_is_repaired_for_the_handler_and_stays_as_stored(lab, kube):
    stored = kube.create(widget("old", {"parts": "p"}))
    kube.create(widget("new", {"parts": ["p"]}))
    lab.run(REPAIRING)

    for name in ("old", "new"):
        run = lab.wait_for_records(name=name)[0]
        assert run["given"] == run["live"] == ["p"]
    assert kube.get("widgets", "old") == stored


def test_a_status_struct_does_not_undo_a_condition_that_was_set_meanwhile(lab, kube):
    kube.create(widget("a", {"parts": []}))
    kube.patch_status("widgets", "a", {"conditions": [{"type": "Theirs", "status": "False"}]})
    handler = """
    @app.reconcile(Widget, on="generation")
    def widgets(obj, ctx):
        gate()
        ctx.set_status(replace(obj.status, note="seen"))
    """
    lab.run(SOURCE.partition("    @app.")[0] + handler)
    lab.gate().wait_for_arrivals()
    newer = {"conditions": [{"type": "Theirs", "status": "True"}], "other": 1}
    kube.patch_status("widgets", "a", newer)
    lab.gate().open()
    eventually(lambda: kube.get("widgets", "a")["status"]["note"])
    assert kube.get("widgets", "a")["status"] == newer | {"note": "seen", "parts": []}


def test_a_copy_of_the_conditions_undoes_nothing_however_old_or_oddly_spelled(lab, kube):
    theirs = {"type": "Theirs", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00+00:00"}
    kube.create(widget("a", {"parts": []}))
    kube.patch_status("widgets", "a", {"conditions": [theirs]})
    handler = """
    @app.reconcile(Widget)
    def widgets(obj, ctx):
        ctx.set_condition("Started", True, "Started")
        ctx.flush_status()
        ctx.set_status(replace(obj.status, note="seen"))
    """
    lab.run(SOURCE.partition("    @app.")[0] + handler)
    eventually(lambda: kube.get("widgets", "a")["status"]["note"])
    first, second = kube.get("widgets", "a")["status"]["conditions"]
    assert first == theirs and second["type"] == "Started"


def test_an_object_that_never_decoded_gets_no_finalizer_to_stick(lab, kube):
    kube.create(widget("bad", {"parts": "none"}))
    handler = """
    @app.reconcile(Widget, finalize=lambda obj, ctx: None)
    def widgets(obj, ctx):
        record(finalizers=obj.metadata.finalizers)
    """
    lab.run(SOURCE.partition("    @app.")[0] + handler).wait_for_log("waits for its next change")
    assert "finalizers" not in kube.get("widgets", "bad")["metadata"]
    kube.patch("widgets", "bad", {"spec": {"parts": []}})
    assert lab.wait_for_records()[0]["finalizers"] == ["test/finalizer"]


def test_conditions_that_the_schema_lacks_fail_the_run_and_the_rest_is_stored(
    lab, kube, control_plane
):
    source = """
    from reconciler import Resource, Struct, custom_resource

    class Status(Struct):
        ready_count: int | None = None

    @custom_resource(group="pruned.example.com", version="v1")
    class Sieve(Resource):
        status: Status | None = None

    @app.reconcile(Sieve)
    def sieves(obj, ctx):
        ctx.set_status({"readyCount": 1})
        ctx.set_condition("Ready", True, "Done")
    """
    path = lab.write(source)
    printed = run_command("manifests", path.name, "--crds", cwd=path.parent).stdout
    control_plane.apply_objects(list(yaml.safe_load_all(printed)))
    kube.create(custom_object("Sieve", "a", group="pruned.example.com"))
    lab.run(source).wait_for_log("Failed: The server knows no field status.conditions")
    assert kube.get("sieves", "a")["status"] == {"readyCount": 1}


def test_a_warning_is_logged_once_however_many_workers_import_it(lab, kube):
    kube.create(widget("a", {"parts": []}))
    handler = """
    @custom_resource(group="warned.example.com", version="v1")
    class Gauge(Resource):
        size: int | None = 3

    app.permit(Gauge, ["get"])

    @app.reconcile(Widget)
    def widgets(obj, ctx):
        record()
    """
    operator = lab.run(SOURCE.partition("    @app.")[0] + handler, "--workers", 2)
    lab.wait_for_records()
    assert operator.stop() == 0
    assert operator.log.count("Gauge.size and its CRD disagree") == 1


def test_a_typed_operator_passes_strict_mypy(tmp_path):
    (tmp_path / "checked.py").write_text(CHECKED)
    # Checking all of the kubernetes package is slow, so one model stands in for it.
    (tmp_path / "kubernetes").mkdir()
    (tmp_path / "kubernetes/__init__.pyi").touch()
    (tmp_path / "kubernetes/client.pyi").write_text(
        "class ApiClient: ...\nclass V1ConfigMap:\n    def to_dict(self) -> dict[str, object]: ..."
    )
    files = [tmp_path / "checked.py", tmp_path / "kubernetes", ROOT / "examples/typed/website.py"]
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}/cache"]
    command = [sys.executable, "-m", "mypy", *options, *files]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
