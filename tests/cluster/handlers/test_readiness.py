"""`ready=` says how each run ended, also when the handler cannot."""

import pytest
from support.objects import gadget, widget

from reconciler.testing import eventually

READY = """
    import os, time
    from reconciler import Conflict, Resource, Struct, custom_resource

    class Spec(Struct):
        do: str

    @custom_resource(group="example.com", version="v1", crd=False)
    class Widget(Resource):
        spec: Spec

    @custom_resource(group="example.com", version="v1", crd=False)
    class Gadget(Resource):
        spec: Spec

    def handler(obj, ctx):
        record(name=obj.metadata.name, do=obj.spec.do)
        if ctx.attempt > 1 and obj.spec.do == "lose a field":
            ctx.stopping.wait()  # The test looks at what the first run left.
        match obj.spec.do:
            case "raise":
                raise KeyError(time.time())
            case "race":
                raise Conflict(409, "Conflict", "Lost")
            case "own word":
                ctx.set_condition("Ready", False, "Waiting")
                ctx.flush_status()
            case "lose a field":
                ctx.set_status({"n": 1})
                record(waits=True)
                while "n" not in (ctx.list("widgets")[0].get("status") or {}):
                    time.sleep(0.01)
            case "huge status":
                ctx.set_status({"text": "x" * 4_000_000})
            case "stop late":
                ctx.stopping.wait()
            case "hang":
                time.sleep(1000)
            case "crash":
                os._exit(3)

    for kind in (Widget, Gadget):
        app.reconcile(kind, name=kind.kind, ready="Ready", backoff=(1000, 1000), timeout=2)(handler)
"""


def ready_of(kube, name, kind="widgets"):
    obj = kube.get(kind, name)
    ready = {one["type"]: one for one in obj["status"]["conditions"]}["Ready"]
    assert ready["observedGeneration"] == obj["metadata"]["generation"]
    return ready


def wait_for(kube, name, status, reason, kind="widgets"):
    wanted = {"status": status, "reason": reason}
    eventually(lambda: wanted.items() <= ready_of(kube, name, kind).items())
    return ready_of(kube, name, kind)["message"]


def test_each_ending_shows_and_its_write_neither_wakes_the_key_nor_shortens_the_backoff(lab, kube):
    endings = {
        "raise": ("False", "ReconcileFailed", "KeyError. "),
        "huge status": ("False", "ReconcileFailed", "too large"),
        "stop late": ("False", "ReconcileTimedOut", "timed out after 2 s"),
        "hang": ("False", "ReconcileTimedOut", "timed out after 2 s"),
        "own word": ("False", "Waiting", ""),
        "return": ("True", "Reconciled", ""),
        7: ("False", "Unreadable", "spec.do"),
    }
    lab.run(READY)
    for number, do in enumerate(endings):
        kube.create(widget(f"w{number}", {"do": do}))
    for number, (status, reason, text) in enumerate(endings.values()):
        assert text in wait_for(kube, f"w{number}", status, reason)
    kube.create(widget("last", {"do": "return"}))
    wait_for(kube, "last", "True", "Reconciled")
    assert [len(lab.records(do=do)) for do in endings] == [1] * 5 + [2, 0]


@pytest.mark.parametrize("make", [widget, gadget], ids=["with a subresource", "without"])
def test_a_crash_shows_on_the_blamed_key_alone_until_it_is_mended(lab, kube, make):
    kind = f"{make.__name__}s"

    def do(what):
        kube.patch(kind, "a", {"spec": {"do": what}})

    kube.create(make("a", {"do": "return"}))
    kube.patch_status(kind, "a", {"conditions": [{"type": "Theirs", "status": "True"}]})
    lab.run(READY, "--timeout=0")
    wait_for(kube, "a", "True", "Reconciled", kind)
    do("crash")
    assert "exited with status 3" in wait_for(kube, "a", "False", "Crashed", kind)
    kube.create(make("b", {"do": "return"}))
    wait_for(kube, "b", "True", "Reconciled", kind)
    assert len(lab.records(do="crash")) == 1

    do("race")  # Behind so long a backoff, a conflict is not kept quiet.
    assert "Lost" in wait_for(kube, "a", "False", "ReconcileFailed", kind)
    do("return")
    wait_for(kube, "a", "True", "Reconciled", kind)
    assert kube.get(kind, "a")["status"]["conditions"][0] == {"type": "Theirs", "status": "True"}


def test_a_run_whose_status_meets_a_conflict_does_not_show_as_ready(lab, kube):
    lab.run(READY)
    kube.create(widget("a", {"do": "lose a field"}))
    lab.wait_for_records(waits=True)
    kube.patch_status("widgets", "a", {"n": 2})
    eventually(lambda: len(lab.records(do="lose a field")) == 2)
    assert kube.get("widgets", "a")["status"] == {"n": 2}
