"""What `ctx.prune` deletes, and all that it leaves."""

import asyncio
import contextlib

import pytest
from kubernetes.client import V1ConfigMap, V1ObjectMeta
from support.objects import config_map, widget

from reconciler import ApiError, Operator, Watch
from reconciler.testing import FakeAsyncContext, FakeContext

REFUSED = ApiError(403, "Forbidden", "No")


def child(name, owner="uid", **metadata):
    reference = {"apiVersion": "example.com/v1", "kind": "Widget", "name": "w", "uid": owner}
    return config_map(name, ownerReferences=[reference | {"controller": True}], **metadata)


def context(*objects, fake=FakeContext, **metadata):
    return fake(widget("w", uid="uid", **metadata), objects=objects or [child("a"), child("b")])


def pruned(ctx, *kinds, **options):
    return [obj["metadata"]["name"] for obj in ctx.prune(*kinds, **options)]


@pytest.mark.parametrize(
    "want",
    [
        lambda ctx: ctx.apply(config_map("a")),
        lambda ctx: ctx.create(config_map("a")),
        lambda ctx: ctx.patch(config_map("a"), {"data": {"a": "b"}}),
        lambda ctx: ctx.get("configmaps", "a"),
        lambda ctx: (ctx.get("configmaps", "a"), ctx.get("absent", "a")),
        lambda ctx: ctx._session.note_url("PUT", "/api/v1/namespaces/default/configmaps/a"),
    ],
)
def test_what_the_run_wrote_or_fetched_stays(want):
    ctx = context()
    with contextlib.suppress(ApiError, ValueError):
        want(ctx)
    assert pruned(ctx) == ["b"]
    assert pruned(ctx) == []


def test_listing_is_not_wanting_and_keep_takes_what_a_read_gives():
    ctx = context(child("a"), child("b"), child("c"))
    assert ctx.list("configmaps") == ctx.children("configmaps")
    keep = [ctx.get("configmaps", "absent"), ctx.get(V1ConfigMap, "a"), config_map("b")]
    assert ctx.prune(V1ConfigMap, keep=iter(keep))[0].metadata.name == "c"
    assert [write.key for write in ctx.writes] == ["default/c"]


def test_only_its_own_living_children_with_the_labels_go():
    ours = {"labels": {"part": "ours"}}
    ending = {"finalizers": ["a/b"], "deletionTimestamp": "2020-01-01T00:00:00Z"}
    others = child("theirs", "other", **ours), config_map("free", **ours), child("unlabelled")
    ctx = context(child("a", **ours), child("ending", **ours, **ending), *others)
    assert pruned(ctx, "configmaps", labels="part=ours") == ["a"]


def test_a_child_with_a_generated_name_stays():
    ctx = context()
    ctx.create(V1ConfigMap(metadata=V1ObjectMeta(generate_name="new-")))
    assert pruned(ctx) == ["a", "b"] and len(ctx.children("configmaps")) == 1


@pytest.mark.parametrize(
    "spoil",
    [
        lambda ctx: ctx.apply(config_map("a", {"key": {"a set"}})),
        lambda ctx: (ctx.fail("apply", "configmaps", REFUSED), ctx.apply(config_map("a"))),
        lambda ctx: (ctx.fail("get", "secrets", REFUSED), ctx.get("secrets", "a")),
        lambda ctx: ctx.patch(config_map("absent"), {"data": {}}),
        lambda ctx: (
            ctx.fail("create", "configmaps", ApiError(0, "NoAnswer", "")),
            ctx.create(config_map(None, generateName="a")),
        ),
    ],
    ids=["refused before it was sent", "refused", "a read", "not found", "no answer"],
)
def test_nothing_goes_after_a_call_that_failed(spoil):
    ctx = context()
    with pytest.raises((ValueError, ApiError)):
        spoil(ctx)
    assert pruned(ctx) == []


def test_nothing_goes_if_any_list_fails():
    ctx = context()
    ctx.fail("list", "secrets", REFUSED)
    with pytest.raises(ApiError):
        ctx.prune("configmaps", "secrets")
    assert not ctx.writes


def test_nothing_goes_while_the_owner_is_being_deleted_even_if_the_run_has_not_seen_that():
    ctx = context(finalizers=["a/b"])
    stored = ctx._host.server.objects["widgets.example.com", "default/w"]
    stored["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z"
    assert pruned(ctx) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"labels": {"a": "b"}}, ["a"]), ({"ownerReferences": []}, []), ({"uid": "successor"}, [])],
    ids=["edited", "orphaned", "replaced"],
)
def test_a_child_that_changes_just_before_its_deletion_is_judged_again(change, expected):
    ctx = context(child("a"))
    server = ctx._host.server
    send, metadata = server.send, server.objects["configmaps", "default/a"]["metadata"]

    def change_first(call):
        if call.verb == "delete":
            metadata.update(change, resourceVersion="99")
        return send(call)

    server.send = change_first
    assert pruned(ctx) == expected
    assert len(ctx.list("configmaps")) == 1 - len(expected)


def test_nothing_goes_once_the_run_is_asked_to_stop():
    ctx = context()
    ctx.stopping.set()
    assert pruned(ctx) == []


def test_a_child_stays_if_its_mark_names_another_controller():
    ctx = context(child("a"), child("b", annotations={"test/made-by-controller": "other"}))
    assert pruned(ctx) == ["a"]


def test_the_labels_of_owns_narrow_it_and_are_given_to_each_new_child():
    app = Operator("test")

    @app.reconcile("widgets", owns=[Watch("cm", labels="part=a"), "absent.example.com"])
    def handler(obj, ctx):
        assert ctx.apply(config_map("c"))["metadata"]["labels"] == {"part": "a"}
        assert ctx.create(config_map("d", labels={"x": "y"}))["metadata"]["labels"]["part"] == "a"
        assert pruned(ctx) == ["a"]
        ctx.apply(config_map("e", labels={"part": "b"}))

    with pytest.raises(ValueError, match="lacks the labels that owns= selects: part=a"):
        context(child("a", labels={"part": "a"}), child("b")).run(app, handler)


def test_wrong_calls_say_what_to_do():
    with pytest.raises(ValueError, match=r"keep=\[obj\]"):
        context().prune(keep=config_map("a"))
    with pytest.raises(ValueError, match="no children"):
        FakeContext().prune("configmaps")
    with pytest.raises(ValueError, match="'Orphan'"):
        context().delete(config_map("a"), propagation="orphan")
    with pytest.raises(ValueError, match="Choose from: get"):
        context().fail("update", "configmaps", REFUSED)


def test_an_async_run_prunes_and_an_injected_failure_passes():
    async def run(ctx):
        ctx.fail("delete", "configmaps", REFUSED, times=2)
        for _ in range(2):
            with pytest.raises(ApiError, match="No"):
                await ctx.prune()
        return len(await ctx.prune())

    assert asyncio.run(run(context(fake=FakeAsyncContext))) == 2
