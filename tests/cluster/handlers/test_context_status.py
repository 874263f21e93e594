"""`set_status`, `set_condition` and `flush_status`."""

import pytest
from support.objects import gadget, widget

from reconciler.testing import eventually

with_and_without_subresource = pytest.mark.parametrize("build", [widget, gadget])


def status_of(stage, ctx):
    return stage.kube.get(ctx.own["kind"], ctx.name).get("status")


def writes(stage, ctx):
    return stage.proxy.requests("patch", f"/{ctx.name}(/status)?$")


@with_and_without_subresource
def test_status_is_written_once_when_the_run_ends(stage, begin_run, build):
    ctx = begin_run(build)
    ctx.set_status({"a": 1, "b": 1})
    ctx.set_status({"b": 2})
    assert status_of(stage, ctx) is None
    ctx.end_run()
    assert eventually(lambda: status_of(stage, ctx)) == {"a": 1, "b": 2}
    assert len(writes(stage, ctx)) == 1


@with_and_without_subresource
def test_named_fields_are_replaced_whole_and_none_removes(stage, begin_run, build):
    ctx = begin_run(build)
    theirs = {"nested": {"old": 1, "deep": {"old": 1}}, "gone": 1, "kept": 1}
    stage.kube.patch_status(ctx.own["kind"], ctx.name, theirs)
    ctx.get(ctx.own["kind"], ctx.name, live=True)
    ctx.set_status({"nested": {"deep": {"new": 1}, "unset": None}, "gone": None})
    ctx.flush_status()
    assert status_of(stage, ctx) == {"nested": {"deep": {"new": 1}}, "kept": 1}


def test_only_a_real_change_is_written(stage, ctx):
    for flags, total in (([1], 1), ([1], 1), ([True], 2)):
        ctx.set_status({"flags": flags, "nested": {"unset": None}, "absent": None})
        ctx.flush_status()
        assert len(writes(stage, ctx)) == total
    assert status_of(stage, ctx)["flags"][0] is True


@with_and_without_subresource
def test_status_never_reaches_a_successor(stage, begin_run, build):
    ctx = begin_run(build)
    stage.kube.delete(ctx.own["kind"], ctx.name)
    stage.kube.create(build(ctx.name))
    ctx.set_status({"a": 1})
    ctx.flush_status()
    assert status_of(stage, ctx) is None


def test_conditions_leave_those_of_others_alone(stage, ctx):
    since = "2020-01-01T00:00:00Z"
    theirs = [{"type": "Theirs", "status": "True"}, {"odd": 1}, {"odd": 2}, "text"]
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": since}
    stage.kube.patch_status("widgets", ctx.name, {"conditions": [*theirs, ready]})
    ctx.set_condition("Ready", True, "Done", "All done.")
    ctx.flush_status()
    ready |= {"reason": "Done", "message": "All done.", "observedGeneration": 1}
    assert status_of(stage, ctx)["conditions"] == [*theirs, ready]
    ctx.set_condition("Ready", False, "Broken")
    ctx.flush_status()
    assert status_of(stage, ctx)["conditions"][-1]["lastTransitionTime"] > since


def test_a_stored_status_of_the_wrong_type_is_replaced(stage, begin_run):
    ctx = begin_run(lambda name, **metadata: gadget(name, **metadata) | {"status": "text"})
    ctx.set_status({"a": 1})
    ctx.flush_status()
    assert status_of(stage, ctx) == {"a": 1}


def test_a_bad_status_is_refused_at_the_call(ctx):
    with pytest.raises(ValueError, match=r"status\.a\.b is a set"):
        ctx.set_status({"a": {"b": {1}}})
    with pytest.raises(ValueError, match="not list"):
        ctx.set_status([])
    with pytest.raises(ValueError, match="one word"):
        ctx.set_condition("Ready", True, "two words")
    with pytest.raises(ValueError, match="True, False or 'Unknown'"):
        ctx.set_condition("Ready", "yes", "Done")
