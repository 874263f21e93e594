"""Waiting, `ensure`, `checksum`, pausing and the errors for wrong calls, with no cluster."""

import contextlib
import json

import pytest
from support.objects import config_map, crd, gadget, widget

from reconciler import Conflict, Operator, Permanent, Waiting, Watch, checksum, readiness
from reconciler.kube.http import Response
from reconciler.run.operations.recreating import could_help
from reconciler.testing import FakeContext
from reconciler.testing.fake.kinds import FakeKinds

PAUSED = {"shop/paused": "true"}


def built_in(kind, name="a", **fields):
    groups = {"Job": "batch/v1", "PodDisruptionBudget": "policy/v1"}
    version = groups.get(kind, "apps/v1" if kind.endswith(("Set", "Deployment")) else "v1")
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def run(ctx, handler, decorator="reconcile", **options):
    """Returns what the handler raised."""
    app = Operator("shop")
    getattr(app, decorator)("widgets", name="main", **options)(handler)
    try:
        return ctx.run(app, handler)
    except Exception as error:
        return error


def said(ctx):
    ready = ctx.conditions["Ready"]
    return ready["status"], ready["reason"], ready["message"]


def test_stages_come_up_in_turn_and_a_wait_prunes_no_later_one():
    def handler(obj, ctx):
        servers = ctx.apply(built_in("StatefulSet", spec={"replicas": obj["spec"]["n"]}))
        with contextlib.suppress(Waiting if obj["spec"].get("catches") else ()):
            ctx.wait_for(servers)
            ctx.wait_for(ctx.apply(built_in("Job", spec={})))
        ctx.prune()

    ctx, options = FakeContext(widget("a", {"n": 2})), {"owns": ["sts", "jobs"], "ready": "Ready"}
    assert isinstance(run(ctx, handler, **options), Waiting) and not ctx.children("jobs")
    assert said(ctx) == (
        "False",
        "Waiting",
        "StatefulSet a has not been seen by its controller yet.",
    )
    assert (ctx.attempt, ctx.events, ctx.tracked) == (1, [], [("StatefulSet", "default/a")])
    ctx.make_ready(built_in("StatefulSet"))
    assert str(run(ctx, handler, **options)) == "Job a is not complete."
    ctx.make_failed(built_in("Job"))
    assert isinstance(run(ctx, handler, **options), Permanent) and "Stalled" in ctx.conditions
    ctx.make_ready(built_in("Job"))
    assert run(ctx, handler, **options) is None and said(ctx)[0] == "True"
    for catches in (False, True):
        ctx.patch(ctx.object, {"spec": {"n": 3, "catches": catches}})
        run(ctx, handler, **options)
        assert ctx.children("jobs")


def test_a_wait_for_an_object_that_is_missing_is_woken_by_its_arrival():
    ctx = FakeContext(widget("a"))
    waited = run(ctx, lambda obj, ctx: ctx.wait_for(ctx.get("secrets", "key")))
    assert str(waited) == "Secret default/key does not exist."
    assert ctx.tracked == [("Secret", "default/key")]


@pytest.mark.parametrize("reason", ["Waiting", "NoDisk"])
def test_a_copy_of_the_waiting_condition_does_not_hold_back_a_success(reason):
    def waits(obj, ctx):
        raise Waiting("Soon.", reason=reason)

    ctx = FakeContext(widget("a"))
    run(ctx, waits, ready="Ready")
    assert said(ctx) == ("False", reason, "Soon.")
    run(ctx, lambda obj, ctx: ctx.set_status(obj["status"]), ready="Ready")
    assert said(ctx)[0] == "True"


def test_a_wait_in_finalize_keeps_the_finalizer():
    def waits(obj, ctx):
        raise Waiting("Not yet.")

    ctx = FakeContext(widget("a", finalizers=["shop/finalizer"]))
    ctx.delete(ctx.object)
    run(ctx, lambda obj, ctx: None, finalize=waits)
    assert ctx.get("widgets", "a")


def test_nothing_runs_while_paused_and_no_new_generation_is_observed():
    ctx, calls = FakeContext(widget("a")), []

    def handler(obj, ctx):
        calls.append(obj["metadata"]["generation"])

    options = {"ready": "Ready", "pausable": True, "finalize": handler}
    run(ctx, handler, **options)
    ctx.patch(ctx.object, {"metadata": {"annotations": PAUSED}, "spec": {"n": 1}})
    run(ctx, handler, **options)
    assert said(ctx)[:2] == ("Unknown", "Paused")
    assert ctx.status["observedGeneration"] == ctx.conditions["Ready"]["observedGeneration"] == 1
    ctx.delete(ctx.object)
    run(ctx, handler, **options)
    run(ctx, handler, "daemon", pausable=True)
    assert calls == [1]
    ctx.patch(ctx.object, {"metadata": {"annotations": None}})
    run(ctx, handler, **options)
    assert calls == [1, 3] and ctx.get("widgets", "a") is None


def test_ensure_makes_a_child_once_keeps_it_and_takes_nothing_over():
    ctx = FakeContext(widget("a"), objects=[config_map("theirs", {"a": "b"})])

    def handler(obj, ctx):
        ctx.ensure(config_map("m", {"v": str(len(ctx.writes) + 1)}))
        ctx.prune()

    for _ in range(2):
        run(ctx, handler, owns=["cm"])
    assert ctx.get("cm", "m")["data"] == {"v": "1"} and len(ctx.writes) == 1
    with pytest.raises(Conflict, match="does not belong"):
        ctx.ensure(config_map("theirs"))
    assert ctx.ensure(config_map("theirs"), owned=False)["data"] == {"a": "b"}


