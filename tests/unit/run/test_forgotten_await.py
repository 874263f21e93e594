import asyncio
import gc
import inspect
import warnings

import pytest

from reconciler import AsyncContext, Operator, Permanent
from reconciler.testing import FakeAsyncContext, FakeContext

OWNER = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}}
CHILD = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "child"}}


@pytest.fixture(autouse=True)
def without_pythons_own_warning():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coroutine .* was never")
        yield
        gc.collect()


def second_run(body):
    """The first run makes the child. Returns the second run's error, and the children left."""
    app, bodies = Operator("test"), [lambda ctx: ctx.apply(CHILD), body]

    @app.reconcile("secrets", owns=["configmaps"])
    async def handle(obj, ctx):
        await bodies.pop(0)(ctx)

    async def story():
        ctx, failure = FakeAsyncContext(OWNER), ""
        await ctx.run(app, handle)
        try:
            await ctx.run(app, handle)
        except ValueError as error:
            failure = str(error)
        return failure, len(await ctx.list("configmaps"))

    return asyncio.run(story())


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("apply", lambda ctx: ctx.apply(CHILD)),
        ("ensure", lambda ctx: ctx.home.ensure(CHILD)),
        ("get", lambda ctx: ctx.get("configmaps", "child")),
    ],
)
def test_a_call_that_is_not_awaited_fails_the_run_and_saves_the_child(name, call):
    async def body(ctx):
        call(ctx)
        await ctx.prune()

    failure, children = second_run(body)
    assert f"Write `await ctx.{name}(...)`" in failure
    assert children == 1


def test_a_task_that_the_handler_does_not_wait_for_fails_the_run():
    async def body(ctx):
        ctx.task = asyncio.create_task(ctx.apply(CHILD))

    assert "did not await" in second_run(body)[0]


def test_calls_may_be_gathered_or_cancelled():
    async def body(ctx):
        asyncio.create_task(ctx.list("secrets")).cancel()
        await asyncio.sleep(0)
        await asyncio.gather(ctx.list("secrets"), ctx.prune())

    assert second_run(body) == ("", 0)


def test_libraries_still_see_coroutine_functions():
    for holder in (AsyncContext, FakeAsyncContext(OWNER)):
        assert inspect.iscoroutinefunction(holder.apply)
        assert "recreate" in inspect.signature(holder.apply).parameters


async def make(ctx):
    await ctx.apply(CHILD)


async def forgets_a_helper(ctx):
    make(ctx)
    await ctx.prune()


async def forgets_many(ctx):
    [make(ctx) for _ in "ab"]
    await ctx.prune()


async def keeps_the_call(ctx):
    kept = ctx.apply(CHILD)
    await ctx.prune()
    assert kept


async def takes_it_for_the_result(ctx):
    if ctx.get("configmaps", "other"):
        raise Permanent("The name is taken.")


@pytest.mark.parametrize(
    "body", [forgets_a_helper, forgets_many, keeps_the_call, takes_it_for_the_result]
)
def test_it_is_noticed_in_any_form(body):
    failure, children = second_run(body)
    assert ("did not await" in failure, children) == (True, 1)


def test_a_failure_that_strands_a_call_is_told_as_it_is():
    async def body(ctx):
        await asyncio.gather(ctx.apply(CHILD), ctx.apply(int("nothing")))

    assert "invalid literal" in second_run(body)[0]


def test_a_blocking_cleanup_that_calls_an_async_one_keeps_the_finalizer():
    def tidy(obj, ctx):
        make(ctx)

    app, ctx = Operator("test"), FakeContext(OWNER)
    handle = app.reconcile("secrets", name="a", finalize=tidy)(lambda obj, ctx: None)
    ctx.run(app, handle)
    ctx.delete(ctx.object)
    with pytest.raises(ValueError, match="called make and did not await"):
        ctx.run(app, handle)
    assert ctx.get("secrets", "a")["metadata"]["finalizers"]
