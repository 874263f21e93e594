"""The tests of context calls run twice: in a blocking handler and in an async one."""

import contextlib

import pytest

from cluster.handlers.remote import Stage
from harness.proxy.server import FaultProxy


@pytest.fixture(scope="module", params=["sync", "async"])
def stage(request, control_plane, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stage")
    with (
        contextlib.closing(FaultProxy(control_plane, directory)) as proxy,
        contextlib.closing(Stage(control_plane, proxy, request.param, directory)) as stage,
    ):
        stage.operator.wait_for_log(r"Controller \S+ started", count=3, timeout=60)
        yield stage


@pytest.fixture
def begin_run(stage):
    """`begin_run(builder)` gives the context of a run that lasts until the test ends."""
    with contextlib.ExitStack() as runs:

        def begin(*builder):
            context = stage.begin_run(*builder)
            runs.callback(context.end_run)
            return context

        yield begin
    print(stage.operator.log)  # Shown if the test failed.


@pytest.fixture
def ctx(begin_run):
    return begin_run()