def test_a_checksum_is_pinned_follows_only_the_content_and_is_salted_for_a_secret():
    def secret(uid, **fields):
        return built_in("Secret", **fields) | {"metadata": {"name": "a", "uid": uid}}

    settings, password = config_map("a", {"b": "1", "a": "2"}), secret("u", data={"p": "eA=="})
    assert checksum(settings, password, None) == "c574ae20a38ddd16"
    assert checksum(settings) == checksum(config_map("b", {"a": "2", "b": "1"}, labels={"x": "y"}))
    assert checksum(settings) != checksum(config_map("a", {"a": "2"}))
    assert checksum(password) == checksum(secret("u", stringData={"p": "x"}))
    assert checksum(password) != checksum(secret("other", data={"p": "eA=="}))


def test_a_custom_resource_is_ready_only_by_a_current_status():
    def state(status):
        return readiness(widget("a", generation=2) | {"status": status}).state

    def having(type_, status, generation):
        return {"conditions": [{"type": type_, "status": status, "observedGeneration": generation}]}

    waiting = [
        {},
        {"observedGeneration": 1},
        having("Ready", "True", 1),
        having("Ready", "False", 2),
    ]
    assert {state(status) for status in waiting} == {"Progressing"}
    assert state(having("Stalled", "True", 2)) == "Failed"
    assert state(having("Ready", "True", 2)) == state({"phase": "Up"}) == "Ready"
    assert readiness(config_map("a")) and not readiness(None)


def test_a_fake_serves_the_built_in_kinds_and_those_that_it_holds():
    ctx = FakeContext(widget("a"), objects=[crd("Thing"), gadget("a")])
    kinds = ["jobs", "things.example.com", "gadgets.example.com", "absent.example.com"]
    assert [ctx.serves(kind) for kind in kinds] == [True, True, True, False]


def test_tasks_that_wait_make_the_run_wait_and_a_pause_ends_a_stall():
    ctx, waits = FakeContext(widget("a")), [Waiting("One."), ExceptionGroup("", [Waiting("Two.")])]
    options = {"ready": "Ready", "pausable": True}
    for more, reason in (
        ([], "Waiting"),
        ([KeyError()], "ReconcileFailed"),
        ([Permanent("No.")], "ReconcileFailed"),
    ):
        run(ctx, raising(ExceptionGroup("", waits + more)), **options)
        assert said(ctx)[1] == reason
    assert "Stalled" in ctx.conditions
    ctx.patch(ctx.object, {"metadata": {"annotations": PAUSED}})
    run(ctx, raising(KeyError()), **options)
    assert list(ctx.conditions) == ["Ready"]


def test_a_pod_without_a_node_is_looked_at_again_and_an_absent_optional_kind_is_empty():
    scheduled = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    pod = built_in("Pod", status={"conditions": [scheduled]})
    ctx, kind = FakeContext(widget("a"), objects=[pod]), "things"

    def handler(obj, ctx):
        assert (ctx.get(kind, "a"), ctx.list(kind), ctx.children(kind)) == (None, [], [])
        ctx.wait_for(ctx.get("pods", "a"))

    assert run(ctx, handler, owns=[Watch(kind, optional=True)]).after == 15


def test_ensure_waits_for_a_child_that_is_being_deleted():
    ctx = FakeContext(widget("a"))
    ctx.delete(ctx.ensure(config_map("m", finalizers=["example.com/held"])))
    with pytest.raises(Waiting, match="is being deleted"):
        ctx.ensure(config_map("m"))


@pytest.mark.parametrize(
    ("message", "helps"),
    [
        ('Invalid value: "a": field is immutable', True),
        ('Invalid value: "immutable-logs": can only grow', False),
    ],
)
def test_only_the_servers_own_words_make_a_field_immutable(message, helps):
    cause = {"reason": "FieldValueInvalid", "message": message}
    body = json.dumps({"message": "immutable-logs is invalid", "details": {"causes": [cause]}})
    assert could_help(FakeKinds().resolve("jobs"), Response(422, body.encode())) == helps


def raising(error):
    def handler(obj, ctx):
        raise error

    return handler


@pytest.mark.parametrize(
    ("decorator", "handler", "cause"),
    [
        ("events", lambda event, ctx: ctx.wait_for(event.object), "Use ctx.wait_for in @app.rec"),
        ("daemon", lambda obj, ctx: ctx.list("cm", track=True), "no next run to wake"),
        ("events", raising(Waiting("Soon.")), "Pass after="),
        ("reconcile", raising(Waiting("Soon.", reason="not one word")), "must be one word"),
        ("reconcile", lambda obj, ctx: ctx.wait_for(config_map("a")), "not from the cluster"),
        ("reconcile", lambda obj, ctx: ctx.wait_for([obj]), "each object by itself"),
        ("reconcile", lambda obj, ctx: checksum(built_in("Secret")), "as it is stored"),
        ("reconcile", lambda obj, ctx: ctx.apply(config_map("a"), recreate="orphan"), "'Orphan'"),
        (
            "reconcile",
            lambda obj, ctx: ctx.apply(config_map("a"), recreate=True, owned=False),
            "only a child",
        ),
        (
            "reconcile",
            lambda obj, ctx: ctx.apply(built_in("PersistentVolumeClaim"), recreate=True),
            "would be lost",
        ),
    ],
)
def test_a_wrong_call_names_its_cause_and_changes_nothing(decorator, handler, cause):
    ctx = FakeContext(widget("a"))
    error = run(ctx, handler, decorator)
    assert type(error) is ValueError and cause in str(error) and not ctx.writes
