"""The rules of a run, from its finalizer to its last status write, by `FakeContext.run`."""

import asyncio
import contextlib

import pytest
from support.objects import config_map, widget

from reconciler import ApiError, Operator, Permanent, Requeue, Temporary
from reconciler.testing import FakeAsyncContext, FakeContext

OURS, THEIRS = "shop/finalizer", "example.com/theirs"
REFUSED = ApiError(403, "Forbidden", "No")


def run(ctx, act, **options):
    """`act` is the handler. Failures are for the tests to read in the status."""
    app = Operator("shop")
    app.reconcile("widgets", name="main", **options)(act)
    with contextlib.suppress(Exception):
        return ctx.run(app, act)


def ending(end):
    def handler(obj, ctx):
        if isinstance(end, Exception):
            raise end
        return end

    return handler


def finalizers(ctx):
    found = ctx.get("widgets", "a")
    return found and found["metadata"].get("finalizers")


@pytest.mark.parametrize(
    ("end", "status", "reason", "message"),
    [
        (None, "True", "Reconciled", ""),
        (Requeue(after=5), "Unknown", "Requeued", "asked to run again"),
        (KeyError("password"), "False", "ReconcileFailed", "KeyError. The operator's log"),
        (Temporary("No disk."), "False", "ReconcileFailed", "No disk."),
        (Permanent("No use."), "False", "ReconcileFailed", "No use."),
        (False, "False", "ReconcileFailed", "ValueError"),
    ],
)
def test_ready_shows_each_ending_and_is_mended_by_a_success(end, status, reason, message):
    ctx = FakeContext(widget("a"))
    run(ctx, ending(end), ready="Ready")
    ready = ctx.conditions["Ready"]
    assert (ready["status"], ready["reason"]) == (status, reason) and message in ready["message"]
    assert ("Stalled" in ctx.conditions) == isinstance(end, Permanent)
    assert ctx.attempt == (2 if status == "False" and not isinstance(end, Permanent) else 1)
    run(ctx, ending(None), ready="Ready")
    assert [(it["type"], it["status"]) for it in ctx.conditions.values()] == [("Ready", "True")]
    assert ctx.status["observedGeneration"] == 1


def test_a_status_that_cannot_be_written_fails_the_run_and_shows_alone():
    ctx, app = FakeContext(widget("a")), Operator("shop")

    @app.reconcile("widgets", ready="Ready", finalize=ending(None))
    def handler(obj, ctx):
        ctx.set_status({"n": 1})
        return Requeue(after=3)

    ctx.fail("patch", "widgets", REFUSED, subresource="status")
    with pytest.raises(ApiError, match="No"):
        ctx.run(app, handler)
    assert "n" not in ctx.status and ctx.conditions["Ready"]["status"] == "False"
    assert ctx.run(app, handler) == Requeue(after=3) and ctx.status["n"] == 1
    writes = ctx.writes
    ctx.run(app, handler)
    assert ctx.writes == writes


def test_a_run_that_was_asked_to_stop_is_not_ready_and_releases_nothing():
    ctx = FakeContext(widget("a"))
    ctx.stopping.set()
    run(ctx, ending(None), ready="Ready", finalize=ending(None))
    assert not ctx.conditions
    ctx.delete(ctx.object)
    run(ctx, ending(None), finalize=ending(None))
    assert finalizers(ctx) == [OURS]


@pytest.mark.parametrize("end", [Requeue(after=1), RuntimeError(), Permanent("Never."), False])
@pytest.mark.parametrize("name", [OURS, "kopf.zalando.org/KopfFinalizerMarker"])
def test_only_a_cleanup_that_returns_none_removes_our_finalizer(end, name):
    ctx, seen = FakeContext(widget("a", finalizers=[THEIRS])), []

    def handler(obj, ctx):
        seen.append(obj["metadata"]["finalizers"])

    run(ctx, handler, finalize=ending(end), finalizer=name)
    ctx.delete(ctx.object)
    run(ctx, handler, finalize=ending(end), finalizer=name)
    assert seen == [finalizers(ctx)] == [[THEIRS, name]]
    run(ctx, handler, finalize=ending(None), finalizer=name)
    assert finalizers(ctx) == [THEIRS]


