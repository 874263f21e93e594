import pytest

from reconciler import Operator, Part
from reconciler.api.operator import registry_of


def declare_on(holder):
    def tidy(obj, ctx): ...

    @holder.reconcile("secrets", owns=iter(["configmaps"]), finalize=tidy, pausable=True)
    def keep(obj, ctx): ...

    @holder.validate("secrets")
    def check(review, ctx): ...

    @holder.lifespan
    def lifespan():
        yield

    holder.permit("pods", ["get"])
    return holder


def warnings_of(app):
    return registry_of(app).warnings()


@pytest.mark.parametrize("name", ["shop", "blog"])
def test_including_a_part_changes_no_stored_name(name):
    app, direct = Operator(name), registry_of(declare_on(Operator(name)))
    app.include(declare_on(Part()))
    included = registry_of(app)
    assert (included.spec(), included.permits) == (direct.spec(), direct.permits)
    [controller] = included.spec().controllers
    assert (controller.finalizer, controller.paused_by) == (f"{name}/finalizer", f"{name}/paused")
    assert len(controller.watches) == 1
    assert included.lifespan


def test_a_part_counts_once_whichever_way_and_whenever_it_comes():
    app, shared, left, right = Operator("shop"), Part(), Part(), Part()
    for one in (left, right):
        one.include(shared)
        app.include(one)
    shared.include(left)
    declare_on(shared)
    assert list(registry_of(app).declarations) == ["keep"]
    assert warnings_of(app) == []


def test_a_part_that_is_never_included_is_named():
    app, part = Operator("shop"), declare_on(Part())
    [warning] = warnings_of(app)
    assert "test_parts.py, line" in warning
    app.include(part)
    assert warnings_of(app) == []


def test_a_fault_is_raised_at_its_decorator_or_at_the_include():
    with pytest.raises(ValueError, match="timeout="):
        Part().reconcile("secrets", name="a", timeout=-1)(lambda obj, ctx: None)
    with pytest.raises(ValueError, match="Two controllers are named keep"):
        declare_on(Operator("shop")).include(declare_on(Part()))
    with pytest.raises(ValueError, match="not the module pytest"):
        Operator("shop").include(pytest)