def test_an_async_handler_lives_a_whole_life():
    ctx, app, steps = FakeAsyncContext(widget("a", {"children": ["x", "y"]})), Operator("shop"), []

    async def clean_up(obj, ctx):
        steps.append("cleaned")

    @app.reconcile("widgets", owns=["configmaps"], finalize=clean_up)
    async def handler(obj, ctx):
        for name in obj["spec"]["children"]:
            await ctx.apply(config_map(name))
        steps.append([one["metadata"]["name"] for one in await ctx.prune()])

    async def life():
        await ctx.run(app, handler)
        await ctx.patch(ctx.object, {"spec": {"children": ["y"]}})
        await ctx.run(app, handler)
        await ctx.delete(ctx.object)
        for _ in range(2):
            await ctx.run(app, handler)
        return await ctx.get("widgets", "a")

    assert asyncio.run(life()) is None
    assert steps == [[], ["x"], "cleaned"]


def test_the_other_kinds_of_controller_get_their_work():
    app, seen = Operator("shop"), []

    @app.events("widgets")
    def changes(event, ctx):
        seen.append((event.type, event.old and event.old["spec"], event.object["spec"]))

    @app.daemon("widgets")
    def daemon(obj, ctx):
        ctx.set_status({"up": True})

    @app.aggregate(["widgets"])
    def total(key, ctx):
        seen.append(key)

    @app.task
    def task(ctx):
        seen.append("task")

    ctx = FakeContext(widget("a"))
    ctx.run(app, daemon)
    assert ctx.status == {"up": True}
    ctx.run(app, changes)
    ctx.patch(ctx.object, {"spec": {"n": 1}})
    ctx.run(app, changes)
    ctx.delete(ctx.object)
    for _ in range(2):
        ctx.run(app, changes)
    FakeContext().run(app, total)
    FakeContext().run(app, task)
    edited = {"n": 1}
    events = [("ADDED", None, {}), ("MODIFIED", {}, edited), ("DELETED", edited, edited)]
    assert seen == [*events, "all", "task"]


def test_a_run_that_no_worker_would_make_is_refused_with_the_cure():
    app = Operator("shop")
    handler = app.reconcile("widgets", name="main", labels="a=b")(ending(None))
    for ctx, function, cure in [
        (FakeContext(widget("a")), print, "Pass the function under the decorator"),
        (FakeContext(widget("a")), handler, "Make the object match"),
        (FakeContext(config_map("a"), objects=[widget("a")]), handler, "handles a Widget"),
    ]:
        with pytest.raises(ValueError, match=cure):
            ctx.run(app, function)
    with pytest.raises(ValueError, match="needs a FakeContext"):
        asyncio.run(FakeAsyncContext(widget("a")).run(app, handler))


def test_what_another_controller_wants_or_the_test_has_made_is_not_pruned():
    app, names = Operator("shop"), ["shared", "own"]

    @app.reconcile("widgets", owns=["configmaps"])
    def first(obj, ctx):
        for name in names:
            ctx.apply(config_map(name))
        ctx.prune()

    @app.reconcile("widgets", owns=["configmaps"])
    def second(obj, ctx):
        ctx.apply(config_map("shared"))

    ctx = FakeContext(widget("a"))
    ctx.create(config_map("before"))
    ctx.set_status({"set": "before"})
    ctx.run(app, first)
    ctx.run(app, second)
    ctx.create(config_map("between"))
    names.clear()
    ctx.run(app, first)
    assert [one["metadata"]["name"] for one in ctx.list("cm")] == ["before", "between", "shared"]
    assert ctx.status == {"set": "before"}


def test_events_follow_the_selectors_and_a_deletion_before_any_run_is_refused():
    app, seen = Operator("shop"), []

    @app.events("widgets", fields="spec.size!=2")
    def changes(event, ctx):
        seen.append((event.type, event.left_scope))

    ctx = FakeContext(widget("a"))
    for spec in ({}, {}, {"size": 2}):
        ctx.patch(ctx.object, {"spec": spec})
        ctx.run(app, changes)
    assert seen == [("ADDED", False), ("DELETED", True)]
    ctx = FakeContext(widget("a"))
    ctx.delete(ctx.object)
    with pytest.raises(ValueError, match="before its first run"):
        ctx.run(app, changes)
